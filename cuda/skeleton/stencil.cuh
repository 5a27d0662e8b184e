// Stencils down the rows of segmented matrices. A thread takes one pack of columns and one tile of
// rows. Tiles start afresh in each segment, so everything that a thread may read is one range of
// rows, and the rest counts as zero.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

inline constexpr int kTileRows = 8;

struct Tile {
  Size row;     // its first
  Size before;  // rows of the segment before that one
  Size left;    // rows of the segment from that one on; 0 for a tile past the last
};

class Tiling {
 public:
  Tiling(Size rows, Size seg)
      : rows_(rows),
        seg_(seg),
        count_(rows / seg * ceil_div(seg, kTileRows) + ceil_div(rows % seg, kTileRows)),
        per_segment_(ceil_div(seg, kTileRows)) {}

  __host__ __device__ Size count() const { return count_; }

  __device__ Tile operator[](Size index) const {
    if (index >= count_) return {};
    const auto [segment, tile] = per_segment_.divide(index);
    const Size row = segment * seg_ + tile * kTileRows;
    return {row, tile * kTileRows, min(rows_, (segment + 1) * seg_) - row};
  }

 private:
  Size rows_, seg_, count_;
  Divisor per_segment_;
};

// Up to `Rows` packs from `shift` rows below the tile's first: the first `wanted`, as far as they
// lie in its segment. The others hold zeros.
template <int Rows, int N, bool Aligned, class T>
__device__ auto load_window(View<T> view, const Tile& tile, Size shift, int wanted, Size col,
                            int count) {
  const int begin = pack_count<Rows>(-tile.before - shift);
  const int end = min(pack_count<Rows>(tile.left - shift), wanted);
  // Bit i says whether row i is read.
  const unsigned live = count > 0 ? ((1U << end) - 1) >> begin << begin : 0;
  const T* next = view.at(tile.row + shift, col);
  return generate<Rows>([&](int i) {
    const T* const from = anchored(next);
    next = from + view.stride;
    return Pack<std::remove_const_t<T>, N, Aligned>(from, (live >> i & 1) == 0 ? 0
                                                          : Aligned            ? N
                                                                               : count);
  });
}

}  // namespace kassay::cuda
