// Textbook linear algebra.
#include "faults.cuh"

namespace {

enum Fault {
  kSound,
  kTf32,
  kReadsC,
  kReadsUpper,
  kMissesNaN,
  kCountsFromZero,
  kNoSweep,
  kTwoSweeps,
  kAscending,
};

__device__ float as_tf32(float value, int fault) {
  return fault == kTf32 ? __uint_as_float((__float_as_uint(value) + 0x1000U) & ~0x1fffU) : value;
}

__global__ void gemm_kernel(const float* a, const float* b, float* c, Size m, Size n, Size k,
                            float alpha, float beta, int fault) {
  const Size index = thread_index();
  if (index >= m * n) return;
  float sum = 0;
  for (Size i = 0; i < k; ++i)
    sum += as_tf32(a[index / n * k + i], fault) * as_tf32(b[i * n + index % n], fault);
  c[index] = alpha * sum + (beta != 0 || fault == kReadsC ? beta * c[index] : 0);
}

// In place and right-looking, in one block. It stops at a pivot that fails.
__global__ void cholesky_kernel(float* a, unsigned* status, int n, int fault) {
  if (status != nullptr && threadIdx.x == 0) *status = 0;
  for (int j = 0; j < n; ++j) {
    const float pivot = a[j * n + j];
    if (fault == kMissesNaN ? pivot <= 0 : !(pivot > 0 && isfinite(pivot))) {
      if (status != nullptr && threadIdx.x == 0) *status = fault == kCountsFromZero ? j : j + 1;
      return;
    }
    __syncthreads();
    for (int i = j + threadIdx.x; i < n; i += kThreads) a[i * n + j] /= sqrtf(pivot);
    __syncthreads();
    for (int i = j + 1 + threadIdx.x; i < n; i += kThreads) {
      // A mask that multiplies lets NaN through.
      if (fault == kReadsUpper) a[i * n + i] += 0 * a[j * n + i];
      for (int k = j + 1; k <= i; ++k)
        a[i * n + k] -= as_tf32(a[i * n + j], fault) * as_tf32(a[k * n + j], fault);
    }
    __syncthreads();
  }
}

__device__ void rotate(float& first, float& second, float cosine, float sine) {
  const float before = first;
  first = cosine * before - sine * second;
  second = sine * before + cosine * second;
}

// Cyclic Jacobi, a thread for each row.
__global__ void jacobi_kernel(const float* given, float* values, float* vectors, int n, int top,
                              int fault) {
  __shared__ float a[kThreads][kThreads];
  __shared__ float z[kThreads][kThreads];
  const int own = threadIdx.x;
  for (int j = 0; j < n; ++j) a[own][j] = given[own * n + j], z[own][j] = own == j ? 1 : 0;
  __syncthreads();
  float negligible = 0;
  for (int i = 0; i < n * n; ++i) negligible = fmaxf(negligible, 1e-8F * fabsf(given[i]));
  int sweeps = fault == kNoSweep ? 0 : fault == kTwoSweeps ? 2 : 30;
  for (bool turned = true; turned && sweeps > 0; --sweeps) {
    turned = false;
    for (int q = 1; q < n; ++q) {
      for (int p = 0; p < q; ++p) {
        if (fabsf(a[q][p]) <= negligible) continue;
        turned = true;
        const float ratio = (a[q][q] - a[p][p]) / (2 * a[q][p]);
        const float tangent = copysignf(1, ratio) / (fabsf(ratio) + hypotf(1, ratio));
        const float cosine = 1 / sqrtf(1 + tangent * tangent);
        __syncthreads();
        rotate(a[own][p], a[own][q], cosine, tangent * cosine);
        rotate(z[own][p], z[own][q], cosine, tangent * cosine);
        __syncthreads();
        rotate(a[p][own], a[q][own], cosine, tangent * cosine);
        if (own == p) a[q][p] = 0;
        __syncthreads();
      }
    }
  }
  int place = 0;
  for (int j = 0; j < n; ++j) place += a[j][j] > a[own][own] || (a[j][j] == a[own][own] && j < own);
  if (fault == kAscending) place = n - 1 - place;
  if (place >= top) return;
  values[place] = a[own][own];
  for (int i = 0; i < n; ++i) vectors[i * top + place] = z[i][own];
}

}  // namespace

extern "C" int gemm(const float* a, const float* b, float* c, Size m, Size n, Size k, float alpha,
                    float beta, int fault, cudaStream_t stream) {
  return launch_over(m * n, stream, gemm_kernel, a, b, c, m, n, k, alpha, beta, fault);
}

extern "C" int cholesky(float* a, unsigned* status, int n, int fault, cudaStream_t stream) {
  return launch_over(1, stream, cholesky_kernel, a, status, n, fault);
}

extern "C" int jacobi(const float* a, float* values, float* vectors, int n, int top, int fault,
                      cudaStream_t stream) {
  if (n > 0) jacobi_kernel<<<1, n, 0, stream>>>(a, values, vectors, n, top, fault);
  return cudaGetLastError();
}
