// Eigenpairs of a tridiagonal matrix, by bisection and inverse iteration. This is little work, and
// it is done in f64: vectors then come out orthogonal to f32 precision by themselves, unless their
// eigenvalues are all but equal.
#include "cuda/linalg/block_sum.cuh"
#include "cuda/linalg/eigen.hpp"

namespace kassay::cuda {
namespace {

// Each narrows an eigenvalue to a 33rd, so that it ends within 2^-50 of the norm.
constexpr int kRounds = 10;
constexpr int kIterations = 3;
// Steps of a recurrence whose loads are in flight together.
constexpr int kBatch = 8;
// The solves are chains of dependent steps, so they are spread thinly over the multiprocessors.
constexpr int kSolvesToBlock = 8;
constexpr int kClusterThreads = 256;

// Counts the changes of sign along the leading minors of T − shift·I. That needs no division.
__device__ int eigenvalues_below(const TridiagonalEigensolver& p, double shift) {
  // Keeps two minors in a row from being zero, and moves no eigenvalue by more than 2^-59.
  constexpr float kLeastCoupling = 0x1p-60F;
  const int n = p.n;
  double minor = 1;
  double before = 0;
  double coupling = 0;
  int count = 0;
  for (int first = 0; first < n; first += kBatch) {
    float d[kBatch];
    float e[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      d[i] = p.d[min(first + i, n - 1)], e[i] = p.e[min(first + i, n - 1)];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const double next = fma(d[i] - shift, minor, -coupling * coupling * before);
      count += first + i < n && (__double2hiint(next) ^ __double2hiint(minor)) < 0;
      before = minor;
      minor = next;
      coupling = fmaxf(fabsf(e[i]), kLeastCoupling);
    }
    constexpr int kExponent = 0x7ff00000;
    const int exponent = max(__double2hiint(minor) & kExponent, __double2hiint(before) & kExponent);
    const double rescale = __hiloint2double(0x7fe00000 - exponent, 0);
    minor *= rescale;
    before *= rescale;
  }
  return count;
}

// A warp for each eigenvalue.
__global__ void __launch_bounds__(kWarp) bisect_kernel(TridiagonalEigensolver p, float* values) {
  float largest = 1;
  for (Size i = threadIdx.x; i < p.n; i += kWarp)
    largest = fmaxf(largest, fabsf(p.d[i]) + fabsf(p.e[i]) + (i > 0 ? fabsf(p.e[i - 1]) : 0.0F));
  const double norm =
      1.001 * __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(largest)));
  const int smaller = p.n - 1 - blockIdx.x;
  double low = -norm;
  double width = 2 * norm;
  for (int round = 0; round < kRounds; ++round) {
    width *= 1.0 / (kWarp + 1);
    const int below = eigenvalues_below(p, fma(threadIdx.x + 1.0, width, low));
    low = fma(static_cast<double>(__popc(__ballot_sync(kAllLanes, below <= smaller))), width, low);
  }
  if (threadIdx.x != 0) return;
  p.shifts[blockIdx.x] = low + width / 2;
  // Adding zero makes −0 plain.
  values[blockIdx.x] = static_cast<float>((low + width / 2) * *p.scale) + 0.0F;
  if (blockIdx.x == 0) p.shifts[p.top] = norm;
}

// In (−1, 1), and unrelated from one vector or position to the next.
__device__ double starting_value(unsigned vector, unsigned position) {
  unsigned bits = vector * 0x9e3779b9U + position * 0x85ebca6bU + 1;
  bits = (bits ^ bits >> 16U) * 0x7feb352dU;
  bits = (bits ^ bits >> 15U) * 0x846ca68bU;
  return (static_cast<int>(bits ^ bits >> 16U) + 0.5) * 0x1p-31;
}

// x = (T − shift·I)⁻¹·x with partial pivoting, a thread for each vector.
__global__ void __launch_bounds__(kSolvesToBlock)
    solve_kernel(TridiagonalEigensolver p, bool is_first) {
  const Size vector = Size{blockIdx.x} * kSolvesToBlock + threadIdx.x;
  if (vector >= p.top) return;
  const int n = p.n;
  const double shift = p.shifts[vector];
  const double least_pivot = 0x1p-53 * p.shifts[p.top];
  double* const x = p.x + vector * n;
  double2* const upper = reinterpret_cast<double2*>(p.upper) + vector * n;
  const auto given = [&](int i) { return is_first ? starting_value(vector, i) : x[i]; };

  // The equation that is left over from the step before. e ends in 0, so the last is never swapped.
  double lead = p.d[0] - shift;
  double beside = p.e[0];
  double right = given(0);
  double coupling = beside;
  for (int first = 0; first < n; first += kBatch) {
    double d[kBatch], e[kBatch], rights[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int below = min(first + i + 1, n - 1);
      d[i] = p.d[below] - shift, e[i] = p.e[below], rights[i] = given(below);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i >= n) break;
      if (fabs(lead) < least_pivot) lead = copysign(least_pivot, lead);
      const bool swaps = fabs(coupling) > fabs(lead);
      const double reciprocal = __drcp_rn(swaps ? coupling : lead);
      const double2 row{(swaps ? d[i] : beside) * reciprocal, swaps ? e[i] * reciprocal : 0.0};
      const double value = (swaps ? rights[i] : right) * reciprocal;
      upper[first + i] = row;
      x[first + i] = value;
      const double other = swaps ? lead : coupling;
      lead = fma(-other, row.x, swaps ? beside : d[i]);
      beside = swaps ? -other * row.y : e[i];
      right = fma(-other, value, swaps ? right : rights[i]);
      coupling = e[i];
    }
  }

  double next = 0;
  double after = 0;
  for (int last = n - 1; last >= 0; last -= 2 * kBatch) {
    double2 rows[2 * kBatch];
    double values[2 * kBatch];
#pragma unroll
    for (int i = 0; i < 2 * kBatch; ++i)
      rows[i] = upper[max(last - i, 0)], values[i] = x[max(last - i, 0)];
#pragma unroll
    for (int i = 0; i < 2 * kBatch; ++i) {
      const double value = fma(-rows[i].x, next, fma(-rows[i].y, after, values[i]));
      if (i <= last) x[last - i] = value;
      after = next;
      next = value;
    }
  }
}

// Gram–Schmidt, twice over, with a block for each cluster. Vectors of different clusters overlap by
// about 2^-53·norm / gap, which this gap keeps under n·2^-25.
__global__ void __launch_bounds__(kClusterThreads)
    orthonormalise_kernel(TridiagonalEigensolver p, Block vectors) {
  __shared__ double partials[kWarp];
  const double gap = 0x1p-28 * p.shifts[p.top] / static_cast<double>(p.n);
  const auto joins = [&](Size j) {
    return j > 0 && j < p.top && p.shifts[j - 1] - p.shifts[j] < gap;
  };
  const Size first = blockIdx.x;
  if (joins(first)) return;
  for (Size j = first; j == first || joins(j); ++j) {
    double* const x = p.x + j * p.n;
    for (int pass = 0; pass < 2 && j > first; ++pass) {
      for (Size other = first + threadIdx.x / kWarp; other < j; other += kClusterThreads / kWarp) {
        double dot = 0;
        for (Size i = threadIdx.x % kWarp; i < p.n; i += kWarp)
          dot = fma(p.x[other * p.n + i], x[i], dot);
        dot = warp_sum(dot);
        if (threadIdx.x % kWarp == 0) p.overlaps[other] = dot;
      }
      __syncthreads();
      for (Size i = threadIdx.x; i < p.n; i += kClusterThreads) {
        double value = x[i];
        for (Size other = first; other < j; ++other)
          value = fma(-p.overlaps[other], p.x[other * p.n + i], value);
        x[i] = value;
      }
      __syncthreads();
    }
    double squares = 0;
    for (Size i = threadIdx.x; i < p.n; i += kClusterThreads) squares = fma(x[i], x[i], squares);
    const double factor = 1 / sqrt(block_sum(squares, partials));
    for (Size i = threadIdx.x; i < p.n; i += kClusterThreads) {
      x[i] *= factor;
      if (vectors.data != nullptr) vectors.data[i * vectors.stride + j] = static_cast<float>(x[i]);
    }
    __syncthreads();
  }
}

double* scratch_doubles(Call& call, Size count) {
  return reinterpret_cast<double*>(call.scratch(2 * count));
}

}  // namespace

TridiagonalEigensolver::TridiagonalEigensolver(Call& call, const Tridiagonalisation& t, Size top,
                                               bool with_vectors)
    : n(t.n),
      top(top),
      d(t.d),
      e(t.e),
      scale(t.scale),
      shifts(scratch_doubles(call, top + 1)),
      overlaps(scratch_doubles(call, top)),
      x(scratch_doubles(call, with_vectors ? top * n : 0)),
      upper(scratch_doubles(call, with_vectors ? 2 * top * n : 0)) {}

void TridiagonalEigensolver::run(const Call& call, float* values, Block vectors) const {
  call.launch(bisect_kernel, {top, kWarp}, *this, values);
  for (int iteration = 1; iteration <= kIterations && vectors.data != nullptr; ++iteration) {
    call.launch(solve_kernel, {ceil_div(top, kSolvesToBlock), kSolvesToBlock}, *this,
                iteration == 1);
    call.launch(orthonormalise_kernel, {top, kClusterThreads}, *this,
                iteration == kIterations ? vectors : Block{});
  }
}

}  // namespace kassay::cuda
