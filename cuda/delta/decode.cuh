// One step of the delta rule, which is all traffic: the state is read once and written once. Three
// blocks to a multiprocessor keep enough of it in flight.
#pragma once

#include "cuda/delta/step.cuh"

namespace kassay::cuda::delta {

template <class T, int Rows>
__global__ void __launch_bounds__(kMostWarps* kWarp, Rows <= 16 ? 3 : 2)
    decode_kernel(DeltaOperands<T> x, DeltaShape shape, unsigned parts, bool whole_packs) {
  extern __shared__ uint4 shared[];
  auto* staged = reinterpret_cast<StagedStep<Rows>*>(shared);
  const Track track = shape.track(parts);
  const Patch patch(shape, track, whole_packs);
  State<Rows> state = load_state<Rows>(x.initial_state, patch);
  if (threadIdx.x < kWarp) {
    Token<T, Rows>(x, shape, track, track.first, threadIdx.x < kTeam)
        .stage(staged[threadIdx.x / kTeam], shape, x.g.type);
  }
  __syncthreads();
  const float result = advance(state, staged[0]);
  if (T* out = patch.output(x.y, shape, track, track.first)) *out = static_cast<T>(result);
  store_state(x.final_state, patch, state);
}

template <int Rows>
void launch_decode(const Call& call, const DeltaProblem& p) {
  launch_steps<Rows>(call, p, [&]<class T>() { return decode_kernel<T, Rows>; });
}

extern template void launch_decode<kMostRows>(const Call&, const DeltaProblem&);

}  // namespace kassay::cuda::delta
