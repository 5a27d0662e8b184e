// The delta rule step by step, with the state in registers from the first step to the last. Each
// team of a block stages one step at a time. While a block waits for its tokens, the
// multiprocessor's other one computes, so reading them ahead measured no faster on an H100.
#pragma once

#include "cuda/delta/step.cuh"

namespace kassay::cuda::delta {

template <class T, int Rows>
__global__ void __launch_bounds__(kMostWarps* kWarp, 2)
    recurrence_kernel(DeltaOperands<T> x, DeltaShape shape, unsigned parts, bool whole_packs) {
  extern __shared__ uint4 shared[];
  auto* staged = reinterpret_cast<StagedStep<Rows>*>(shared);
  const int teams = blockDim.x / kTeam;
  const int team = threadIdx.x / kTeam;
  const Track track = shape.track(parts);
  const Patch patch(shape, track, whole_packs);
  State<Rows> state = load_state<Rows>(x.initial_state, patch);

  T* out = patch.output(x.y, shape, track, track.first);
  const bool writes = out != nullptr;
  const Size out_stride = shape.value_heads * x.y.stride;
  for (Size first = track.first; first < track.end; first += teams) {
    if (first > track.first) __syncthreads();
    Token<T, Rows>(x, shape, track, first + team, first + team < track.end)
        .stage(staged[team], shape, x.g.type);
    __syncthreads();
    const int steps = static_cast<int>(min(track.end - first, Size{teams}));
#pragma unroll 2
    for (int step = 0; step < steps; ++step, out += out_stride) {
      const float result = advance(state, staged[step]);
      if (writes) *out = static_cast<T>(result);
    }
  }
  store_state(x.final_state, patch, state);
}

template <int Rows>
void launch_recurrence(const Call& call, const DeltaProblem& p) {
  launch_steps<Rows>(call, p, [&]<class T>() { return recurrence_kernel<T, Rows>; });
}

extern template void launch_recurrence<kMostRows>(const Call&, const DeltaProblem&);

}  // namespace kassay::cuda::delta
