#include <cuda_fp16.h>

#include "faults.cuh"

namespace {

enum NormFault {
  kPaddingInVariance = 1,
  kOnePassVariance,
  kNoBarrier,
  kOrderFollowsBatch,
  kOrderFollowsAddress
};

__device__ float block_sum(float value, bool guarded) {
  __shared__ float of_warps[kThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0U, value, distance);
  if (guarded) __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  return of_warps[0] + of_warps[1];
}

__global__ void layer_norm_kernel(const float* x, float* y, Size cols, int fault) {
  x += blockIdx.x * cols;
  y += blockIdx.x * cols;
  const bool backwards =
      (fault == kOrderFollowsBatch && gridDim.x > 1) ||
      (fault == kOrderFollowsAddress && reinterpret_cast<std::uintptr_t>(x) % 16 != 0);
  const auto mean_of = [&](auto term, Size count) {
    float sum = 0;
    for (Size c = threadIdx.x; c < count; c += kThreads)
      sum += term(c < cols ? x[backwards ? cols - 1 - c : c] : 0);
    return block_sum(sum, fault != kNoBarrier) / cols;
  };
  const float mean = mean_of([](float v) { return v; }, cols);
  const float variance = fault == kOnePassVariance
                             ? fmaxf(mean_of([](float v) { return v * v; }, cols) - mean * mean, 0)
                             : mean_of([=](float v) { return (v - mean) * (v - mean); },
                                       fault == kPaddingInVariance ? (cols + 3) / 4 * 4 : cols);
  for (Size c = threadIdx.x; c < cols; c += kThreads)
    y[c] = (x[c] - mean) / sqrtf(variance + 1e-5F);
}

enum SumFault { kAtomics = 1, kHalfPartials, kUnclearedWorkspace, kDropsOneTerm };

constexpr int kSumBlocks = 8;

__global__ void partial_squares_kernel(const float* x, Size n, float* partials, float* y,
                                       int fault) {
  float sum = 0;
  for (Size i = thread_index(); i < n; i += kSumBlocks * kThreads) {
    if (fault != kDropsOneTerm || i != 20000) sum += x[i] * x[i];
  }
  if (fault == kHalfPartials && sum < 6e4F) sum = __half2float(__float2half(sum));
  sum = block_sum(sum, true);
  if (threadIdx.x != 0) return;
  if (fault == kAtomics) {
    atomicAdd(y, sum);
  } else if (fault != kUnclearedWorkspace || thread_index() < n) {
    partials[blockIdx.x] = sum;
  }
}

__global__ void total_kernel(const float* partials, float* y) {
  if (threadIdx.x != 0) return;
  for (int block = 0; block < kSumBlocks; ++block) *y += partials[block];
}

__global__ void column_sums_kernel(const float* a, float* y, Size rows, Size cols) {
  const Size i = thread_index();
  if (i < rows * cols) atomicAdd(y + i % cols, a[i]);
}

enum SoftmaxFault { kDeadRow = 1, kMasksByMultiplying, kMaximumFromZero };

__global__ void softmax_kernel(const float* x, const float* key_len, float* y, Size rows, Size cols,
                               Size seg, int fault) {
  const Size row = thread_index();
  if (row >= rows) return;
  x += row * cols;
  y += row * cols;
  const Size live = static_cast<Size>(key_len[row / seg]);
  float largest = fault == kMaximumFromZero ? 0 : -1e30F;
  for (Size c = 0; c < live; ++c) largest = fmaxf(largest, x[c]);
  float total = 0;
  for (Size c = 0; c < live; ++c) total += expf(x[c] - largest);
  const float inverse = total > 0 || fault == kDeadRow ? 1 / total : 0;
  for (Size c = 0; c < cols; ++c) {
    const float masked = fault == kMasksByMultiplying && x[c] != -INFINITY ? 0 * x[c] : 0;
    y[c] = (c < live ? expf(x[c] - largest) : masked) * inverse;
  }
}

enum ConvFault { kZeroWeightAcrossSegments = 1, kAssumesWholeSegments };

__global__ void conv_kernel(const float* x, const float* w, float* y, const Size* sizes,
                            int fault) {
  const Size rows = sizes[0], channels = sizes[1], taps = sizes[2], seg = sizes[3];
  const Size i = thread_index();
  if (i >= rows * channels) return;
  const Size row = i / channels;
  float sum = 0;
  for (Size j = 0; j < taps; ++j) {
    const Size source = row + j - (taps - 1) / 2;
    const bool inside = source >= 0 && source / seg == row / seg;
    const bool exists = source >= 0 && source < rows;
    const bool reads = fault == kZeroWeightAcrossSegments
                           ? exists
                           : inside && (exists || fault == kAssumesWholeSegments);
    if (reads)
      sum += x[source * channels + i % channels] * (inside ? w[j * channels + i % channels] : 0);
  }
  y[i] = sum;
}

}  // namespace

extern "C" int layer_norm(const float* x, float* y, Size rows, Size cols, int fault,
                          cudaStream_t stream) {
  return launch_over(rows * kThreads, stream, layer_norm_kernel, x, y, cols, fault);
}

extern "C" void sum_squares(const float* x, Size n, float* y, float* partials, int fault,
                            cudaStream_t stream) {
  partial_squares_kernel<<<kSumBlocks, kThreads, 0, stream>>>(x, n, partials, y, fault);
  if (fault != kAtomics) total_kernel<<<1, 32, 0, stream>>>(partials, y);
}

extern "C" int column_sums(const float* a, float* y, Size rows, Size cols, cudaStream_t stream) {
  return launch_over(rows * cols, stream, column_sums_kernel, a, y, rows, cols);
}

extern "C" int softmax(const float* x, const float* key_len, float* y, Size rows, Size cols,
                       Size seg, int fault, cudaStream_t stream) {
  return launch_over(rows, stream, softmax_kernel, x, key_len, y, rows, cols, seg, fault);
}

extern "C" int conv(const float* x, const float* w, float* y, const Size* sizes, Size n, int fault,
                    cudaStream_t stream) {
  return launch_over(n, stream, conv_kernel, x, w, y, sizes, fault);
}
