// Packs: a few neighbouring elements that one thread loads and stores together.
//
// Every kernel has an aligned variant, where each pack is one whole vector access, and a general
// one for any address and width. Both give the same elements to the same thread, so they sum in
// the same order and give the same bits.
#pragma once

#include <utility>

#include "cuda/common/math.cuh"
#include "cuda/common/view.cuh"

namespace kassay::cuda {

inline constexpr int kPackBytes = 16;

template <class T>
inline constexpr int kPackSize = kPackBytes / sizeof(T);

// Stays in registers as long as every index is a constant after unrolling.
template <class Item, int N>
struct Array {
  Item items[N];
  __device__ Item& operator[](int index) { return items[index]; }
  __device__ const Item& operator[](int index) const { return items[index]; }
};

template <int N>
using Floats = Array<float, N>;

// {make(0), ..., make(N - 1)}
template <int N, class Make>
__device__ auto generate(Make make) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return Array<decltype(make(0)), N>{{make(I)...}};
  }(std::make_integer_sequence<int, N>{});
}

// N elements as they lie in memory.
template <class T, int N>
struct alignas(N * sizeof(T)) Words {
  static constexpr int kCount = N * sizeof(T) / 4;
  std::uint32_t word[kCount];

  // `values[i]` rounded to nearest.
  template <class Values>
  __device__ static Words round(const Values& values) {
    Words result;
#pragma unroll
    for (int w = 0; w < kCount; ++w) {
      if constexpr (std::is_same_v<T, float>) {
        result.word[w] = __float_as_uint(values[w]);
      } else if constexpr (std::is_same_v<T, __half>) {
        const __half2_raw pair = __floats2half2_rn(values[2 * w], values[2 * w + 1]);
        result.word[w] = __builtin_bit_cast(std::uint32_t, pair);
      } else {
        const __nv_bfloat162_raw pair = __floats2bfloat162_rn(values[2 * w], values[2 * w + 1]);
        result.word[w] = __builtin_bit_cast(std::uint32_t, pair);
      }
    }
    return result;
  }
};

// An integer of T's size, to move an element without converting it.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;

// A loaded pack. Loading only issues the accesses and indexing does the rest, so a thread can have
// several packs in flight before it waits for the first.
template <class T, int N, bool Aligned>
class Pack {
 public:
  // Reads the first `count` elements, and no byte beyond them. The others hold `fill`.
  __device__ Pack(const T* from, int count, float fill = 0.0F)
      : words_(Words<T, N>::round(generate<N>([=](int) { return fill; }))) {
    const auto address = reinterpret_cast<std::uintptr_t>(from);
    if (Aligned ? count > 0 : count >= N && address % sizeof words_ == 0) {
      words_ = *reinterpret_cast<const Words<T, N>*>(from);
    } else if constexpr (!Aligned) {
      const auto* elements = reinterpret_cast<const Bits<T>*>(from);
      if (count >= N) {
        load_unaligned(elements, address % 4 != 0);
      } else if (count > 0) {
        load_partial(elements, count);
      }
    }
  }

  // Reads one element into every position.
  __device__ void splat(const T* from) {
    const std::uint32_t bits = *reinterpret_cast<const Bits<T>*>(from);
#pragma unroll
    for (std::uint32_t& word : words_.word) word = sizeof(T) == 4 ? bits : bits * 0x10001U;
  }

  __device__ float operator[](int index) const {
    if constexpr (std::is_same_v<T, float>) {
      return __uint_as_float(words_.word[index]);
    } else if constexpr (std::is_same_v<T, __half>) {
      const __half2 both = __builtin_bit_cast(__half2_raw, pair(index / 2));
      return index % 2 == 0 ? __low2float(both) : __high2float(both);
    } else {
      return __uint_as_float(index % 2 == 0 ? pair(index / 2) << 16
                                            : pair(index / 2) & 0xffff0000U);
    }
  }

 private:
  static constexpr int kWords = Words<T, N>::kCount;

  // A half pack that starts in mid-word is read as one element, whole words, and one element.
  __device__ void load_unaligned(const Bits<T>* elements, bool mid_word) {
    if (sizeof(T) == 2 && mid_word) {
      const auto* inner = reinterpret_cast<const std::uint32_t*>(elements + 1);
      words_.word[0] = elements[0];
#pragma unroll
      for (int w = 1; w < kWords; ++w) words_.word[w] = inner[w - 1];
      last_ = elements[N - 1];
      mid_word_ = true;
    } else {
#pragma unroll
      for (int w = 0; w < kWords; ++w) {
        words_.word[w] = reinterpret_cast<const std::uint32_t*>(elements)[w];
      }
    }
  }

  __device__ void load_partial(const Bits<T>* elements, int count) {
#pragma unroll
    for (int i = 0; i < N - 1; ++i) {
      if (i >= count) break;
      if constexpr (sizeof(T) == 4) {
        words_.word[i] = elements[i];
      } else {
        std::uint32_t& word = words_.word[i / 2];
        word = __byte_perm(word, elements[i], i % 2 == 0 ? 0x3254 : 0x5410);
      }
    }
  }

  // Elements 2w and 2w + 1 of a half pack.
  __device__ std::uint32_t pair(int w) const {
    if constexpr (Aligned) return words_.word[w];
    const std::uint32_t next = w + 1 < kWords ? words_.word[(w + 1) % kWords] : last_;
    return __byte_perm(words_.word[w], next, !mid_word_ ? 0x3210 : w == 0 ? 0x5410 : 0x5432);
  }

  Words<T, N> words_;
  std::uint32_t last_ = 0;
  bool mid_word_ = false;
};

namespace detail {

// The aligned vector that holds the last `offset` elements of `before`, then the first of `after`.
template <class T, int N>
__device__ Words<T, N> straddle(const Words<T, N>& before, const Words<T, N>& after, int offset) {
  constexpr int kWords = Words<T, N>::kCount;
  const int skipped_bytes = (N - offset) * sizeof(T);
  auto both = generate<2 * kWords>(
      [&](int w) { return w < kWords ? before.word[w % kWords] : after.word[w % kWords]; });
#pragma unroll
  for (int step = kWords / 2; step > 0; step /= 2) {
    const bool skip = (skipped_bytes & (4 * step)) != 0;
#pragma unroll
    for (int w = 0; w < kWords + step; ++w) both[w] = skip ? both[w + step] : both[w];
  }
  Words<T, N> result;
#pragma unroll
  for (int w = 0; w < kWords; ++w) {
    result.word[w] =
        sizeof(T) == 4 ? both[w] : __funnelshift_r(both[w], both[w + 1], skipped_bytes % 4 * 8);
  }
  return result;
}

}  // namespace detail

// Rounds and writes the first `count` of N values. The whole warp calls it together; `follows` says
// that the lane before holds the pack before, in the same row.
//
// Narrow stores would each cost L2 a whole sector. So off alignment, a lane takes over the tail of
// the pack before it and writes one aligned vector; only the ends of a run go element by element.
template <bool Aligned, int N, class T, class Values>
__device__ void store_pack(T* to, const Values& values, int count, bool follows) {
  const auto words = Words<T, N>::round(values);
  if constexpr (Aligned) {
    if (count > 0) *reinterpret_cast<Words<T, N>*>(to) = words;
  } else {
    const int lane = (threadIdx.y * blockDim.x + threadIdx.x) % kWarp;
    const int offset = reinterpret_cast<std::uintptr_t>(to) % sizeof words / sizeof(T);
    const bool joins = follows && lane > 0 && count >= N && offset > 0;
    const bool is_joined = ((__ballot_sync(kAllLanes, joins) >> lane) & 2) != 0;
    Words<T, N> before;
#pragma unroll
    for (int w = 0; w < words.kCount; ++w)
      before.word[w] = __shfl_up_sync(kAllLanes, words.word[w], 1);
    // In place, the lane before has read what this lane is about to write over.
    __syncwarp();

    const bool whole = count >= N && offset == 0;
    if (whole || joins) {
      *reinterpret_cast<Words<T, N>*>(to - offset) =
          whole ? words : detail::straddle(before, words, offset);
    }
    const int begin = whole || joins ? N - offset : 0;
    const int end = is_joined ? N - offset : min(count, N);
    if (begin >= end) return;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const std::uint32_t bits = words.word[i * sizeof(T) / 4] >> (i * sizeof(T) % 4 * 8);
      if (i >= begin && i < end) reinterpret_cast<Bits<T>*>(to)[i] = static_cast<Bits<T>>(bits);
    }
  }
}

// How many elements of a pack of N lie within the `remaining` ones of its row.
template <int N, class Index>
__device__ int pack_count(Index remaining) {
  return static_cast<int>(max(min(remaining, Index{N}), Index{0}));
}

}  // namespace kassay::cuda
