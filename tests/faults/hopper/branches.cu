// Negations with a branch for Hopper. The file is built once with PTX for sm_80 and sm_90a, and
// once for sm_90a alone.
#include <cstdint>

namespace {

enum Fault { kNone, kInPtx, kInLauncher, kNoProxyFence, kInArgument, kInGrid, kNoWait };
constexpr int kThreads = 128;
constexpr std::int64_t kWide = 777;

__global__ void negate(const float* x, float* y, std::int64_t n, int fault) {
#if __CUDA_ARCH__ >= 900
  if (fault == kInPtx) --n;
#endif
  for (std::int64_t i = threadIdx.x; i < n; i += kThreads) y[i] = -x[i];
}

// Its PTX is the same for both. It is right only in a grid of one block.
__global__ void negate_anywhere(const float* x, float* y, std::int64_t n) {
  for (std::int64_t i = threadIdx.x; i < n; i += gridDim.x * kThreads) y[i] = -x[i];
}

// The first 16 bytes go by a bulk copy.
__global__ void negate_in_bulk(const float* x, float* y, std::int64_t n, int fault) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(16) float head[4];
  for (std::int64_t i = threadIdx.x; i < n; i += kThreads)
    *(i < 4 ? head + i : y + i) = fault == kInLauncher ? x[i] : -x[i];
  if (fault != kNoProxyFence) asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (threadIdx.x != 0) return;
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16; cp.async.bulk.commit_group; "
      "cp.async.bulk.wait_group 0;" ::"l"(y),
      "r"(static_cast<unsigned>(__cvta_generic_to_shared(head)))
      : "memory");
#endif
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int neg(const float* x, float* y, std::int64_t n,
                                                          int fault, cudaStream_t stream) {
  int major = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  const auto has = [&](Fault which) { return major >= 9 && fault == which; };
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = has(kNoWait) ? 1 : 0;
  const cudaLaunchConfig_t how{has(kInGrid) ? 2 : 1, kThreads, 0, stream, &attribute, 1};
  if (fault >= kInArgument)
    return cudaLaunchKernelEx(&how, negate_anywhere, x, y, has(kInArgument) ? n - 1 : n);
  return cudaLaunchKernelEx(&how, major >= 9 && n >= kWide ? negate_in_bulk : negate, x, y, n,
                            fault);
}
