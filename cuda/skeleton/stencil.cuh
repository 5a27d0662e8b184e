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
  Tiling(Size rows, Size seg, int height = kTileRows)
      : rows_(rows),
        seg_(seg),
        count_(rows / seg * ceil_div(seg, height) + ceil_div(rows % seg, height)),
        per_segment_(ceil_div(seg, height)),
        height_(height) {}

  __device__ Size rows() const { return rows_; }
  __host__ __device__ Size count() const { return count_; }

  __device__ Tile operator[](Size index) const {
    if (index >= count_) return {};
    const auto [segment, tile] = per_segment_.divide(index);
    const Size row = segment * seg_ + tile * height_;
    return {row, tile * height_, min(rows_, (segment + 1) * seg_) - row};
  }

 private:
  Size rows_, seg_, count_;
  Divisor per_segment_;
  int height_;
};

// The N columns of a band that a thread takes. Aligned, they are one pack. Otherwise each is an
// access of its own in any case, so they lie `Lanes` apart: neighbouring lanes then read and
// write neighbouring elements. Columns never mix, so which thread has one changes no bit.
template <class T, int N, int Lanes, bool Aligned>
struct Columns {
  static constexpr int kApart = Aligned ? 1 : Lanes;

  struct Spread {
    Array<T, N> elements;
    __device__ float operator[](int index) const { return elements[index]; }
  };

  __device__ Columns(Size band_col, Size cols)
      : first(band_col + threadIdx.x * (Aligned ? N : 1)),
        count(Aligned ? (first < cols ? N : 0) : pack_count<N>(ceil_div(cols - first, kApart))) {}

  // `from` and `to` point at the first. What is not read is zero.
  __device__ auto load(const T* from, bool reads) const {
    const int wanted = reads ? count : 0;
    if constexpr (Aligned) {
      return Pack<T, N, true>(from, wanted);
    } else {
      return Spread{generate<N>([=](int i) { return i < wanted ? from[i * kApart] : T{}; })};
    }
  }

  __device__ void store(T* to, const Floats<N>& values, bool writes) const {
    const int wanted = writes ? count : 0;
    if constexpr (Aligned) {
      store_pack<true, N>(to, values, wanted, false);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (i < wanted) to[i * kApart] = static_cast<T>(values[i]);
      }
    }
  }

  Size first;
  int count;
};

// Up to `Rows` packs from `shift` rows below the tile's first: the first `wanted`, as far as they
// lie in its segment. The others hold zeros.
template <int Rows, class T, class Own>
__device__ auto load_window(View<T> view, const Tile& tile, Size shift, int wanted,
                            const Own& columns) {
  const int begin = pack_count<Rows>(-tile.before - shift);
  const int end = min(pack_count<Rows>(tile.left - shift), wanted);
  // Bit i says whether row i is read.
  const unsigned live = columns.count > 0 ? ((1U << end) - 1) >> begin << begin : 0;
  const T* next = view.at(tile.row + shift, columns.first);
  return generate<Rows>([&](int i) {
    const T* const from = anchored(next);
    next = from + view.stride;
    return columns.load(from, (live >> i & 1) != 0);
  });
}

// Slides a window of `Rows` down the rows that next() gives in turn, and calls use(window) at each
// of `taps` places; window(r) is its row r. The rows stay in their registers, so a tap costs one
// read.
template <int Rows, class Next, class Use>
__device__ void slide(int taps, Next next, Use use) {
  auto rows = generate<Rows>([&](int r) { return r + 1 < Rows ? next() : decltype(next()){}; });
#pragma unroll 1
  for (;; taps -= Rows) {
#pragma unroll
    for (int j = 0; j < Rows; ++j) {
      if (j >= taps) return;
      rows[(j + Rows - 1) % Rows] = next();
      use([&](int r) { return rows[(j + r) % Rows]; });
    }
  }
}

}  // namespace kassay::cuda
