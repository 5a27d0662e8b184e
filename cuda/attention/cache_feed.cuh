// Brings a warp 16 keys and their values from the caches, whatever their layout and type.
#pragma once

#include "cuda/attention/cache.cuh"
#include "cuda/common/feed.cuh"

namespace kassay::cuda {

// A pack of a head from `col` on, with zeros after its end.
template <class T>
__device__ __noinline__ uint4 gather_from(const Cache cache, ByteFormat format, bool is_quantized,
                                          Size first, int col, int head_size) {
  const auto values = generate<kPackSize<T>>([&](int i) -> float {
    if (col + i >= head_size) return 0;
    const Size index = first + cache.offset_of(col + i);
    if (is_quantized) return format.decode(static_cast<const std::uint8_t*>(cache.data)[index])[0];
    return static_cast<const T*>(cache.data)[index];
  });
  return __builtin_bit_cast(uint4, Words<T, kPackSize<T>>::round(values));
}

// As start_copy(), for a pack of that many bytes. Only whole ones can bypass L1. L2 is told that
// the next line is wanted too.
template <int Bytes>
__device__ void start_copy_of(void* to, const void* from, bool real) {
  static constexpr char kLevel[] = {'c', Bytes == kPackBytes ? 'g' : 'a', '\0'};
  asm volatile("cp.async.%3.shared.global.L2::256B [%0], [%1], %4, %2;" ::"r"(shared_address(to)),
               "l"(from), "r"(real ? Bytes : 0), "C"(kLevel), "n"(Bytes)
               : "memory");
}

// The keys are the first 16 rows of a buffer, and the values the next 16. Lane i finds row i, and
// then eight lanes go along each row together, so that they ask for whole lines.
template <class T, int Width>
class CacheFeed {
 public:
  using Matrix = SharedMatrix<T, Width>;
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
                ? gather_from<T>(own, caches_.format, caches_.is_quantized, first, col, size_)
                : uint4{};
      }
    } else if (caches_.is_quantized) {
      start_copies<N>(to, first, own);
    } else {
      start_copies<kPackBytes>(to, first, own);
    }
  }

  // Once the lane's copies have come. Bytes wait where their pack goes, and every fp8 value is one
  // of T's.
  __device__ void finish(Matrix to) const {
    if (!caches_.aligned || !caches_.is_quantized) return;
#pragma unroll 8
    for (int i = 0; i < kPacks; ++i) {
      constexpr int kInRow = kPacks / kAcross;
      T* const place = own_place(to, i / kInRow * (kWarp / kAcross), i % kInRow * kAcross);
      const auto codes = *reinterpret_cast<const Words<std::uint8_t, N>*>(place);
      *reinterpret_cast<Words<T, N>*>(place) = Words<T, N>::round(
          caches_.format.decode(__builtin_bit_cast(Array<std::uint32_t, N / 4>, codes)));
    }
  }

 private:
  static constexpr int N = kPackSize<T>;
  static constexpr int kPacks = Width / N;
  static constexpr Size kMissing = INT64_MIN;
  static constexpr int kAcross = 8;

  __device__ static int own_row() { return lane_index() / kAcross; }
  __device__ static int own_pack() { return lane_index() % kAcross; }
  __device__ static T* own_place(Matrix to, int rows, int packs) {
    return to.at(own_row(), own_pack() * N) + rows * Matrix::kPitch + packs * N;
  }

  // A pack has that many bytes in the cache.
  template <int Bytes>
  __device__ void start_copies(Matrix to, Size first, const Cache& own) const {
    const Size address =
        first == kMissing ? 0 : reinterpret_cast<Size>(own.data) + first * (Bytes / N);
#pragma unroll
    for (int rows = 0; rows < kWarp; rows += kWarp / kAcross) {
      const Size start = __shfl_sync(kAllLanes, address, rows + own_row());
      const char* const from = reinterpret_cast<const char*>(start) + own_pack() * Bytes;
#pragma unroll
      for (int packs = 0; packs < kPacks; packs += kAcross)
        start_copy_of<Bytes>(own_place(to, rows, packs), from + packs * Bytes,
                             start != 0 && (own_pack() + packs) * N < size_);
    }
  }

  const Caches& caches_;
  int size_;
};

}  // namespace kassay::cuda
