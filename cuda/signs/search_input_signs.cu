// search_input_signs: every column waits for the errors of those before it, so one block takes 128
// of them in turn, with a column's signs in its registers. A flip costs one barrier and one row of
// k from L2. A product then feeds the block's errors to all later columns.
//
// Reference: reference/signs/signs.hpp
// Contract: contracts/ops/signs/search_input_signs.cpp
// Check: kassay check search_input_signs
#include "cuda/common/dataflow.cuh"
#include "cuda/common/real_setting.hpp"
#include "cuda/linalg/block_sum.cuh"
#include "cuda/linalg/matrix.hpp"
#include "kassay/kernels/signs.h"

namespace kassay::cuda {
namespace {

constexpr int kColumns = 128;
constexpr int kToThread = 4;
constexpr int kMostThreads = 1024;
constexpr int kRounds = 3;
constexpr float kFloor = 1e-30F;
constexpr float kSettled = 1e-8F;

// For one block of columns, which each of these starts at.
struct Search {
  int columns;
  int rank;
  Block k, ks, u, b, s, e;
  float* g;
  Counter* flips;
  Size max_flips;
  float tolerance;
};

// A thread's part of a column: positions threadIdx.x + i·blockDim.x, and zeros past the rank.
struct Column {
  float s[kToThread];
  float ks[kToThread];
  float b[kToThread];
  float diagonal[kToThread];
};

// The best flip of a thread, a warp or the block.
struct __align__(16) Offer {
  unsigned gain;      // the bits of a float that is not negative, which sort as it does
  unsigned position;  // twice that, and 1 for a negative sign
  float diagonal;
};

struct SearchShared {
  Offer offers[2][kWarp];  // alternating, so that a flip needs only one barrier
  float partials[2][kWarp];
};

__device__ int position_of(int i) { return threadIdx.x + i * blockDim.x; }

// The least-squares scale, made positive by turning every sign over.
__device__ float fit_scale(Column& column, SearchShared& shared) {
  float along = 0;
  float energy = 0;
#pragma unroll
  for (int i = 0; i < kToThread; ++i) {
    along = fmaf(column.b[i], column.s[i], along);
    energy = fmaf(column.ks[i], column.s[i], energy);
  }
  along = block_sum(along, shared.partials[0]);
  const float scale = along / fmaxf(block_sum(energy, shared.partials[1]), kFloor);
  if (!(scale < 0)) return scale;
#pragma unroll
  for (int i = 0; i < kToThread; ++i) column.s[i] = -column.s[i], column.ks[i] = -column.ks[i];
  return -scale;
}

// Whether the lane has its warp's best offer. The first position wins a tie.
__device__ bool wins(const Offer& offer) {
  const bool best = offer.gain == __reduce_max_sync(kAllLanes, offer.gain);
  return offer.position == __reduce_min_sync(kAllLanes, best ? offer.position : ~0U) && best;
}

__device__ Offer best_offer(const Column& column, float g, Offer (&offers)[kWarp]) {
  Offer own{0, 2U * position_of(0), 0};
#pragma unroll
  for (int i = 0; i < kToThread; ++i) {
    const float s = column.s[i];
    const float gain =
        4 * g * s * fmaf(g, fmaf(-column.diagonal[i], s, column.ks[i]), -column.b[i]);
    if (gain > __uint_as_float(own.gain))
      own = {__float_as_uint(gain), 2U * position_of(i) + (s < 0), column.diagonal[i]};
  }
  if (wins(own)) offers[threadIdx.x / kWarp] = own;
  __syncthreads();
  const unsigned lane = threadIdx.x % kWarp;
  const bool best = wins(lane < blockDim.x / kWarp ? offers[lane] : Offer{0, ~0U, 0});
  return offers[__ffs(__ballot_sync(kAllLanes, best)) - 1];
}

// Makes the best flip for as long as that gains, and says how often.
__device__ Size descend(const Search& p, Column& column, float g, SearchShared& shared) {
  Size flips = 0;
  for (; flips < p.max_flips; ++flips) {
    const Offer best = best_offer(column, g, shared.offers[flips % 2]);
    const float least = p.tolerance * fmaf(g * g, best.diagonal, kFloor);
    if (best.gain == 0 || !(__uint_as_float(best.gain) > least)) break;
    const int position = best.position / 2;
    const float change = best.position % 2 != 0 ? 2.0F : -2.0F;
    const float* const row = p.k.data + position * p.k.stride;
#pragma unroll
    for (int i = 0; i < kToThread; ++i) {
      const float entry = position_of(i) < p.rank ? row[position_of(i)] : 0.0F;
      column.ks[i] = fmaf(change, entry, column.ks[i]);
      if (position_of(i) == position) column.s[i] = -column.s[i];
    }
  }
  return flips;
}

__global__ void __launch_bounds__(kMostThreads) search_kernel(Search p) {
  __shared__ SearchShared shared;
  const auto load = [&](Block matrix, Size row, int i) {
    return position_of(i) < p.rank ? matrix.data[row * matrix.stride + position_of(i)] : 0.0F;
  };
  Column column;
#pragma unroll
  for (int i = 0; i < kToThread; ++i) column.diagonal[i] = load(p.k, position_of(i), i);
  Counter total = 0;
  for (int j = 0; j < p.columns; ++j) {
#pragma unroll
    for (int i = 0; i < kToThread; ++i)
      column.s[i] = load(p.s, j, i), column.ks[i] = load(p.ks, j, i), column.b[i] = load(p.b, j, i);
#pragma unroll 4
    for (int earlier = 0; earlier < j; ++earlier) {
      const float weight = p.u.data[earlier * p.u.stride + j];
#pragma unroll
      for (int i = 0; i < kToThread; ++i)
        column.b[i] = fmaf(-weight, load(p.e, earlier, i), column.b[i]);
    }

    float g = fit_scale(column, shared);
    for (int round = 0; round < kRounds; ++round) {
      const Size flips = descend(p, column, g, shared);
      if (flips == 0) break;
      total += flips;
      const float before = g;
      g = fit_scale(column, shared);
      if (fabsf(g - before) <= kSettled * before) break;
    }

    const float pivot = p.u.data[j * (p.u.stride + 1)];
#pragma unroll
    for (int i = 0; i < kToThread; ++i) {
      if (position_of(i) >= p.rank) continue;
      p.e.data[j * p.e.stride + position_of(i)] = fmaf(-g, column.ks[i], column.b[i]) / pivot;
      p.s.data[j * p.s.stride + position_of(i)] = column.s[i];
    }
    if (threadIdx.x == 0) p.g[j] = g;
  }
  if (threadIdx.x == 0 && p.flips != nullptr) *p.flips += total;
}

void search_input_signs(const kassay_search_input_signs_args& args, Call& call) {
  const Tensor k = square_input(call, "k", args.k);
  const Size rank = k.rows;
  if (rank > kMostThreads * kToThread) refuse("k has more than 4096 rows");
  const Tensor ks = call.input("ks", args.ks, {kAny, rank}, kF32);
  const Size n = ks.rows;
  const Size end = args.end == -1 ? n : setting("end", args.end, 0, n);
  const Size begin = setting("begin", args.begin, 0, end);
  const Block u = Block::of(call.input("u", args.u, {n, n}, kF32));
  const Block b = Block::of(call.output("b", args.b, {n, rank}, kF32));
  const Block s = Block::of(call.output("s", args.s, {n, rank}, kF32));
  float* const g = Block::of(call.output("g", args.g, {end - begin}, kF32)).data;
  const Block e = Block::of(call.output("e", args.e, {end - begin, rank}, kF32));
  auto* const flips =
      static_cast<Counter*>(call.output("flips", args.flips, {1}, kOptionalU32).data);
  const Size max_flips = args.max_flips == -1 ? 4 * rank : setting("max_flips", args.max_flips, 0);
  const float tolerance = real_setting("tolerance", args.tolerance, 0);
  if (!call.ready()) return;

  if (flips != nullptr) clear_counters(call, flips, 1);
  const auto threads =
      static_cast<unsigned>(std::max<Size>(ceil_div(rank, kToThread * kWarp), 1) * kWarp);
  for (Size first = begin; first < end; first += kColumns) {
    const Size past = std::min(first + kColumns, end);
    const Block errors = e.from(first - begin, 0);
    call.launch(search_kernel, {1, threads},
                {static_cast<int>(past - first), static_cast<int>(rank), Block::of(k),
                 Block::of(ks).from(first, 0), u.from(first, first), b.from(first, 0),
                 s.from(first, 0), errors, g + (first - begin), flips, max_flips, tolerance});
    run_product(call, {.m = n - past,
                       .n = rank,
                       .k = past - first,
                       .a = u.from(first, past),
                       .b = errors,
                       .c = b.from(past, 0),
                       .alpha = -1,
                       .beta = 1,
                       .trans_a = true});
  }
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(search_input_signs)
