// A fused norm with its two partners, in bf16, and batch statistics.
#include <cuda_bf16.h>

#include "faults.cuh"

namespace {

using Half = __nv_bfloat16;

enum FusionFault { kNormOfUnroundedSum = 1 };

// A thread for each row. Any of update, residual and y may be null.
__global__ void fused_kernel(const Half* x, const Half* update, Half* residual, Half* y, Size rows,
                             Size cols, int fault) {
  if (thread_index() >= rows) return;
  const Size first = thread_index() * cols;
  const auto sum = [&](Size at) {
    const float exact =
        static_cast<float>(x[at]) + static_cast<float>(update ? update[at] : Half(-0.0F));
    return fault == kNormOfUnroundedSum ? exact : static_cast<float>(Half(exact));
  };
  float squares = 0;
  for (Size at = first; at < first + cols; ++at) squares = fmaf(sum(at), sum(at), squares);
  const float rstd = rsqrtf(squares / cols + 1e-6F);
  for (Size at = first; at < first + cols; ++at) {
    if (residual) residual[at] = sum(at);
    if (y) y[at] = sum(at) * rstd;
  }
}

enum StatisticsFault { kSquaresMinusSquare = 1, kUnbiased };

__global__ void statistics_kernel(const float* x, float* means, float* variances, Size batch,
                                  Size channels, Size pixels, int fault) {
  const Size channel = thread_index();
  if (channel >= channels) return;
  const Size count = batch * pixels;
  const auto at = [&](Size i) {
    return x[(i / pixels * channels + channel) * pixels + i % pixels];
  };
  // Welford's updates, beside the sum of squares.
  float mean = 0;
  float deviations = 0;
  float squares = 0;
  for (Size i = 0; i < count; ++i) {
    const float before = at(i) - mean;
    mean += before / (i + 1);
    deviations += before * (at(i) - mean);
    squares += at(i) * at(i);
  }
  means[channel] = mean;
  variances[channel] = fault == kSquaresMinusSquare ? squares / count - mean * mean
                                                    : deviations / (count - (fault == kUnbiased));
}

}  // namespace

extern "C" int fused_norm(const Half* x, const Half* update, Half* residual, Half* y, Size rows,
                          Size cols, int fault, cudaStream_t stream) {
  return launch_over(rows, stream, fused_kernel, x, update, residual, y, rows, cols, fault);
}

extern "C" int batch_statistics(const float* x, float* mean, float* variance, Size batch,
                                Size channels, Size pixels, int fault, cudaStream_t stream) {
  return launch_over(channels, stream, statistics_kernel, x, mean, variance, batch, channels,
                     pixels, fault);
}
