// An ordinary test of the kernel, for `kassay run`.
#include <cmath>

#include "gelu.cu"

int main() {
  constexpr int kCount = 1000;
  float* values = nullptr;
  cudaMallocManaged(&values, kCount * sizeof(float));
  for (int i = 0; i < kCount; ++i) values[i] = 1;
  my_gelu(values, values, kCount, nullptr);
  cudaDeviceSynchronize();
  return std::abs(values[kCount - 1] - 0.8412F) < 1e-4F ? 0 : 1;
}
