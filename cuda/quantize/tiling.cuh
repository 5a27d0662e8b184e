// How teams share a matrix in which each tile has one scale. A team takes a tile in rounds, and in
// each a thread holds four units of a few elements. They are evenly spaced: along the row if the
// tile is one, and otherwise down the tile. So a thread finds its place and its scale only once.
#pragma once

#include <algorithm>

#include "cuda/common/divisor32.cuh"
#include "cuda/common/quantized.cuh"

namespace kassay::cuda {

inline constexpr int kHeld = 4;
inline constexpr Size kMostThreads = 1024;

struct Tile {
  Size down, across;  // among the tiles
  Size row, col, rows, cols;
};

// A thread's share of one round.
struct Units {
  Size row, col;
  int rows, cols;    // that the tile has from there on
  int down, across;  // to the next unit

  __device__ int count(int k) const { return k * down < rows ? cols - k * across : 0; }
  template <class T>
  __device__ T* in(View<T> matrix, int k) const {
    return anchored(matrix.at(row, col)) + k * (down * matrix.stride + across);
  }
};

class Tiling {
 public:
  // A row with no columns has one tile, if `whole_rows`.
  Tiling(Size rows, Size cols, Size tile_rows, Size tile_cols, int unit, bool whole_rows = false)
      : rows_(rows),
        cols_(cols),
        tile_rows_(std::clamp<Size>(rows, 1, tile_rows)),
        tile_cols_(std::clamp<Size>(cols, 1, tile_cols)),
        unit_(unit) {
    const Size tiles_across = whole_rows ? 1 : ceil_div(cols, tile_cols_);
    by_tiles_across_ = Divisor(tiles_across);
    tiles = ceil_div(rows, tile_rows_) * tiles_across;
    const Size units = ceil_div(tile_cols_, unit);
    if (tile_rows_ == 1) {
      const Size wanted = std::min(ceil_div(units, kHeld), kMostThreads);
      threads_ = wanted <= kWarp ? lanes_for(wanted) : ceil_div(wanted, kWarp) * kWarp;
      across_ = threads_ * unit;
      round_cols_ = kHeld * across_;
    } else {
      const unsigned lanes = lanes_for(units, kMostThreads);
      lane_bits_ = std::countr_zero(lanes);
      down_ = lanes_for(ceil_div(tile_rows_, kHeld), kMostThreads / lanes);
      threads_ = lanes * down_;
      round_cols_ = lanes * unit;
    }
    rounds_across_ = ceil_div(tile_cols_, round_cols_);
    rounds = rounds_across_ * ceil_div(tile_rows_, kHeld * std::max(down_, 1));
  }

  [[nodiscard]] Launch launch() const {
    constexpr unsigned kLeastThreads = 128;
    const unsigned teams = std::max(kLeastThreads / threads_, 1U);
    return {ceil_div(tiles, teams), threads_, teams};
  }

  __device__ static Size own_index() { return Size{blockIdx.x} * blockDim.y + threadIdx.y; }
  // Past the last tile, it has no rows.
  __device__ Tile tile(Size index) const {
    const auto [down, across] = by_tiles_across_.divide(index);
    const Size row = down * tile_rows_;
    const Size col = across * tile_cols_;
    return {down, across, row, col, min(tile_rows_, rows_ - row), min(tile_cols_, cols_ - col)};
  }

  __device__ Units units(const Tile& tile, unsigned round) const {
    constexpr int kEnough = 1 << 30;
    Size row = threadIdx.x >> lane_bits_;
    Size col = (threadIdx.x & ((1U << lane_bits_) - 1)) * unit_;
    if (round > 0) {
      row += Size{round / rounds_across_} * kHeld * down_;
      col += Size{round % rounds_across_} * round_cols_;
    }
    return {tile.row + row,
            tile.col + col,
            pack_count<kEnough>(tile.rows - row),
            pack_count<kEnough>(tile.cols - col),
            down_,
            across_};
  }

  // Whether there are tiles, of one round each, and 32 bits hold any index.
  [[nodiscard]] bool is_small() const {
    return tiles > 0 && cols_ > 0 && rounds == 1 && std::max({rows_, cols_, tiles}) <= 1 << 30;
  }

  Size tiles;
  unsigned rounds;

 private:
  friend class SmallTiling;

  Size rows_, cols_, tile_rows_, tile_cols_;
  Divisor by_tiles_across_{1};
  unsigned threads_, rounds_across_;
  int unit_, round_cols_;
  int lane_bits_ = 31;  // of a thread's index, that count along a row
  int down_ = 0;
  int across_ = 0;
};

// The same places for a tiling that is_small(), in 32 bits.
class SmallTiling {
 public:
  explicit SmallTiling(const Tiling& g)
      : rows_(g.rows_),
        cols_(g.cols_),
        tile_rows_(g.tile_rows_),
        tile_cols_(g.tile_cols_),
        tiles_(g.tiles),
        by_tiles_across_(ceil_div(g.cols_, g.tile_cols_)),
        unit_(g.unit_),
        lane_bits_(g.lane_bits_),
        down_(g.down_),
        across_(g.across_) {}

  struct Share {
    bool exists;
    unsigned down, across;  // among the tiles
    Units units;
  };

  __device__ Share share_of(unsigned index) const {
    const auto [down, across] = by_tiles_across_.divide(index);
    const bool exists = index < tiles_;
    const unsigned first_row = exists ? down * tile_rows_ : rows_;
    const unsigned first_col = across * tile_cols_;
    const unsigned row = first_row + (threadIdx.x >> lane_bits_);
    const unsigned col = first_col + (threadIdx.x & ((1U << lane_bits_) - 1)) * unit_;
    return {exists,
            down,
            across,
            {row, col, static_cast<int>(min(first_row + tile_rows_, rows_) - row),
             static_cast<int>(min(first_col + tile_cols_, cols_) - col), down_, across_}};
  }

 private:
  unsigned rows_, cols_, tile_rows_, tile_cols_, tiles_;
  Divisor32 by_tiles_across_;
  int unit_, lane_bits_, down_, across_;
};

// Under one scale, matrices with no gaps are one row.
inline void join_rows(Tensor& a, Tensor& b) {
  if (a.stride != a.cols || b.stride != b.cols || a.rows == 0) return;
  a.cols = b.cols = a.stride = b.stride = a.rows * a.cols;
  a.rows = b.rows = 1;
}

// Where the scales are known, any piece of a row that has only one will do as a tile.
inline Tiling pieces_of(Size rows, Size cols, const Scales& scales, int unit) {
  constexpr Size kThreads = 128;
  return {rows, cols, 1, scales.is_grouped ? scales.tile_cols : kThreads * kHeld * unit, unit};
}

}  // namespace kassay::cuda
