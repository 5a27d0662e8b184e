// Images cut into tiles. A tile is a rectangle of one image, or several whole ones.
#pragma once

#include "cuda/common/divisor32.cuh"

namespace kassay::cuda {

// A position in a stack of images.
struct Place {
  int image, row, col;
};

// The sizes of such a stack, whose positions are counted row by row.
class Box {
 public:
  Box(Size images, Size rows, Size cols)
      : images_(static_cast<int>(images)), per_image_(rows), per_row_(cols) {}

  [[nodiscard]] __host__ __device__ int images() const { return images_; }
  [[nodiscard]] __host__ __device__ int rows() const { return per_image_.value(); }
  [[nodiscard]] __host__ __device__ int cols() const { return per_row_.value(); }

  __device__ Place operator[](int index) const {
    const auto [line, col] = per_row_.divide<int>(index);
    const auto [image, row] = per_image_.divide<int>(line);
    return {image, row, col};
  }

 private:
  int images_;
  Divisor32 per_image_, per_row_;
};

struct ImageTile {
  Size first;  // of its images
  int top, left;
  int images, rows, cols;  // fewer at the edges
};

class ImageTiles {
 public:
  ImageTiles(Size images, int rows, int cols, const Box& tile)
      : tile_(tile),
        images_(images),
        rows_(rows),
        cols_(cols),
        per_row_(ceil_div(cols, tile.cols())),
        per_image_(per_row_.value() * ceil_div(rows, tile.rows())),
        count_(ceil_div(images, tile.images()) * per_row_.value() * ceil_div(rows, tile.rows())) {}

  [[nodiscard]] __host__ __device__ const Box& tile() const { return tile_; }
  [[nodiscard]] __host__ __device__ Size count() const { return count_; }

  __device__ ImageTile operator[](Size index) const {
    const auto [stack, within] = per_image_.divide(index);
    const auto [down, across] = per_row_.divide<int>(static_cast<int>(within));
    const Size first = stack * tile_.images();
    const int top = down * tile_.rows();
    const int left = across * tile_.cols();
    return {first,
            top,
            left,
            static_cast<int>(min(images_ - first, Size{tile_.images()})),
            min(rows_ - top, tile_.rows()),
            min(cols_ - left, tile_.cols())};
  }

 private:
  Box tile_;
  Size images_;
  int rows_, cols_;
  Divisor32 per_row_;
  Divisor per_image_;
  Size count_;
};

// The length of the fewest even parts of `whole` that are no longer than `most`. Both that and
// `most` are multiples of `unit`.
inline Size even_part(Size whole, Size most, Size unit = 1) {
  return ceil_div(ceil_div(whole, ceil_div(whole, most)), unit) * unit;
}

}  // namespace kassay::cuda
