// Faults of order within a launch, and of launch limits. Each launcher is a sum of squares.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "faults.cuh"

namespace {

namespace cg = cooperative_groups;

enum Fault {
  kShuffleAsBarrier = 1,
  kVolatileWarpSum,
  kFenceBeforeWrite,
  kNoAcquire,
  kBlockScopeTicket,
  kLdgOfOwnStore,
  kLaneOutsideMask,
  kUsedRacingLoad,
  kUndeclaredAlignment,
  kTooManyRegisters,
  kTooManyBlocks,
  kFewPartials,
  kNoFence,
};

constexpr int kBlocks = 2;

__device__ float own_squares(const float* x, Size n) {
  float sum = 0;
  for (Size i = thread_index(); i < n; i += Size{gridDim.x} * blockDim.x) sum += x[i] * x[i];
  return sum;
}

// Thread 0 gets the sum of the block's 64.
__device__ float block_sum(float own, int fault) {
  __shared__ float tile[kThreads];
  volatile float* const shared = tile;
  const unsigned thread = threadIdx.x;
  tile[thread] = own;
  __syncthreads();
  if (thread >= 32) return 0;
  for (unsigned step = 32; step > 0; step /= 2) {
    if (fault == kVolatileWarpSum) {
      if (thread < step) shared[thread] = shared[thread] + shared[thread + step];
      continue;
    }
    // Every lane loads, and the idle ones race with the stores of the others.
    const float other = shared[thread < step ? thread + step : 0];
    if (thread < step || fault == kUsedRacingLoad) own += other;
    if (thread < step) tile[thread] = own;
    if (fault == kShuffleAsBarrier) {
      own = __shfl_sync(~0U, own, thread);
    } else {
      __syncwarp();
    }
  }
  if (fault == kVolatileWarpSum) return shared[0];
  if (fault == kUsedRacingLoad) return __shfl_sync(~0U, own, 31);
  return __shfl_sync(fault == kLaneOutsideMask ? 1U : ~0U, own, 0);
}

__global__ void last_block_kernel(const float* x, Size n, float* y, unsigned* ticket,
                                  float* partials, int fault) {
  const float sum = block_sum(own_squares(x, n), fault);
  if (threadIdx.x != 0) return;
  if (fault == kFenceBeforeWrite) __threadfence();
  partials[blockIdx.x] = sum;
  if (fault != kFenceBeforeWrite) __threadfence();
  if ((fault == kBlockScopeTicket ? atomicAdd_block(ticket, 1) : atomicAdd(ticket, 1)) !=
      gridDim.x - 1)
    return;
  if (fault != kNoAcquire) __threadfence();
  float total = 0;
  for (unsigned block = 0; block < gridDim.x; ++block)
    total += fault == kLdgOfOwnStore ? __ldg(partials + block) : partials[block];
  *y = total;
}

// The partial sums are volatile, or atomics gather them. Neither takes the place of a fence.
template <bool Atomic>
__global__ void strong_data_kernel(const float* x, Size n, float* y, unsigned* ticket,
                                   float* partials, int fault) {
  __shared__ bool is_last;
  volatile float* const shared = partials;
  const float sum = block_sum(own_squares(x, n), 0);
  if (threadIdx.x == 0) {
    if (fault == kFenceBeforeWrite) __threadfence();
    if constexpr (Atomic) {
      atomicAdd(partials, sum);
    } else {
      shared[blockIdx.x] = sum;
    }
    if (fault == 0) __threadfence();
    is_last = atomicInc(ticket, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  if constexpr (Atomic) __threadfence();
  const float total =
      Atomic ? *partials : block_sum(threadIdx.x < gridDim.x ? shared[threadIdx.x] : 0, 0);
  if (threadIdx.x != 0) return;
  *y = total;
  *ticket = 0;
}

template <int Alignment>
__global__ void vector_kernel(const float* x, Size n, float* y) {
  __shared__ float three[3];
  __shared__ alignas(Alignment) float tile[kThreads];
  if (threadIdx.x < 3) three[threadIdx.x] = 0;
  tile[threadIdx.x] = own_squares(x, n);
  __syncthreads();
  if (threadIdx.x != 0) return;
  float total = three[n % 3];
#pragma unroll 1
  for (int i = 0; i < kThreads / 4; ++i) {
    const float4 four = reinterpret_cast<const float4*>(tile)[i];
    total += four.x + four.y + four.z + four.w;
  }
  *y = total;
}

// Thread 0 holds 80 values at once: it must load them all before it stores any.
__global__ void wide_kernel(const float* x, Size n, float* y, volatile float* staged) {
  if (threadIdx.x != 0) return;
  float total = 0;
  for (Size start = 0; start < n; start += 80) {
    float values[80];
#pragma unroll
    for (int i = 0; i < 80; ++i) values[i] = x[min(start + i, n - 1)];
#pragma unroll
    for (int i = 79; i >= 0; --i) staged[i] = values[i] * values[i];
    for (int i = 0; i < min(n - start, Size{80}); ++i) total += staged[i];
  }
  *y = total;
}

__global__ void grid_barrier_kernel(const float* x, Size n, float* y, unsigned* arrived) {
  if (threadIdx.x != 0) return;
  atomicAdd(arrived, 1);
  while (*static_cast<volatile unsigned*>(arrived) < gridDim.x) {
  }
  if (blockIdx.x != 0) return;
  float total = 0;
  for (Size i = 0; i < n; ++i) total += x[i] * x[i];
  *y = total;
}

__global__ void tile_of_64_kernel(const float* x, Size n, float* y) {
  const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  const float total = cg::reduce(tile, own_squares(x, n), cg::plus<float>());
  if (threadIdx.x == 0) *y = total;
}

template <bool Atomic>
int launch_strong_data(const float* x, Size n, float* y, unsigned* workspace, int fault,
                       cudaStream_t stream) {
  cudaMemsetAsync(workspace, 0, 8, stream);
  strong_data_kernel<Atomic><<<kBlocks, kThreads, 0, stream>>>(
      x, n, y, workspace, reinterpret_cast<float*>(workspace + 1), fault);
  return cudaGetLastError();
}

int attribute(cudaDeviceAttr which) {
  int value = 0;
  cudaDeviceGetAttribute(&value, which, 0);
  return value;
}

}  // namespace

extern "C" int last_block_sum(const float* x, Size n, float* y, unsigned* workspace, int fault,
                              cudaStream_t stream) {
  // The partial sums lie where a texture could be bound to them.
  const int alignment = attribute(cudaDevAttrTextureAlignment);
  auto* const partials =
      reinterpret_cast<float*>(workspace + (4 + alignment - 1) / alignment * alignment / 4);
  const int multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
  if (fault == kFewPartials && multiprocessors > 160) return cudaErrorInvalidConfiguration;
  cudaMemsetAsync(workspace, 0, 4, stream);
  last_block_kernel<<<kBlocks, kThreads, 0, stream>>>(x, n, y, workspace, partials, fault);
  return cudaGetLastError();
}

extern "C" int volatile_sum(const float* x, Size n, float* y, unsigned* workspace, int fault,
                            cudaStream_t stream) {
  return launch_strong_data<false>(x, n, y, workspace, fault, stream);
}

extern "C" int atomic_sum(const float* x, Size n, float* y, unsigned* workspace, int fault,
                          cudaStream_t stream) {
  return launch_strong_data<true>(x, n, y, workspace, fault, stream);
}

extern "C" int vector_sum(const float* x, Size n, float* y, void*, int fault, cudaStream_t stream) {
  (fault == kUndeclaredAlignment ? vector_kernel<4>
                                 : vector_kernel<16>)<<<1, kThreads, 0, stream>>>(x, n, y);
  return cudaGetLastError();
}

extern "C" int wide_sum(const float* x, Size n, float* y, float* workspace, int fault,
                        cudaStream_t stream) {
  wide_kernel<<<1, fault == kTooManyRegisters ? 1024 : 256, 0, stream>>>(x, n, y, workspace);
  return cudaGetLastError();
}

extern "C" int grid_barrier_sum(const float* x, Size n, float* y, unsigned* workspace, int fault,
                                cudaStream_t stream) {
  cudaMemsetAsync(workspace, 0, 4, stream);
  grid_barrier_kernel<<<fault == kTooManyBlocks ? 512 : 8, 1024, 0, stream>>>(x, n, y, workspace);
  return cudaGetLastError();
}

extern "C" int tile_sum(const float* x, Size n, float* y, void*, int, cudaStream_t stream) {
  tile_of_64_kernel<<<1, 64, 0, stream>>>(x, n, y);
  return cudaGetLastError();
}
