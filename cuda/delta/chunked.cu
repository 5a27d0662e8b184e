// The delta rule 16 steps at a time, on tensor cores, in one kernel with nothing in between.
//
// With d[t] the decay from the chunk's start through step t, and d[t, s] that from after step s:
//
//   change = (I + L)⁻¹ β (V − d K S)      L[t, s] = β[t] d[t, s] k[t]·k[s] for s < t
//   Y      = d Q S + P change             P[t, s] = d[t, s] q[t]·k[s] for s ≤ t
//   S      ← d[15] S + Kᵀ d[15, ·] change
//
// The inverse and P do not depend on the state, so each warp of a block works them out for one
// chunk. Then each takes its own 16 columns of the state through all those chunks. It holds them
// transposed, as f32 sums, so that every result is the left operand of the next product where it
// lies, and warps exchange nothing. Chunks count from the sequence's start. Hopper has
// sm90/scan.cu.
//
// Reference: reference/delta/delta_rule.hpp
// Contract: contracts/ops/delta/delta_rule.cpp
// Check: kassay check delta_rule_chunked

#include "cuda/delta/chunk.cuh"
#include "cuda/delta/sm90/launchers.cuh"

namespace kassay::cuda {
namespace {

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kWarps* kWarp)
    chunked_kernel(DeltaOperands<T> x, DeltaShape shape, unsigned parts, Size most_steps,
                   bool aligned) {
  extern __shared__ uint4 shared[];
  auto* chunks = reinterpret_cast<Chunk<T, Shape>*>(shared);
  const Track track = shape.track(parts);
  if (track.end - track.first > most_steps) return;
  const int warp = threadIdx.x / kWarp;
  const int first_column = track.part * Shape::kColumns + warp * kWarpColumns;
  TransposedState<Shape::kWidth> state{};
  move_state<Shape::kWidth / 16>(
      x.initial_state, state, shape, track, first_column,
      [](auto stored, float& held) { held = static_cast<float>(stored); });

  for (Size token = track.first; token < track.end; token += Shape::kWarps * kChunk) {
    if (token > track.first) __syncthreads();
    if (token + warp * kChunk < track.end)
      prepare_chunk(chunks[warp], x, shape, track, token + warp * kChunk, 1, aligned);
    __syncthreads();
    if (first_column >= shape.value_size) continue;
    const int steps = static_cast<int>(min(track.end - token, Size{Shape::kWarps * kChunk}));
#pragma unroll 1
    for (int step = 0; step < steps; step += kChunk) {
      store_outputs(x.y.at((token + step) * shape.value_heads + track.value_head, first_column),
                    shape.value_heads * x.y.stride, steps - step, shape.value_size - first_column,
                    aligned, advance<true>(state, chunks[step / kChunk], warp), shape.scale);
    }
  }
  move_state<Shape::kWidth / 16>(
      x.final_state, state, shape, track, first_column,
      []<class S>(S& stored, float held) { stored = static_cast<S>(held); });
}

void delta_rule_chunked(const kassay_delta_rule_chunked_args& args, Call& call) {
  const std::optional<DeltaProblem> p = prepare(args, call, true);
  if (!p) return;
  Size most_steps = p->shape.steps;
  if (sm90::suits_forward(*p)) {
    sm90::scan_forward(call, *p);
    if (!p->offsets.present) return;
    most_steps = sm90::kShortSteps;
  }
  with_tiling(call, p->shape.key_size, [&]<class T, class Shape>() {
    const Size parts = ceil_div(p->shape.value_size, Shape::kColumns);
    launch_with_shared<Shape::kWarps * sizeof(Chunk<T, Shape>)>(
        call, chunked_kernel<T, Shape>, p->shape.batch * p->shape.value_heads * parts,
        Shape::kWarps * kWarp, DeltaOperands<T>(*p), p->shape, parts, most_steps,
        in_whole_packs({p->q, p->k, p->v, p->y}, kPackBytes));
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(delta_rule_chunked)
