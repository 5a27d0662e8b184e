// How the producer fills tiles.
#pragma once

#include "cuda/sm90/tile.cuh"

namespace kassay::cuda::sm90 {

// Whether L2 drops the lines of a copy before all others.
struct Eviction {
  std::uint64_t policy;

  __device__ explicit Eviction(bool is_first) {
    if (is_first) {
      asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    } else {
      asm("createpolicy.fractional.L2::evict_unchanged.b64 %0, 1.0;" : "=l"(policy));
    }
  }
};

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

  __device__ void box(char* to, const Boxes& from, Window window, int byte,
                      Eviction eviction) const {
    const int2 rows = window.coordinates(from);
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".L2::cache_hint [%0], [%1, {%2, %3, %4, %7}], [%5], %6;" ::"r"(shared_address(to)),
        "l"(&from.map), "r"(byte), "r"(rows.x), "r"(rows.y), "r"(full_), "l"(eviction.policy),
        "n"(kFar)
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

  template <int Rows, int Bytes>
  __device__ void tile(PlainTile<Rows, Bytes>& to, const Boxes& from, Window window,
                       int byte) const {
    box(to.rows[0], from, window, byte / 4);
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
class Gatherer {
 public:
  __device__ void box(char* to, const Boxes& from, Window window, int byte) const {
    const int own = 4 * lane_index();
    gather(from, window, byte + own, [&](int row) { return to + swizzled(row, own); });
  }
  __device__ void box(char* to, const Boxes& from, Window window, int byte, Eviction) const {
    box(to, from, window, byte);
  }

  template <int Rows, int Bytes>
  __device__ void tile(Tile<Rows, Bytes>& to, const Boxes& from, Window window,
                       int byte = 0) const {
#pragma unroll 1
    for (int strip = 0; strip < to.kStrips; ++strip)
      box(to.box(0, strip), from, window, byte + strip * kBoxBytes);
  }

  template <int Rows, int Bytes>
  __device__ void tile(PlainTile<Rows, Bytes>& to, const Boxes& from, Window window,
                       int byte) const {
#pragma unroll 1
    for (int own = 4 * lane_index(); own < Bytes; own += 4 * kWarp)
      gather(from, window, byte + own, [&](int row) { return &to.rows[row][own]; });
  }

  __device__ void run(void* to, const void* from, int bytes) const {
    for (int pack = lane_index(); pack < bytes / kPackBytes; pack += kWarp)
      static_cast<uint4*>(to)[pack] = static_cast<const uint4*>(from)[pack];
  }

 private:
  // One word of each row of a box, to place_of(row).
  template <class PlaceOf>
  __device__ static void gather(const Boxes& from, Window window, int byte, PlaceOf place_of) {
    const auto* source =
        reinterpret_cast<const std::uint8_t*>(from.data) + window.first * from.pitch + byte;
#pragma unroll 1
    for (int row = 0; row < from.rows; ++row, source += from.step * from.pitch) {
      const int count = row < window.count ? from.bytes - byte : 0;
      std::uint32_t word = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) word |= (i < count ? source[i] : 0U) << 8 * i;
      *reinterpret_cast<std::uint32_t*>(place_of(row)) = word;
    }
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
