// cuBLAS and cuSOLVER behind launchers that the files beside this one bind. They are column-major,
// so they see each of our matrices as its transpose.
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace {

struct Failure {
  int status;
};

// Success is 0 in all three libraries.
template <class Status>
void require(Status status) {
  if (status != Status{}) throw Failure{static_cast<int>(status)};
}

// Device memory that is kept from call to call, so that no timing includes an allocation.
class Scratch {
 public:
  template <class Element>
  Element* at_least(std::int64_t count) {
    const std::size_t bytes = std::max<std::int64_t>(count, 1) * sizeof(Element);
    if (bytes > bytes_) {
      require(cudaFree(data_));
      require(cudaMalloc(&data_, bytes_ = bytes));
    }
    return static_cast<Element*>(data_);
  }

 private:
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

struct Libraries {
  Libraries() {
    require(cublasCreate(&blas));
    require(cusolverDnCreate(&solver));
  }

  // to = factor·fromᵀ, where `to` has `rows` rows in our order.
  void transpose(int rows, int cols, float factor, const float* from, int from_stride, float* to,
                 int to_stride) const {
    const float zero = 0;
    require(cublasSgeam(blas, CUBLAS_OP_T, CUBLAS_OP_N, cols, rows, &factor, from, from_stride,
                        &zero, to, to_stride, to, to_stride));
  }

  // A column-major copy of factor·a.
  float* column_major(int n, const float* a, int stride, float factor = 1) {
    auto* const copy = matrix.at_least<float>(std::int64_t{n} * n);
    transpose(n, n, factor, a, stride, copy, n);
    return copy;
  }

  cublasHandle_t blas = nullptr;
  cusolverDnHandle_t solver = nullptr;
  Scratch matrix, vector, work, info;
};

template <class Body>
int on_stream(cudaStream_t stream, bool is_empty, Body body) {
  try {
    static Libraries libraries;
    require(cublasSetStream(libraries.blas, stream));
    require(cusolverDnSetStream(libraries.solver, stream));
    require(cublasSetMathMode(libraries.blas, CUBLAS_DEFAULT_MATH));
    if (!is_empty) body(libraries);
    return 0;
  } catch (const Failure& failure) {
    return failure.status;
  }
}

constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;

}  // namespace

extern "C" int peer_gemm(const float* a, int a_stride, const float* b, int b_stride, float* c,
                         int c_stride, int m, int n, int k, float alpha, float beta, int trans_a,
                         int trans_b, int tf32, cudaStream_t stream) {
  return on_stream(stream, m == 0 || n == 0, [&](const Libraries& with) {
    const auto op = [](int transposed) { return transposed != 0 ? CUBLAS_OP_T : CUBLAS_OP_N; };
    if (tf32 != 0) require(cublasSetMathMode(with.blas, CUBLAS_TF32_TENSOR_OP_MATH));
    require(cublasSgemm(with.blas, op(trans_b), op(trans_a), n, m, k, &alpha, b,
                        std::max(b_stride, 1), a, std::max(a_stride, 1), &beta, c, c_stride));
  });
}

extern "C" int peer_cholesky(const float* a, int a_stride, float* l, int l_stride, int* status,
                             int n, cudaStream_t stream) {
  if (n == 0) return cudaMemsetAsync(status, 0, sizeof(int), stream);
  return on_stream(stream, false, [&](Libraries& with) {
    float* const factor = with.column_major(n, a, a_stride);
    int size = 0;
    require(cusolverDnSpotrf_bufferSize(with.solver, kLower, n, factor, n, &size));
    require(cusolverDnSpotrf(with.solver, kLower, n, factor, n, with.work.at_least<float>(size),
                             size, status));
    with.transpose(n, n, 1, factor, n, l, l_stride);
  });
}

extern "C" int peer_cholesky_solve(const float* l, int l_stride, const float* b, float* x, int n,
                                   cudaStream_t stream) {
  return on_stream(stream, n == 0, [&](Libraries& with) {
    require(cublasScopy(with.blas, n, b, 1, x, 1));
    require(cusolverDnSpotrs(with.solver, CUBLAS_FILL_MODE_UPPER, n, 1, l, l_stride, x, n,
                             with.info.at_least<int>(1)));
  });
}

extern "C" int peer_triangular_inverse(const float* l, int l_stride, float* x, int x_stride, int n,
                                       cudaStream_t stream) {
  return on_stream(stream, n == 0, [&](Libraries& with) {
    float* const inverse = with.column_major(n, l, l_stride);
    std::size_t on_device = 0;
    std::size_t on_host = 0;
    require(cusolverDnXtrtri_bufferSize(with.solver, kLower, CUBLAS_DIAG_NON_UNIT, n, CUDA_R_32F,
                                        inverse, n, &on_device, &on_host));
    std::vector<char> host(on_host);
    require(cusolverDnXtrtri(with.solver, kLower, CUBLAS_DIAG_NON_UNIT, n, CUDA_R_32F, inverse, n,
                             with.work.at_least<char>(static_cast<std::int64_t>(on_device)),
                             on_device, host.data(), on_host, with.info.at_least<int>(1)));
    with.transpose(n, n, 1, inverse, n, x, x_stride);
  });
}

extern "C" int peer_tridiagonalize(const float* a, int a_stride, float* d, float* e, float* v,
                                   int v_stride, float* tau, int n, cudaStream_t stream) {
  return on_stream(stream, n == 0, [&](Libraries& with) {
    float* const packed = with.column_major(n, a, a_stride);
    int size = 0;
    require(cusolverDnSsytrd_bufferSize(with.solver, kLower, n, packed, n, d, e, tau, &size));
    require(cusolverDnSsytrd(with.solver, kLower, n, packed, n, d, e, tau,
                             with.work.at_least<float>(size), size, with.info.at_least<int>(1)));
    with.transpose(n, n, 1, packed, n, v, v_stride);
  });
}

// It finds all pairs, ascending. Those of −a are then in the order that a's should have.
extern "C" int peer_eigh_top(const float* a, int a_stride, float* values, float* vectors,
                             int vectors_stride, int n, int top, cudaStream_t stream) {
  return on_stream(stream, top == 0, [&](Libraries& with) {
    float* const all = with.column_major(n, a, a_stride, -1);
    auto* const negated = with.vector.at_least<float>(n);
    constexpr cusolverEigMode_t kMode = CUSOLVER_EIG_MODE_VECTOR;
    int size = 0;
    require(cusolverDnSsyevd_bufferSize(with.solver, kMode, kLower, n, all, n, negated, &size));
    require(cusolverDnSsyevd(with.solver, kMode, kLower, n, all, n, negated,
                             with.work.at_least<float>(size), size, with.info.at_least<int>(1)));
    with.transpose(1, top, -1, negated, 1, values, top);
    with.transpose(n, top, 1, all, n, vectors, vectors_stride);
  });
}
