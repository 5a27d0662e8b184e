// Ordinary kernels with different mixes of arithmetic, memory and synchronisation. Each maps x to
// y, both square matrices of side n, in blocks of 256 threads.
#include <cuda_bf16.h>

#define KERNEL extern "C" __attribute__((visibility("default"))) __global__ void

KERNEL scale(const float* x, float* y, int) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = 2 * x[i];
}

static __device__ float gelu(float x) {
  return 0.5F * x * (1 + tanhf(0.7978846F * (x + 0.044715F * x * x * x)));
}

KERNEL gelu_bf16(const uint4* x, uint4* y, int) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  uint4 packed = x[i];
  auto* const pairs = reinterpret_cast<__nv_bfloat162*>(&packed);
  for (int k = 0; k < 4; ++k) {
    const float2 pair = __bfloat1622float2(pairs[k]);
    pairs[k] = __floats2bfloat162_rn(gelu(pair.x), gelu(pair.y));
  }
  y[i] = packed;
}

template <class Combine>
static __device__ float across_block(float value, Combine combine) {
  __shared__ float partials[8];
  for (int step = 16; step > 0; step /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, step));
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = value;
  __syncthreads();
  value = partials[0];
  for (int warp = 1; warp < 8; ++warp) value = combine(value, partials[warp]);
  return value;
}

KERNEL softmax(const float* x, float* y, int n) {
  x += static_cast<size_t>(blockIdx.x) * n;
  y += static_cast<size_t>(blockIdx.x) * n;
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < n; i += blockDim.x) largest = fmaxf(largest, x[i]);
  largest = across_block(largest, [](float a, float b) { return fmaxf(a, b); });
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) sum += expf(x[i] - largest);
  sum = across_block(sum, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = expf(x[i] - largest) / sum;
}

// y = x·x in tiles of 64×64, of which each thread holds 4×4.
KERNEL gemm(const float* x, float* y, int n) {
  __shared__ alignas(16) float left[16][64];
  __shared__ alignas(16) float right[16][64];
  const int top = blockIdx.x / (n / 64) * 64;
  const int start = blockIdx.x % (n / 64) * 64;
  const int row = threadIdx.x / 16 * 4;
  const int column = threadIdx.x % 16 * 4;
  float sums[4][4] = {};
  for (int depth = 0; depth < n; depth += 16) {
    for (int i = threadIdx.x; i < 1024; i += 256) {
      left[i % 16][i / 16] = x[(top + i / 16) * n + depth + i % 16];
      right[i / 64][i % 64] = x[(depth + i / 64) * n + start + i % 64];
    }
    __syncthreads();
    for (int k = 0; k < 16; ++k) {
      const float4 a = *reinterpret_cast<const float4*>(&left[k][row]);
      const float4 b = *reinterpret_cast<const float4*>(&right[k][column]);
      for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] += (&a.x)[i / 4] * (&b.x)[i % 4];
    }
    __syncthreads();
  }
  for (int i = 0; i < 16; ++i)
    y[(top + row + i / 4) * n + start + column + i % 4] = sums[i / 4][i % 4];
}
