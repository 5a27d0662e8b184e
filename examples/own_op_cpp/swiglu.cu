#include <cstdint>

__global__ void swiglu_kernel(const float* gate, const float* up, float* y, float beta,
                              std::int64_t n) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) y[i] = up[i] * (gate[i] / (1 + expf(-beta * gate[i])));
}

extern "C" int my_swiglu(const float* gate, const float* up, float* y, float beta, std::int64_t n,
                         cudaStream_t stream) {
  if (n > 0) swiglu_kernel<<<(n + 255) / 256, 256, 0, stream>>>(gate, up, y, beta, n);
  return cudaGetLastError();
}
