// The delta rule's recurrences on Hopper, 64 steps at a time. In the symbols of ../chunked.cu, with
// Z the residuals, which are the changes before β:
//
//   Z = (I + L)⁻¹ (V − d K S)        L[t, s] = d[t, s] β[s] k[t]·k[s] for s < t
//   Y = d Q S + P Z                  P[t, s] = d[t, s] β[s] q[t]·k[s] for s ≤ t
//   S ← d[63] S + Kᵀ d[63, ·] β Z
//
// The backward runs that for Z alone, and in the same launch takes the state's gradient back as
// ../backward_scans.cu does, with that file's L and P.
//
// One or two warpgroups scan, each with 64 columns of the state, and the others prepare chunks for
// them in turn. So nothing but the operands goes through memory. Blocks stay for several jobs, and
// the preparers run on into the next one.
//
// Check: kassay check delta_rule_chunked delta_rule_chunked_backward

#include <algorithm>

#include "cuda/delta/sm90/preparer.cuh"
#include "cuda/delta/sm90/scanner.cuh"

namespace kassay::cuda::sm90 {
namespace {

constexpr int kThreads = kScanGroups * kGroupThreads;
// The only split at which ptxas 13.0 leaves the products asynchronous.
constexpr int kScannerRegisters = 176;
constexpr int kPreparerRegisters = 256 - kScannerRegisters;

template <class T, int Width>
__global__ void __launch_bounds__(kThreads, 1) scan_kernel(const __grid_constant__ Scans<T> p) {
  auto& shared = shared_as<ScanShared<Width>>();
  if (threadIdx.x == 0) {
    initialise(shared.loaded, 1);
    initialise(shared.ready, kGroupThreads + (p.all_mapped ? 1 : 0));
    initialise(shared.free, p.scanners * kGroupThreads);
  }
  static_assert(sizeof(StepTile<>) == kThreads * sizeof(uint4));
  for (ChunkTiles<Width>& tiles : shared.tiles) {
    reinterpret_cast<uint4*>(&tiles.inverse)[threadIdx.x] = {};
    reinterpret_cast<uint4*>(&tiles.p)[threadIdx.x] = {};
  }
  fence_for_async_reads();
  publish_rings();

  const int group = warp_index() / unsigned{kGroupWarps};
  const int warp = warp_index() % unsigned{kGroupWarps};
  if (group >= p.scanners) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kPreparerRegisters));
    Preparer<T, Width>(p, shared, group, warp).run();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kScannerRegisters));
    Scanner<T, Width>(p, shared, group, warp).run();
  }
}

Boxes of_steps(const Tensor& operand, Size heads) {
  return {operand, kSpan, heads, {.fetches_ahead = false}};
}

// With a `count` of 1, only the first pass runs.
void launch_passes(const Call& call, const DeltaProblem& f, const Pass& first, const Pass& second,
                   int count) {
  const DeltaShape& shape = f.shape;
  const Size states = shape.batch * shape.value_heads;
  const Size boxes = ceil_div(shape.value_size, kBoxColumns);
  // A scanner is faster alone, which pays while there are multiprocessors to spare.
  const int scanners =
      boxes == 1 || count * states * boxes <= multiprocessor_count() ? 1 : kMostScanners;
  const Size parts = ceil_div(boxes, scanners);
  const Size jobs = count * states * parts;
  // Where lengths differ, the card deals the jobs more evenly than fixed shares would. But a new
  // block idles for the time of two or three chunks.
  const bool is_dealt = f.offsets.present && shape.steps > 8 * kSpan * shape.batch;
  const Size blocks = is_dealt ? jobs : std::min(jobs, multiprocessor_count());
  const Boxes q = of_steps(f.q, shape.heads);
  const Boxes k = of_steps(f.k, shape.heads);
  with_width(call, shape, [&]<class T, int Width>() {
    const Scans<T> p{
        .q = q,
        .k = k,
        .passes = {first, second},
        .x = DeltaOperands<T>(f),
        .shape = shape,
        .scanners = scanners,
        .by_parts = Divisor32(parts),
        .by_value_heads = Divisor32(shape.value_heads),
        .by_group = Divisor32(shape.value_heads / shape.heads),
        .jobs_of_pass = static_cast<unsigned>(states * parts),
        .jobs = static_cast<unsigned>(setting("batch × heads", jobs, 0, INT32_MAX)),
        .skips_short = f.offsets.present && first.yield == Yield::outputs,
        .all_mapped = q.is_mapped && k.is_mapped && first.in.is_mapped && second.in.is_mapped};
    launch_with_layout<ScanShared<Width>>(call, scan_kernel<T, Width>, {blocks, kThreads}, p);
  });
}

}  // namespace

void scan_forward(const Call& call, const DeltaProblem& p) {
  const Size heads = p.shape.value_heads;
  const Pass pass{
      of_steps(p.v, heads), of_steps(p.y, heads), p.initial_state, p.final_state, nullptr,
      Yield::outputs};
  launch_passes(call, p, pass, pass, 1);
}

void scan_both_ways(const Call& call, const DeltaBackward& p, const Scanned& scanned) {
  const DeltaProblem& f = p.forward;
  const Size heads = f.shape.value_heads;
  const Pass back{of_steps(p.dy, heads), of_steps(scanned.dchanges, heads),
                  p.dfinal_state,        p.dinitial_state,
                  scanned.dstates.data,  Yield::dchanges};
  const Pass forth{of_steps(f.v, heads), of_steps(scanned.residuals, heads),
                   f.initial_state,      Tensor{},
                   scanned.states.data,  Yield::residuals};
  launch_passes(call, f, back, forth, 2);
}

}  // namespace kassay::cuda::sm90
