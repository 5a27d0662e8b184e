#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace kassay::cuda {

// That a block can ask for on the current device.
inline int most_shared_bytes() {
  int device = 0;
  int most = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  return most;
}

// Lets a kernel with no static shared memory launch with `bytes` of it. The limit is always raised
// to the device's, so that calls on other threads cannot lower it. If that is too little, the
// launch says so.
template <class Kernel>
void allow_shared(Kernel* kernel, std::size_t bytes) {
  constexpr std::size_t kWithoutAsking = std::size_t{48} << 10U;
  if (bytes <= kWithoutAsking) return;
  cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                       cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_bytes());
}

}  // namespace kassay::cuda
