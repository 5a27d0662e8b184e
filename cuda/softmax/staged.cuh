// Softmax of a row in shared memory. A block copies its piece there, at the same offset from a
// 16-byte boundary, so an odd width costs nothing. Only the sum depends on order: the warps take
// runs of 256 columns in turn, and lane l adds columns l, l + 32, ... wherever the row lies.
#pragma once

#include <algorithm>

#include "cuda/common/team.cuh"
#include "cuda/skeleton/row_cuts.cuh"
#include "cuda/softmax/problem.cuh"

namespace kassay::cuda {

inline constexpr int kMostStagedThreads = 512;

// For pieces of that length.
inline Launch staged_launch(Size blocks, Size length, Size element_bytes) {
  constexpr Size kWarpBytes = 4096;
  const Size bytes = length * element_bytes;
  const Size threads =
      std::clamp<Size>((bytes + kWarpBytes / 2) / kWarpBytes * kWarp, kWarp, kMostStagedThreads);
  return {blocks, static_cast<unsigned>(threads), 1, static_cast<std::size_t>(bytes + kPackBytes)};
}

namespace staged_detail {

// Deals the whole packs out to the block, and then the single columns at both ends.
template <class T, class Whole, class Single>
__device__ void deal(const Cuts<T>& cuts, Whole whole, Single single) {
#pragma unroll 2
  for (int col = cuts.first_whole(); col < cuts.end; col += blockDim.x * cuts.N) whole(col);
  if (cuts.single() < cuts.cols) single(cuts.single());
}

template <class T>
__device__ Words<T, kPackSize<T>> read_whole(const T* shared) {
  return __builtin_bit_cast(Words<T, kPackSize<T>>, *reinterpret_cast<const uint4*>(shared));
}

// Halves are compared in pairs.
template <class T, int N>
__device__ float largest_of(const Words<T, N>& pack) {
  if constexpr (sizeof(T) == 4) {
    return fold<N>(Larger{}, Pack<T, N, true>(pack));
  } else {
    using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
    const auto* const pairs = reinterpret_cast<const Pair*>(pack.word);
    const Pair both = __hmax2(__hmax2(pairs[0], pairs[1]), __hmax2(pairs[2], pairs[3]));
    return fmaxf(__low2float(both), __high2float(both));
  }
}

// The thread's share of the sum of term(logit).
template <class T, class Term>
__device__ float own_sum(const T* logits, int live, Term term) {
  constexpr int kSums = 8;
  Floats<kSums> sums{};
  int first = threadIdx.x / kWarp * kSums * kWarp + threadIdx.x % kWarp;
#pragma unroll 1
  for (; first + (kSums - 1) * kWarp < live; first += kSums * blockDim.x) {
#pragma unroll
    for (int k = 0; k < kSums; ++k) sums[k] += term(logits[first + k * kWarp]);
  }
#pragma unroll 1
  for (; first < live; first += kWarp) sums[0] += term(logits[first]);
  return fold<kSums>(Plus{}, sums);
}

}  // namespace staged_detail

// The block's piece is `cols` of the row's `width` columns, from `first` on. With the piece's
// maximum, and a thread's sums of the exponentials below it and of the logits, merge() leaves
// the row's in their place.
template <class T, class Merge>
__device__ void softmax_of_piece(const SoftmaxProblem<T>& p, Size row, int width, int first,
                                 int cols, Merge merge) {
  using namespace staged_detail;
  constexpr int N = kPackSize<T>;
  extern __shared__ uint4 memory[];
  const T* const from = p.x.at(row, first);
  const int row_live = static_cast<int>(p.live_columns(row, width));
  const int live = max(min(row_live - first, cols), 0);
  const Cuts<T> cuts(from, live);
  T* const logits = reinterpret_cast<T*>(memory) + cuts.lead;
  deal(
      cuts, [&](int col) { copy_pack(logits + col, from + col); },
      [&](int col) { logits[col] = from[col]; });
  const bool asks = p.loss && threadIdx.x == 0;
  const Size label = asks ? p.label(row, row_live) : row_live;
  await_packs();

  // Each thread reads back what it copied. The barrier then shows it to the others.
  float largest = -kInfinity;
  deal(
      cuts, [&](int col) { largest = fmaxf(largest, largest_of(read_whole(logits + col))); },
      [&](int col) { largest = fmaxf(largest, logits[col]); });
  Team team;
  __syncwarp();
  largest = team.reduce(Larger{}, Floats<1>{largest})[0];
  Floats<2> sums{own_sum(logits, live, p.terms_below(largest))};
  if (p.smoothing != 0.0F) sums[1] = own_sum(logits, live, [](float logit) { return logit; });
  merge(team, largest, sums);

  // The piece that has the target's column scores it.
  const bool counts = label < row_live;
  const int scored = (counts ? static_cast<int>(label) : 0) - first;
  if (asks && scored >= 0 && scored < cols)
    p.loss[row] = p.loss_of(counts, counts ? static_cast<float>(logits[scored]) : 0.0F, largest,
                            sums[0], sums[1]);
  if (!p.y) return;

  T* const to = p.y.at(row, first);
  const Cuts<T> output(to, cols);
  const auto scaled = [power = p.below(largest), inverse = p.inverse_of(sums[0])](float logit) {
    return power(logit) * inverse;
  };
  const auto result = [&](int col) { return col < live ? scaled(logits[col]) : 0.0F; };
  const int step = blockDim.x * N;
  int col = output.first_whole();
#pragma unroll 2
  for (const int last = output.lead == cuts.lead ? cuts.end : 0; col < last; col += step) {
    const Pack<T, N, true> pack(read_whole(logits + col));
    Words<T, N>::round(generate<N>([&](int i) { return scaled(pack[i]); })).store(to + col);
  }
#pragma unroll 1
  for (; col < output.end; col += step)
    Words<T, N>::round(generate<N>([&](int i) { return result(col + i); })).store(to + col);
  if (output.single() < cols) to[output.single()] = static_cast<T>(result(output.single()));
}

}  // namespace kassay::cuda
