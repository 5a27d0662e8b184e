// Row sums, with a warp for each row. review.sh builds it three ways.

#include <cuda_fp16.h>

#include <cstdint>

#ifndef ACCUMULATOR
#define ACCUMULATOR float
#endif
#ifndef BACKWARDS
#define BACKWARDS false
#endif

__global__ void row_sum_kernel(const float* x, float* y, std::int64_t cols) {
  const float* const row = x + blockIdx.x * cols;
  ACCUMULATOR sum = 0;
  for (std::int64_t i = threadIdx.x; i < cols; i += warpSize)
    sum += static_cast<ACCUMULATOR>(row[BACKWARDS ? cols - 1 - i : i]);
  for (int distance = warpSize / 2; distance > 0; distance /= 2)
    sum += __shfl_xor_sync(~0U, sum, distance);
  if (threadIdx.x == 0) y[blockIdx.x] = static_cast<float>(sum);
}

extern "C" int row_sum(const float* x, float* y, std::int64_t rows, std::int64_t cols,
                       cudaStream_t stream) {
  if (rows > 0) row_sum_kernel<<<rows, 32, 0, stream>>>(x, y, cols);
  return cudaGetLastError();
}
