// Brings a warp 16 keys and their values from the caches, whatever their layout and type.
#pragma once

#include "cuda/attention/cache.cuh"
#include "cuda/attention/swizzled_matrix.cuh"
#include "cuda/common/feed.cuh"

namespace kassay::cuda {

// A pack of a head from `col` on, with zeros after its end.
template <class Element>
__device__ __noinline__ uint4 gather_from(const Cache cache, ByteFormat format, bool is_quantized,
                                          Size first, int col, int head_size) {
  constexpr int N = kPackSize<Element>;
  using Value = std::conditional_t<sizeof(Element) == 1, Element, float>;
  const auto values = generate<N>([&](int i) -> Value {
    if (col + i >= head_size) return 0;
    const Size index = first + cache.offset_of(col + i);
    if (sizeof(Element) > 1 && is_quantized)
      return format.decode(static_cast<const std::uint8_t*>(cache.data)[index])[0];
    return static_cast<const Element*>(cache.data)[index];
  });
  if constexpr (sizeof(Element) == 1) {
    return __builtin_bit_cast(uint4, values);
  } else {
    return __builtin_bit_cast(uint4, Words<Element, N>::round(values));
  }
}

// As start_copy(), for a piece of that many bytes. Only whole packs can bypass L1.
template <int Bytes>
__device__ void start_copy_of(void* to, const void* from, bool real) {
  static constexpr char kLevel[] = {'c', Bytes == kPackBytes ? 'g' : 'a', '\0'};
  asm volatile("cp.async.%3.shared.global [%0], [%1], %4, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(real ? Bytes : 0), "C"(kLevel), "n"(Bytes)
               : "memory");
}

// Products of f32 read single elements, for which padding is simpler.
template <class Element, int Width>
using CacheTile = std::conditional_t<sizeof(Element) == 4, SharedMatrix<Element, Width>,
                                     SwizzledMatrix<Element, Width>>;

// The keys are the first 16 rows of a buffer, and the values the next 16. Lane i finds row i, and
// then up to eight lanes go along each row together, so that they ask for whole lines.
template <class Element, int Width>
class CacheFeed {
 public:
  using Matrix = CacheTile<Element, Width>;
  static constexpr int kKeys = 16;

  __device__ CacheFeed(const Caches& caches, int head_size) : caches_(caches), size_(head_size) {}

  // Of the lane's own key. A page that the caches lack gives zeros.
  __device__ void start(Matrix to, Size page, Size slot, Size head) const {
    const Cache& own = lane_index() < kKeys ? caches_.keys : caches_.values;
    const Size first = page < caches_.pages ? own.head_at(page, slot, head) : kMissing;
    if (!caches_.aligned) {
#pragma unroll 1
      for (int col = 0; col < Width; col += N) {
        *reinterpret_cast<uint4*>(to.at(lane_index(), col)) =
            first != kMissing && col < size_
                ? gather_from<Element>(own, caches_.format, caches_.is_quantized, first, col, size_)
                : uint4{};
      }
    } else if (is_widened()) {
      start_copies<N, 1>(to, first, own);
    } else if (sizeof(Element) == 1 && !caches_.codes_in_packs) {
      if constexpr (sizeof(Element) == 1) start_copies<N / 2>(to, first, own);
    } else {
      start_copies<N>(to, first, own);
    }
  }

  // The same in far fewer instructions, where all 16 keys lie in a page from that slot on.
  __device__ bool can_start_whole() const {
    return !is_widened() && size_ == Width &&
           (sizeof(Element) == 1 ? caches_.aligned && caches_.codes_in_packs : caches_.aligned);
  }
  __device__ void start_whole(Matrix to, unsigned page, unsigned slot, unsigned head) const {
    constexpr int kLanes = kAcross<N>;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const Cache& cache = side == 0 ? caches_.keys : caches_.values;
      const Element* from = static_cast<const Element*>(cache.data) + lane_index() % kLanes * N +
                            cache.head_at(page, slot + lane_index() / kLanes, head);
#pragma unroll
      for (int rows = 0; rows < kKeys;
           rows += kWarp / kLanes, from += kWarp / kLanes * cache.slot_step) {
#pragma unroll
        for (int pieces = 0; pieces < Width / N; pieces += kLanes)
          start_copy(own_place<N>(to, side * kKeys + rows, pieces), from + pieces * N);
      }
    }
  }

  // Once the lane's copies have come. Codes that are widened wait where their pack goes, and every
  // fp8 value is one of Element's.
  __device__ void finish(Matrix to) const {
    if constexpr (sizeof(Element) > 1) {
      if (!caches_.aligned || !is_widened()) return;
      constexpr int kInRow = Width / N / kAcross<N>;
#pragma unroll 8
      for (int i = 0; i < Width / N; ++i) {
        Element* const place =
            own_place<N>(to, i / kInRow * (kWarp / kAcross<N>), i % kInRow * kAcross<N>);
        const auto codes = *reinterpret_cast<const Words<std::uint8_t, N>*>(place);
        *reinterpret_cast<Words<Element, N>*>(place) = Words<Element, N>::round(
            caches_.format.decode(__builtin_bit_cast(Array<std::uint32_t, N / 4>, codes)));
      }
    }
  }

 private:
  static constexpr int N = kPackSize<Element>;
  static constexpr Size kMissing = INT64_MIN;
  // The lanes along a row, where each takes pieces of Count elements.
  template <int Count>
  static constexpr int kAcross = Width / Count < 8 ? Width / Count : 8;

  __device__ bool is_widened() const { return sizeof(Element) > 1 && caches_.is_quantized; }

  template <int Count>
  __device__ static Element* own_place(Matrix to, int rows, int pieces) {
    constexpr int kLine = kLineBytes / sizeof(Element);
    const int col = pieces * Count;
    return to.at(lane_index() / kAcross<Count> + rows % 8,
                 lane_index() % kAcross<Count> * Count + col % kLine) +
           rows / 8 * 8 * Matrix::kPitch + col / kLine * kLine;
  }

  // An element has that many Bytes in the cache.
  template <int Count, int Bytes = sizeof(Element)>
  __device__ void start_copies(Matrix to, Size first, const Cache& own) const {
    constexpr int kLanes = kAcross<Count>;
    const int own_piece = lane_index() % kLanes;
    const Size address = first == kMissing ? 0 : reinterpret_cast<Size>(own.data) + first * Bytes;
#pragma unroll
    for (int rows = 0; rows < kWarp; rows += kWarp / kLanes) {
      const Size start = __shfl_sync(kAllLanes, address, rows + lane_index() / kLanes);
      const char* const from = reinterpret_cast<const char*>(start) + own_piece * Count * Bytes;
#pragma unroll
      for (int pieces = 0; pieces < Width / Count; pieces += kLanes)
        start_copy_of<Count * Bytes>(own_place<Count>(to, rows, pieces),
                                     from + pieces * Count * Bytes,
                                     start != 0 && (own_piece + pieces) * Count < size_);
    }
  }

  const Caches& caches_;
  int size_;
};

}  // namespace kassay::cuda
