// The pass that argmax, top_k and sample begin with: the largest entry of each segment of a row.
#pragma once

#include "cuda/common/any_layout.cuh"

namespace kassay::cuda {

// An entry with its position. As integers, larger entries are larger, and of equals the first is.
// No entry is 0.
using Ranked = unsigned long long;

// NaN is above every number, and the two zeros are equal.
__device__ inline std::uint32_t order_key(float value) {
  const std::uint32_t bits = __float_as_uint(value + 0.0F);
  return value != value ? ~0U : bits ^ (static_cast<std::int32_t>(bits) >> 31 | 0x80000000U);
}
__device__ inline Ranked ranked(float value, std::uint32_t position) {
  return Ranked{order_key(value)} << 32 | ~position;
}
__device__ inline std::uint32_t position_of(Ranked entry) {
  return ~static_cast<std::uint32_t>(entry);
}
__device__ inline float value_of(Ranked entry) {
  const auto key = static_cast<std::uint32_t>(entry >> 32);
  return __uint_as_float(key >> 31 != 0 ? key ^ 0x80000000U : ~key);
}

// Gives each group of `lanes` neighbours the largest of theirs.
__device__ inline Ranked largest_across(Ranked entry, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2)
    entry = max(entry, __shfl_xor_sync(kAllLanes, entry, distance));
  return entry;
}

struct Maxima {
  Ranked* entries = nullptr;
  int segments = 0;  // of a row
  int length = 0;    // of a segment

  __device__ Ranked at(Size row, int segment) const { return entries[row * segments + segment]; }
  // By a group of `lanes`.
  __device__ Ranked of_row(Size row, int lanes, bool exists = true) const {
    Ranked best = 0;
#pragma unroll 4
    for (int segment = threadIdx.x & (lanes - 1); exists && segment < segments; segment += lanes)
      best = max(best, at(row, segment));
    return largest_across(best, lanes);
  }
};

// Validates x, whose positions must fit an i32.
Tensor rows_to_rank(Call& call, const DLTensor* x);
// How segments of up to `bytes` cut a row. That is a power of two from 64 to 2048.
Maxima segments_of(const Tensor& x, Size bytes);
void claim_maxima(Call& call, const Tensor& x, Maxima& maxima);
void find_maxima(const Call& call, const Tensor& x, const Maxima& maxima);

// Enqueues zeros for a part of the workspace.
void clear_words(const Call& call, void* words, Size count);

}  // namespace kassay::cuda
