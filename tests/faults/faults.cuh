// Small kernels, each sound with fault 0 and wrong in one way with any other.
#pragma once

#include <cstdint>

using Size = std::int64_t;

inline constexpr int kThreads = 64;

__device__ inline Size thread_index() { return Size{blockIdx.x} * blockDim.x + threadIdx.x; }

// One thread for each of n items.
template <class... Parameters, class... Arguments>
int launch_over(Size n, cudaStream_t stream, void (*kernel)(Parameters...),
                Arguments... arguments) {
  if (n > 0) kernel<<<(n + kThreads - 1) / kThreads, kThreads, 0, stream>>>(arguments...);
  return cudaGetLastError();
}
