// tridiagonalize: Householder's reduction, with one launch and one pass over the trailing matrix
// for each column. The pass applies the last rank-2 update a -= v·wᵀ + w·vᵀ and multiplies by the
// next reflector at once. Every block forms that reflector for itself as it goes along its rows,
// and scales its sums at the end, when it knows the norm.
//
// The pass is bound by memory, so the matrix is written back only every kDeferred steps. In
// between, the updates since then are applied again in registers.
//
// Reference: reference/linalg/eigen.hpp
// Contract: contracts/ops/linalg/eigen.cpp
// Check: kassay check tridiagonalize
#include "cuda/common/dataflow.cuh"
#include "cuda/linalg/block_sum.cuh"
#include "cuda/linalg/eigen.hpp"
#include "kassay/kernels/linalg.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;
constexpr int kRows = 8;  // to a block
constexpr int kDeferred = 4;
// A column whose squares sum to less is 2^-50 of the matrix, and counts as zeros.
constexpr float kNegligible = 0x1p-100F;

// The rows of the workspace that come before the matrix. Those in pairs alternate by step.
enum Row {
  kPivotRows = 0,  // the step's own row of the matrix, short of the last update
  kProducts = 2,   // p = tau·a·v
  kPartials = 4,   // each block's part of pᵀ·v · tau / 2
  kUpdates = 6,    // w, by step modulo kDeferred
  kNoReflector = kUpdates + kDeferred,  // zeros, as the reflector before the first
  kMatrix,
};

__device__ float* row_of(const Tridiagonalisation& t, Size row) {
  return t.work + row * t.reflectors.stride;
}

// Calls visit(row, col) for this block's square of 32 × 32, which L1 holds in either direction.
template <class Visit>
__device__ void for_each_in_square(Size cols, Visit visit) {
  const unsigned across = ceil_div(cols, kWarp);
  for (int row = threadIdx.x / kWarp; row < kWarp; row += kWarps) {
    visit(Size{blockIdx.x / across} * kWarp + row,
          Size{blockIdx.x % across} * kWarp + threadIdx.x % kWarp);
  }
}

Launch over_squares(Size rows, Size cols) {
  return {ceil_div(rows, kWarp) * ceil_div(cols, kWarp), kThreads};
}

__global__ void __launch_bounds__(kThreads) largest_kernel(Tridiagonalisation t, Block a) {
  unsigned largest = 0;
  for_each_in_square(t.n, [&](Size row, Size col) {
    if (row < t.n && col <= row)
      largest = max(largest, __float_as_uint(a.data[row * a.stride + col]) & 0x7fffffffU);
  });
  largest = __reduce_max_sync(kAllLanes, largest);
  if (threadIdx.x % kWarp == 0 && largest > *static_cast<volatile unsigned*>(t.largest))
    atomicMax(t.largest, largest);
}

__global__ void __launch_bounds__(kThreads) load_kernel(Tridiagonalisation t, Block a) {
  const float largest = __uint_as_float(*t.largest);
  const float power = __uint_as_float(max(*t.largest & 0x7f800000U, 0x00800000U));
  const float factor = isfinite(largest) ? 1.0F / power : NAN;
  if (blockIdx.x == 0 && threadIdx.x == 0) *t.scale = largest == 0 ? 0.0F : 1.0F / factor;
  for_each_in_square(t.reflectors.stride, [&](Size place, Size col) {
    if (place >= kMatrix + t.n + kRows) return;
    const Size row = place == kPivotRows ? 0 : place - kMatrix;
    const bool live = row >= 0 && row < t.n && col < t.n;
    row_of(t, place)[col] = live ? a.data[max(row, col) * a.stride + min(row, col)] * factor : 0.0F;
  });
}

struct Pack {
  float at[4];

  __device__ static Pack of(float4 pack) { return {{pack.x, pack.y, pack.z, pack.w}}; }
  __device__ static Pack load(const float* from) {
    return of(*reinterpret_cast<const float4*>(from));
  }
  __device__ void store(float* to) const {
    *reinterpret_cast<float4*>(to) = {at[0], at[1], at[2], at[3]};
  }
};

// `at_rows` has v and w at the block's rows.
__device__ void update(Pack (&a)[kRows], const float2 (&at_rows)[kRows], Pack v, Pack w) {
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
#pragma unroll
    for (int c = 0; c < 4; ++c)
      a[r].at[c] = fmaf(-at_rows[r].y, v.at[c], fmaf(-at_rows[r].x, w.at[c], a[r].at[c]));
  }
}

// Leaves in each lane the warp's total of sums[lane / 4], in 9 shuffles.
__device__ float warp_sums(float (&sums)[kRows]) {
#pragma unroll
  for (int half = kRows / 2; half > 0; half /= 2) {
    const bool upper = (threadIdx.x & 4 * half) != 0;
#pragma unroll
    for (int r = 0; r < half; ++r) {
      const float given = __shfl_xor_sync(kAllLanes, upper ? sums[r] : sums[r + half], 4 * half);
      sums[r] = (upper ? sums[r + half] : sums[r]) + given;
    }
  }
  sums[0] += __shfl_xor_sync(kAllLanes, sums[0], 2);
  return sums[0] + __shfl_xor_sync(kAllLanes, sums[0], 1);
}

__host__ __device__ int blocks_of_step(int n, int step) { return (n - step + kRows - 2) / kRows; }

__global__ void __launch_bounds__(kThreads, 2) step_kernel(Tridiagonalisation t, int step) {
  __shared__ float partials[kWarp];
  __shared__ __align__(16) float2 pending[kDeferred][kRows];
  __shared__ float totals[kWarps][kRows + 1];
  __shared__ float first_column[kRows];
  const int n = t.n;
  const int parity = step % 2;
  const int next = step + 1;
  // Odd steps go backwards, and so start with what the step before left in L2.
  const int block = parity == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
  const int first_row = next + block * kRows;
  const int older = step == 0 ? 0 : (step - 1) % kDeferred;
  const float* const pivot_row = row_of(t, kPivotRows + parity);
  const float* const p = row_of(t, kProducts + parity);
  const float* const v = row_of(t, kMatrix + step - 1);
  float* const rows = row_of(t, kMatrix + first_row);
  const Size pitch = t.reflectors.stride;

  // The thread's own row, if it is among the first kRows, and the step's first two columns.
  const int own = first_row + threadIdx.x % kRows;
  const float own_p = p[own], own_v = v[own], own_pivot = pivot_row[own];
  const float p0 = p[step], p1 = p[next], v1 = v[next];
  const float pivot0 = pivot_row[step], pivot1 = pivot_row[next];
  if (const int back = threadIdx.x / kRows; back >= 1 && back <= older) {
    pending[back][threadIdx.x % kRows] = {row_of(t, kMatrix + step - 1 - back)[own],
                                          row_of(t, kUpdates + older - back)[own]};
  }
  float alpha = 0;
  for (int i = threadIdx.x; i < blocks_of_step(n, step - 1); i += kThreads)
    alpha += row_of(t, kPartials + parity)[i];
  alpha = block_sum(alpha, partials);
  const float w0 = p0 - alpha;
  const auto w_of = [&](float p, float v) { return fmaf(-alpha, v, p); };
  const auto x_of = [&](float pivot, float v, float w) { return fmaf(-w0, v, pivot - w); };
  const float own_w = w_of(own_p, own_v);
  if (threadIdx.x < kRows) pending[0][threadIdx.x] = {own_v, own_w};
  __syncthreads();

  float sums[kRows] = {};
  float squares = 0;
  const int first_col = next / kWarp * kWarp;
  const int packs = (n - first_col + 3) / 4;
  for (int pack = threadIdx.x; pack < packs; pack += kThreads) {
    const int col = first_col + 4 * (parity == 0 ? pack : packs - 1 - pack);
    Pack a[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      a[r] = Pack::of(__ldcg(reinterpret_cast<const float4*>(rows + r * pitch + col)));
    const Pack last_v = Pack::load(v + col);
    Pack last_w = Pack::load(p + col);
    Pack x = Pack::load(pivot_row + col);
#pragma unroll
    for (int back = kDeferred - 1; back > 0; --back) {
      if (back > older) continue;
      update(a, pending[back], Pack::load(row_of(t, kMatrix + step - 1 - back) + col),
             Pack::load(row_of(t, kUpdates + older - back) + col));
    }
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      last_w.at[c] = w_of(last_w.at[c], last_v.at[c]);
      x.at[c] = col + c > next ? x_of(x.at[c], last_v.at[c], last_w.at[c]) : 0.0F;
      squares = fmaf(x.at[c], x.at[c], squares);
    }
    update(a, pending[0], last_v, last_w);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < 4; ++c) sums[r] = fmaf(a[r].at[c], x.at[c], sums[r]);
      if (older == kDeferred - 1) a[r].store(rows + r * pitch + col);
    }
    if (block == 0) a[0].store(row_of(t, kPivotRows + 1 - parity) + col);
    if (const int c = next - col; c >= 0 && c < 4) {
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        first_column[r] = c == 0   ? a[r].at[0]
                          : c == 1 ? a[r].at[1]
                          : c == 2 ? a[r].at[2]
                                   : a[r].at[3];
    }
  }
  const float total = warp_sums(sums);
  squares = warp_sum(squares);
  if (threadIdx.x % 4 == 0) totals[threadIdx.x / kWarp][threadIdx.x % kWarp / 4] = total;
  if (threadIdx.x % kWarp == 0) totals[threadIdx.x / kWarp][kRows] = squares;
  float* const reflector = row_of(t, kMatrix + step);
  for (int col = blockIdx.x * kThreads + threadIdx.x; col <= step; col += gridDim.x * kThreads)
    reflector[col] = 0;
  if (block == 0 && threadIdx.x == 0) t.d[step] = pivot0 - 2 * w0;
  if (next == n) {
    if (threadIdx.x == 0) t.e[step] = 0;
    return;
  }
  __syncthreads();
  if (threadIdx.x >= kRows) return;

  float product = 0;
  squares = 0;
  for (const auto& of_warp : totals) product += of_warp[threadIdx.x], squares += of_warp[kRows];
  const float head = x_of(pivot1, v1, w_of(p1, v1));
  const bool reflects = !(squares < kNegligible);
  const float beta = reflects ? -copysignf(sqrtf(fmaf(head, head, squares)), head) : head;
  const float tau = reflects ? (beta - head) / beta : 0.0F;
  const float stretch = reflects ? 1.0F / (head - beta) : 0.0F;
  const float new_v = own == next ? 1.0F : stretch * x_of(own_pivot, own_v, own_w);
  const float new_p = tau * fmaf(stretch, product, first_column[threadIdx.x]);
  reflector[own] = new_v;
  row_of(t, kProducts + 1 - parity)[own] = new_p;
  row_of(t, kUpdates + older)[own] = own_w;
  float dot = new_p * new_v;
  for (int distance = kRows / 2; distance > 0; distance /= 2)
    dot += __shfl_xor_sync((1U << kRows) - 1, dot, distance);
  if (threadIdx.x != 0) return;
  row_of(t, kPartials + 1 - parity)[block] = tau / 2 * dot;
  if (block == 0) t.e[step] = beta, t.tau[step] = tau;
}

__global__ void __launch_bounds__(kThreads)
    export_kernel(Tridiagonalisation t, float* d, float* e, Block v, float* tau) {
  for_each_in_square(t.n, [&](Size row, Size col) {
    if (row >= t.n || col >= t.n) return;
    if (v.data != nullptr) v.data[row * v.stride + col] = row_of(t, kMatrix + col)[row];
    if (row != 0) return;
    d[col] = t.d[col] * *t.scale;
    if (col + 1 == t.n) return;
    e[col] = t.e[col] * *t.scale;
    if (tau != nullptr) tau[col] = t.tau[col];
  });
}

void tridiagonalize(const kassay_tridiagonalize_args& args, Call& call) {
  const Tensor a = square_input(call, "a", args.a);
  const Size n = a.rows;
  const Size steps = n > 0 ? n - 1 : 0;
  const Tensor d = call.output("d", args.d, {n}, kF32);
  const Tensor e = call.output("e", args.e, {steps}, kF32);
  const Tensor v = call.output("v", args.v, {n, n}, {Type::f32, args.tau == nullptr, {&a}});
  const Tensor tau = call.output("tau", args.tau, {steps}, {Type::f32, !v.present});
  const Tridiagonalisation t(call, n);
  if (!call.ready()) return;
  t.run(call, Block::of(a));
  call.launch(export_kernel, over_squares(n, n), t, Block::of(d).data, Block::of(e).data,
              Block::of(v), Block::of(tau).data);
}

}  // namespace

Tridiagonalisation::Tridiagonalisation(Call& call, Size n)
    : n(n),
      d(call.scratch(n)),
      e(call.scratch(n)),
      tau(call.scratch(n)),
      scale(call.scratch(1)),
      largest(scratch_counters(call, 1)) {
  // The last block's rows may end past the matrix, among zeros.
  const Size pitch = ceil_div(n + kRows, kWarp) * kWarp;
  constexpr Size kLineFloats = 32;
  const auto start =
      reinterpret_cast<std::uintptr_t>(call.scratch((kMatrix + n + kRows) * pitch + kLineFloats));
  const std::uintptr_t aligned = start + -start % (kLineFloats * sizeof(float));
  work = reinterpret_cast<float*>(aligned);
  reflectors = {reinterpret_cast<float*>(aligned + kMatrix * pitch * sizeof(float)), pitch};
}

void Tridiagonalisation::run(const Call& call, Block a) const {
  if (n == 0) return;
  clear_counters(call, largest, 1);
  call.launch(largest_kernel, over_squares(n, n), *this, a);
  call.launch(load_kernel, over_squares(kMatrix + n + kRows, reflectors.stride), *this, a);
  for (int step = 0; step < n; ++step)
    call.launch(step_kernel, {std::max(blocks_of_step(n, step), 1), kThreads}, *this, step);
}

}  // namespace kassay::cuda

KASSAY_EXPORT(tridiagonalize)
