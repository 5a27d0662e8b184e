#pragma once

#include "cuda/common/math.cuh"

namespace kassay::cuda {

template <class Real>
__device__ Real warp_sum(Real value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

// The sum over a block of whole warps, with the same bits in every thread. It has one barrier, so
// two sums in a row need `partials` of their own.
template <class Real>
__device__ Real block_sum(Real value, Real (&partials)[kWarp]) {
  const unsigned lane = threadIdx.x % kWarp;
  value = warp_sum(value);
  if (lane == 0) partials[threadIdx.x / kWarp] = value;
  __syncthreads();
  return warp_sum(lane < blockDim.x / kWarp ? partials[lane] : Real{0});
}

}  // namespace kassay::cuda
