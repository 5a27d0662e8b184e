// Kernels whose offsets have `bits` bits: sound with 64, and with fewer, wrong on large cases only.
#include "faults.cuh"

namespace {

struct Width {
  int bits;
  bool is_signed;

  // As a conversion to an integer type of this width would.
  __device__ Size operator()(Size offset) const {
    const std::uint64_t high = static_cast<std::uint64_t>(offset) << (64 - bits);
    return is_signed ? static_cast<Size>(high) >> (64 - bits)
                     : static_cast<Size>(high >> (64 - bits));
  }
};

__global__ void add_kernel(const float* a, const float* b, float* y, Size n, Width narrow) {
  const Size i = thread_index();
  if (i < n) y[i] = a[narrow(i)] + b[narrow(i)];
}

// A thread for each row.
__global__ void layer_norm_kernel(const float* x, float* y, Size rows, Size cols, Width narrow) {
  const Size row = thread_index();
  if (row >= rows) return;
  x += narrow(row * cols);
  y += narrow(row * cols);
  float mean = 0;
  for (Size col = 0; col < cols; ++col) mean += x[col];
  mean /= cols;
  float squares = 0;
  for (Size col = 0; col < cols; ++col) squares += (x[col] - mean) * (x[col] - mean);
  const float rstd = 1 / sqrtf(squares / cols + 1e-5F);
  for (Size col = 0; col < cols; ++col) y[col] = (x[col] - mean) * rstd;
}

__global__ void sum_squares_kernel(const float* x, float* y, Size n, Width narrow) {
  const Size i = thread_index();
  if (i >= n) return;
  const float value = x[narrow(i)];
  if (value != 0) atomicAdd(y, value * value);
}

__global__ void gather_kernel(const float* table, const unsigned* indices, float* y, Size n,
                              Size cols, Width narrow) {
  const Size i = thread_index();
  if (i < n) y[i] = table[narrow(indices[i / cols] * cols + i % cols)];
}

}  // namespace

extern "C" int narrow_add(const float* a, const float* b, float* y, Size n, int bits, int is_signed,
                          cudaStream_t stream) {
  return launch_over(n, stream, add_kernel, a, b, y, n, Width{bits, is_signed != 0});
}

extern "C" int narrow_layer_norm(const float* x, float* y, Size rows, Size cols, int bits,
                                 int is_signed, cudaStream_t stream) {
  return launch_over(rows, stream, layer_norm_kernel, x, y, rows, cols,
                     Width{bits, is_signed != 0});
}

extern "C" int narrow_sum_squares(const float* x, float* y, Size n, int bits, int is_signed,
                                  cudaStream_t stream) {
  return launch_over(n, stream, sum_squares_kernel, x, y, n, Width{bits, is_signed != 0});
}

extern "C" int narrow_gather(const float* table, const unsigned* indices, float* y, Size n,
                             Size cols, int bits, int is_signed, cudaStream_t stream) {
  return launch_over(n, stream, gather_kernel, table, indices, y, n, cols,
                     Width{bits, is_signed != 0});
}
