// The gradients within spans of 64 steps on Hopper, by the formulas of ../backward_spans.cu. The
// changes U are β times the residuals Z, which makes dβ = X·Z.
//
// A job is one span of one head of q and k. It goes through the group's value heads, and keeps the
// sums of their shares in registers. Each of two warpgroups has half of the keys' columns, and each
// of its warps 16 steps. The tiles of q and k are permuted as the saved states are, and so then are
// the sums: a lane has whole packs of dq and dk.
//
// Check: kassay check delta_rule_chunked_backward

#include <algorithm>

#include "cuda/delta/sm90/span_consumer.cuh"

namespace kassay::cuda::sm90 {
namespace {

template <class T, class Visit>
__device__ __forceinline__ void for_each_span(const Spans<T>& p, Visit visit) {
  for (Size index = blockIdx.x; index < p.jobs; index += gridDim.x) {
    const auto [slot, head] = p.by_heads.divide(index);
    const SpanTokens tokens = tokens_of_slot(p.shape, slot);
    if (tokens.count > 0) visit(SpanJob{slot, head, tokens});
  }
}

// Asks L2 for the rows of q and k, which the consumers load for themselves.
template <class T>
__device__ void fetch_keys_ahead(const Spans<T>& p, const SpanJob& job) {
#pragma unroll 1
  for (int step = lane_index(); step < job.tokens.count; step += kWarp) {
    const Size row = (job.tokens.first + step) * p.shape.heads + job.head;
#pragma unroll 1
    for (int col = 0; col < p.shape.key_size; col += 32) {
      prefetch(p.x.q.at(row, col));
      prefetch(p.x.k.at(row, col));
    }
  }
  __syncwarp();
}

template <class T, int Width>
__device__ __forceinline__ void produce(const Spans<T>& p, SpanShared<Width>& shared) {
  unsigned heads = 0;
  unsigned step = 0;
  for_each_span(p, [&](const SpanJob& job) {
    fetch_keys_ahead(p, job);
    for (Size head = job.head * p.group; head < (job.head + 1) * p.group; ++head, ++heads) {
      const Gates gates = Gates::load(p.x, job.tokens, head);
      Barrier& has_gates = shared.gate_ring.acquire(heads);
      shared.gates[heads % kSpanStages].log_decay.set([&](int i) { return gates.log_decay[i]; });
      shared.gates[heads % kSpanStages].beta.set([&](int i) { return gates.beta[i]; });
      has_gates.arrive();

      const Window steps{job.tokens.first * p.shape.value_heads + head, job.tokens.count};
      const Window columns{(job.slot * p.shape.value_heads + head) * p.shape.value_size,
                           p.shape.value_size};
      for (int col = 0; col < p.shape.value_size; col += kBoxColumns, ++step) {
        ValueTiles<Width>& tiles = shared.values[step % kSpanStages];
        const auto for_each_tile = [&](auto bring) {
          bring(tiles.dy, p.dy, steps, 2 * col);
          bring(tiles.residuals, p.residuals, steps, 2 * col);
          bring(tiles.dchanges, p.dchanges, steps, 2 * col);
          bring(tiles.state, p.states, columns.after(col), 0);
          bring(tiles.dstate, p.dstates, columns.after(col), 0);
        };
        Barrier& full = shared.value_ring.acquire(step);
        fill(full, p.all_mapped, sizeof tiles, [&]<class Mover>(Mover mover) {
          for_each_tile([&](auto& tile, const Boxes& from, Window window, int byte) {
            if constexpr (std::is_same_v<Mover, Copier>) {
              mover.tile(tile, from, window, byte);
            } else {
              gather<T, kWarp>(tile, from, window, byte);
            }
          });
        });
      }
    }
  });
}

template <class T, int Width>
__global__ void __launch_bounds__(SpanRoles::kThreads, 1)
    spans_kernel(const __grid_constant__ Spans<T> p) {
  auto& shared = shared_as<SpanShared<Width>>();
  if (threadIdx.x == 0) {
    shared.value_ring.initialise(SpanRoles::kWarps, p.all_mapped);
    shared.gate_ring.initialise(SpanRoles::kWarps, false);
  }
  publish_rings();
  SpanRoles::split([&] { produce(p, shared); },
                   [&](int warp) {
                     SpanConsumer<T, Width> consumer(p, shared, warp);
                     for_each_span(p, [&](const SpanJob& job) { consumer.run(job); });
                   });
}

}  // namespace

void differentiate_spans(const Call& call, const DeltaBackward& p, const Scanned& scanned,
                         const Tensor& dq, const Tensor& dk) {
  if (!dq.present && !dk.present && !p.dv.present && !p.dg.present && !p.dbeta.present) return;
  const DeltaShape& shape = p.forward.shape;
  const Boxes dy(p.dy, kSpan, shape.value_heads);
  const Boxes residuals(scanned.residuals, kSpan, shape.value_heads);
  const Boxes states(scanned.states, kBoxColumns);
  const Size jobs = p.slots * shape.heads;
  with_width(call, shape, [&]<class T, int Width>() {
    const Spans<T> spans{.dy = dy,
                         .residuals = residuals,
                         .dchanges = Boxes(scanned.dchanges, kSpan, shape.value_heads),
                         .states = states,
                         .dstates = Boxes(scanned.dstates, kBoxColumns),
                         .x = DeltaOperands<T>(p.forward),
                         .dq = dq,
                         .dk = dk,
                         .dv = p.dv,
                         .dbeta = p.dbeta,
                         .dg = p.dg,
                         .shape = shape,
                         .by_heads = Divisor(shape.heads),
                         .group = shape.value_heads / shape.heads,
                         .jobs = jobs,
                         .all_mapped = dy.is_mapped && residuals.is_mapped && states.is_mapped,
                         .keys_aligned = in_whole_packs({p.forward.q, p.forward.k}, kPackBytes),
                         .gradients_aligned = in_whole_packs({dq, dk, p.dv}, kPackBytes)};
    launch_with_layout<SpanShared<Width>>(
        call, spans_kernel<T, Width>, {std::min(jobs, multiprocessor_count()), SpanRoles::kThreads},
        spans);
  });
}

}  // namespace kassay::cuda::sm90
