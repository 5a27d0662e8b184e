// A kernel of one's own, as kassay meets it: an extern "C" launcher in a shared library.
//
//   nvcc -shared -Xcompiler -fPIC -cudart shared -arch=sm_80 -lineinfo gelu.cu -o libgelu.so
//   kassay check --bind gelu.toml

#include <cstdint>

__global__ void gelu_kernel(const float* x, float* y, std::int64_t n) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float v = x[i];
  y[i] = v / 2 * (1 + tanhf(v * (0.79788456F + 0.035677408F * v * v)));
}

extern "C" int my_gelu(const float* x, float* y, std::int64_t n, cudaStream_t stream) {
  if (n > 0) gelu_kernel<<<(n + 255) / 256, 256, 0, stream>>>(x, y, n);
  return cudaGetLastError();
}
