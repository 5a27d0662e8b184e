// The pass that top_k and sample begin with: the largest entry of each segment of a row.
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

// As load_packs(), but off alignment too all loads are in flight together. Vocabularies are often
// odd, and then few rows are aligned.
template <int Count, Reuse Expected, class T>
__device__ auto load_at_once(const T* from, int step, int count, float fill) {
  constexpr int N = kPackSize<T>;
  if (reinterpret_cast<std::uintptr_t>(from) % kPackBytes == 0)
    return load_packs<Count, Expected>(from, step, count, fill);
  return generate<Count>([&](int k) {
    return Pack<T, N, true>(
        Words<T, N>::round(Pack<T, N, false>(from + k * step, count - k * step, fill)));
  });
}

// Of packs that lie `step` apart from position `first` on. It finds the maximum first, and only
// then where that lies, which takes fewer instructions than carrying positions along.
template <class T, int N, int Count>
__device__ Ranked largest_in(const Array<Pack<T, N, true>, Count>& packs, int first, int step) {
  const auto tops = generate<Count>([&](int k) {
    float top = packs[k][0];
#pragma unroll
    for (int i = 1; i < N; ++i) asm("max.NaN.f32 %0, %0, %1;" : "+f"(top) : "f"(packs[k][i]));
    return top;
  });
  float top = tops[0];
  int position = first;
  auto best = packs[0];
#pragma unroll
  for (int k = 1; k < Count; ++k) {
    if (top != top || tops[k] <= top) continue;
    top = tops[k];
    position = first + k * step;
    best = packs[k];
  }
  int within = 0;
#pragma unroll
  for (int i = N - 1; i >= 0; --i) within = best[i] == top || best[i] != best[i] ? i : within;
  return ranked(top, position + within);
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
// It also clears `words` of the workspace, which spares a launch.
void find_maxima(const Call& call, const Tensor& x, const Maxima& maxima, Reuse reuse,
                 void* to_clear = nullptr, Size words = 0);

}  // namespace kassay::cuda
