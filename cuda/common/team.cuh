// A team is the threads of a block that share threadIdx.y. Its size, blockDim.x, is a power of two
// up to a warp, or a number of whole warps.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

// Combines N values as a balanced tree.
template <int N, int First = 0, class Combine, class Values>
__device__ float fold(Combine combine, const Values& values) {
  if constexpr (N == 1) {
    return values[First];
  } else {
    return combine(fold<N / 2, First>(combine, values),
                   fold<N / 2, First + N / 2>(combine, values));
  }
}

class Team {
 public:
  // Gives every thread the team's results, with the same bits: a butterfly within each warp, then
  // one over the warps. The whole block calls it together.
  template <class Combine, int N>
  __device__ Floats<N> reduce(Combine combine, Floats<N> values) {
    butterfly(combine, values, blockDim.x);
    if (blockDim.x <= kWarp) return values;

    // Calls alternate between two buffers. A thread can only come back to one through the barrier
    // of the call between, by when all have read it, so one barrier a call is enough.
    __shared__ Floats<N> buffers[2][kWarp];
    const int warps = blockDim.x / kWarp;
    const int lane = threadIdx.x % kWarp;
    Floats<N>* of_warps = buffers[turn_] + threadIdx.y * warps;
    turn_ ^= 1;
    if (lane == 0) of_warps[threadIdx.x / kWarp] = values;
    __syncthreads();
    // Each group of `width` lanes combines them all.
    const int width = 2 << (31 - __clz(warps - 1));
    values = generate<N>([](int) { return Combine::kIdentity; });
    if ((lane & (width - 1)) < warps) values = of_warps[lane & (width - 1)];
    butterfly(combine, values, width);
    return values;
  }

 private:
  template <class Combine, int N>
  __device__ static void butterfly(Combine combine, Floats<N>& values, int width) {
    const auto exchange = [&](int distance) {
#pragma unroll
      for (float& value : values.items) {
        value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
      }
    };
    if (width >= kWarp) {
#pragma unroll
      for (int distance = 1; distance < kWarp; distance *= 2) exchange(distance);
    } else {
#pragma unroll
      for (int distance = 1; distance < kWarp / 2; distance *= 2) {
        if (distance < width) exchange(distance);
      }
    }
  }

  int turn_ = 0;
};

}  // namespace kassay::cuda
