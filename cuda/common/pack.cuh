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

// `none` lets the caches drop a line first. It pays only in kernels that write next to nothing.
// `nearby` has L2 fetch 256 bytes at once, for a warp that reads a little of many rows.
// `often` has L2 drop the line last, for a small operand that must outlast a stream of writes.
enum class Reuse { possible, none, nearby, often };

// The positions of a pack from `begin` to before `end`. For halves they are bits, which one
// instruction turns into all the predicates; for f32, comparisons measured faster.
template <class T>
class Positions {
 public:
  __device__ explicit Positions(int end) : end_(end), bits_(below(end)) {}
  __device__ Positions(int begin, int end)
      : begin_(begin), end_(end), bits_(below(end) & ~below(begin)) {}

  __device__ bool has(int index) const {
    return sizeof(T) == 4 ? index >= begin_ && index < end_ : (bits_ & (1U << index)) != 0;
  }

 private:
  __device__ static std::uint32_t below(int count) {
    return __funnelshift_lc(~0U, 0, max(count, 0));
  }

  int begin_ = 0;
  int end_;
  std::uint32_t bits_;
};

// An element as it lies in memory.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;

// N elements as they lie in memory.
template <class T, int N>
struct alignas(N * sizeof(T)) Words {
  static constexpr int kCount = N * sizeof(T) / 4;
  using Vector = std::conditional_t<kCount == 4, uint4, uint2>;
  std::uint32_t word[kCount];

  // Through the cache intrinsics, which the compiler cannot split into narrower accesses.
  template <Reuse Expected>
  __device__ static Words load(const T* from) {
    const auto* vector = reinterpret_cast<const Vector*>(from);
    if constexpr (Expected == Reuse::nearby) {
      static_assert(kCount == 4);
      Words words;
      asm volatile("ld.global.ca.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words.word[0]), "=r"(words.word[1]), "=r"(words.word[2]),
                     "=r"(words.word[3])
                   : "l"(vector));
      return words;
    } else if constexpr (Expected == Reuse::often) {
      static_assert(kCount == 4);
      std::uint64_t policy;
      asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
      Words words;
      asm volatile("ld.global.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                   : "=r"(words.word[0]), "=r"(words.word[1]), "=r"(words.word[2]),
                     "=r"(words.word[3])
                   : "l"(vector), "l"(policy));
      return words;
    } else {
      return __builtin_bit_cast(Words, Expected == Reuse::none ? __ldcs(vector) : __ldca(vector));
    }
  }
  __device__ void store(T* to) const {
    __stwb(reinterpret_cast<Vector*>(to), __builtin_bit_cast(Vector, *this));
  }

  // At the low end of the result; any bits above it mean nothing.
  __device__ std::uint32_t element(int index) const {
    return word[index * sizeof(T) / 4] >> (index * sizeof(T) % 4 * 8);
  }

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

// A loaded pack. Loading only issues the accesses and indexing converts, so a thread can have
// several packs in flight before it waits for the first.
//
// The constructor reads the first `count` elements, and no byte beyond them; the others hold
// `fill`. A count above N means N. `splat` reads one element into every position.
template <class T, int N, bool Aligned, Reuse Expected = Reuse::possible>
class Pack {
 public:
  __device__ Pack(const T* from, int count, float fill = 0.0F) : words_(filled(fill)) {
    if (count > 0) words_ = Words<T, N>::template load<Expected>(from);
  }

  __device__ explicit Pack(const Words<T, N>& words) : words_(words) {}

  __device__ void splat(const T* from) { words_ = filled(*from); }

  __device__ float operator[](int index) const {
    const std::uint32_t word = words_.word[index * sizeof(T) / 4];
    if constexpr (std::is_same_v<T, float>) {
      return __uint_as_float(word);
    } else if constexpr (std::is_same_v<T, __half>) {
      const __half2 both = __builtin_bit_cast(__half2_raw, word);
      return index % 2 == 0 ? __low2float(both) : __high2float(both);
    } else {
      return __uint_as_float(index % 2 == 0 ? word << 16 : word & 0xffff0000U);
    }
  }

 private:
  __device__ static Words<T, N> filled(float value) {
    return Words<T, N>::round(generate<N>([=](int) { return value; }));
  }

  Words<T, N> words_;
};

// Element by element, each into the low end of a register of its own. L1 merges the accesses, so
// memory sees whole sectors, but L1 itself takes four cycles for each.
template <class T, int N, Reuse Expected>
class Pack<T, N, false, Expected> {
 public:
  __device__ Pack(const T* from, int count, float fill = 0.0F) {
    // Opaque, or the compiler narrows the registers to halves, which costs a permute to set each.
    std::uint32_t filler = bits_of(static_cast<T>(fill));
    if constexpr (sizeof(T) == 2) asm("" : "+r"(filler));
    elements_ = generate<N>([=, live = Positions<T>{count}](int i) {
      return live.has(i) ? reinterpret_cast<const BitsOf<T>*>(from)[i] : filler;
    });
  }

  __device__ void splat(const T* from) {
    elements_ = generate<N>([value = bits_of(*from)](int) { return value; });
  }

  __device__ float operator[](int index) const {
    if constexpr (std::is_same_v<T, __half>) {
      return __low2float(__builtin_bit_cast(__half2_raw, elements_[index]));
    } else {
      return __uint_as_float(elements_[index] << (32 - 8 * sizeof(T)));
    }
  }

 private:
  __device__ static std::uint32_t bits_of(T value) { return __builtin_bit_cast(BitsOf<T>, value); }

  Array<std::uint32_t, N> elements_;
};

// For a small operand that stays in L1, and is mostly aligned even where the others are not. Only
// a pack that is no whole vector goes element by element, and waiting for those costs little.
template <class T, int N>
__device__ Pack<T, N, true> cached_pack(const T* from, int count, float fill) {
  const bool whole =
      count >= N && reinterpret_cast<std::uintptr_t>(from) % sizeof(Words<T, N>) == 0;
  Pack<T, N, true> pack(from, whole ? N : 0, fill);
  if (!whole && count > 0)
    pack = Pack<T, N, true>(Words<T, N>::round(Pack<T, N, false>(from, count, fill)));
  return pack;
}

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
    if (count > 0) words.store(to);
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
    if (whole || joins)
      (whole ? words : detail::straddle(before, words, offset)).store(to - offset);
    const int begin = whole || joins ? N - offset : 0;
    const int end = is_joined ? N - offset : min(count, N);
    if (begin >= end) return;
    const Positions<T> own(begin, end);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (own.has(i))
        reinterpret_cast<BitsOf<T>*>(to)[i] = static_cast<BitsOf<T>>(words.element(i));
    }
  }
}

// How many elements of a pack of N lie within the `remaining` ones of its row.
template <int N, class Index>
__device__ int pack_count(Index remaining) {
  return static_cast<int>(max(min(remaining, Index{N}), Index{0}));
}

}  // namespace kassay::cuda
