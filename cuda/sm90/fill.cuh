// How the producer fills tiles.
#pragma once

#include "cuda/sm90/tile.cuh"

namespace kassay::cuda::sm90 {

// By one lane, through the copy engine.
class Copier {
 public:
  __device__ explicit Copier(Barrier& full) : full_(full.address()) {}

  __device__ void box(char* to, const Boxes& from, Window window, int byte) const {
    const int2 rows = window.coordinates(from);
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3, %4, %6}], [%5];" ::"r"(shared_address(to)),
        "l"(&from.map), "r"(byte), "r"(rows.x), "r"(rows.y), "r"(full_), "n"(kFar)
        : "memory");
  }

  // To both blocks of a cluster of two.
  __device__ void box_for_pair(char* to, const Boxes& from, Window window, int byte) const {
    const int2 rows = window.coordinates(from);
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3, %4, %7}], [%5], %6;" ::"r"(shared_address(to)),
        "l"(&from.map), "r"(byte), "r"(rows.x), "r"(rows.y), "r"(full_), "h"(std::uint16_t{3}),
        "n"(kFar)
        : "memory");
  }

  // For boxes as tall as the tile.
  template <int Rows, int Bytes>
  __device__ void tile(Tile<Rows, Bytes>& to, const Boxes& from, Window window,
                       int byte = 0) const {
#pragma unroll
    for (int strip = 0; strip < to.kStrips; ++strip)
      box(to.box(0, strip), from, window, byte + strip * kBoxBytes);
  }

  // Whole, aligned packs.
  __device__ void run(void* to, const void* from, int bytes) const {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(full_)
        : "memory");
  }

 private:
  std::uint32_t full_;
};

// The same bytes to the same places, by all lanes and from any address. That is slow, but layout
// then changes no bit of a result.
struct Gatherer {
  __device__ void box(char* to, const Boxes& from, Window window, int byte) const {
    const int own = 4 * lane_index();
    const auto* source =
        reinterpret_cast<const std::uint8_t*>(from.data) + window.first * from.pitch + byte + own;
#pragma unroll 1
    for (int row = 0; row < from.rows; ++row, source += from.step * from.pitch) {
      const int count = row < window.count ? from.bytes - byte - own : 0;
      std::uint32_t word = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) word |= (i < count ? source[i] : 0U) << 8 * i;
      *reinterpret_cast<std::uint32_t*>(to + swizzled(row, own)) = word;
    }
  }

  template <int Rows, int Bytes>
  __device__ void tile(Tile<Rows, Bytes>& to, const Boxes& from, Window window,
                       int byte = 0) const {
#pragma unroll 1
    for (int strip = 0; strip < to.kStrips; ++strip)
      box(to.box(0, strip), from, window, byte + strip * kBoxBytes);
  }

  __device__ void run(void* to, const void* from, int bytes) const {
    for (int pack = lane_index(); pack < bytes / kPackBytes; pack += kWarp)
      static_cast<uint4*>(to)[pack] = static_cast<const uint4*>(from)[pack];
  }
};

// One step of a ring, by the whole producer warp: load(mover) brings that many bytes. A lone warp
// takes some ten cycles for each dependent instruction, so the copies have no branch between them.
template <class Load>
__device__ __forceinline__ void fill(Barrier& full, bool all_mapped, int bytes, Load load) {
  if (all_mapped) {
    if (is_elected()) {
      full.arrive_expecting(bytes);
      load(Copier(full));
    }
    __syncwarp();
  } else {
    load(Gatherer());
    fence_for_async_reads();
    // Each lane for itself: compute-sanitizer reports a race if one lane arrives for the warp.
    full.arrive();
  }
}

// Has the copy engine fetch a map before its first use.
__device__ inline void prefetch_map(const Boxes& boxes) {
  if (boxes.is_mapped) asm volatile("prefetch.tensormap [%0];" ::"l"(&boxes.map) : "memory");
}

}  // namespace kassay::cuda::sm90
