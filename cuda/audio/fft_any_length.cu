// The FFT of any length whose prime factors are at most 13, in the tiles of fft_tile.cuh. A row
// that no block can hold is taken as a matrix: one launch transforms its columns, and another its
// rows.
//
// Reference: reference/audio/transforms.hpp
// Contract: contracts/ops/audio/transforms.cpp
// Check: kassay check fft

#include "cuda/audio/fft_any_length.hpp"

#include <cmath>

#include "cuda/audio/fft_plan.cuh"

namespace kassay::cuda {
namespace {

// A thread's share of a staged tile: one column, in every `tile.staged`-th row.
class StagedColumn {
 public:
  __device__ StagedColumn(const Tile& tile, const TileOrigin& origin, bool results)
      : planes_((results ? tile.target : tile.source).planes), apart_(tile.staged) {
    const auto [row, col] = tile.points.divide<int>(threadIdx.x);
    const auto [digit, k] = tile.passes[0].span.divide<int>(col);
    const int place = results ? tile.place_of(col, tile.count) : digit * tile.passes[0].pitch + k;
    re_ = anchored(planes_.re.at(origin.row + row, col));
    im_ = anchored(planes_.im.at(origin.row + row, col));
    held_ = shared_points() + row * tile.transform_pitch + place;
    pitch_ = apart_ * tile.transform_pitch;
    left_ = row < apart_ ? origin.live - row : 0;
  }

  __device__ void copy_in() {
    if (is_whole()) {
      const auto x = generate<kStagedRows>([&](int) { return read(); });
#pragma unroll
      for (int j = 0; j < kStagedRows; ++j) held_[j * pitch_] = x[j];
      return;
    }
#pragma unroll 4
    for (int j = 0; j * apart_ < left_; ++j) held_[j * pitch_] = read();
  }

  __device__ void copy_out() {
    if (is_whole()) {
#pragma unroll
      for (int j = 0; j < kStagedRows; ++j) write(held_[j * pitch_]);
      return;
    }
#pragma unroll 1
    for (int j = 0; j * apart_ < left_; ++j) write(held_[j * pitch_]);
  }

 private:
  __device__ bool is_whole() const { return (kStagedRows - 1) * apart_ < left_; }

  __device__ void advance() {
    re_ = anchored(re_ + apart_ * planes_.re.stride);
    im_ = anchored(im_ + apart_ * planes_.im.stride);
  }
  __device__ Complex read() {
    const Complex z{*re_, *im_};
    advance();
    return z;
  }
  __device__ void write(Complex z) {
    *re_ = z.re;
    *im_ = z.im;
    advance();
  }

  const Planes<float>& planes_;
  int apart_, left_;  // rows
  float* re_;
  float* im_;
  Complex* held_;
  int pitch_;
};

template <int... Radix>
__global__ void __launch_bounds__(kMostTileThreads, 1)
    tile_kernel(const __grid_constant__ Tile tile) {
  const TilePasses<false, Radix...> passes(tile);
  const bool staged = tile.staged > 0;
  if (staged) {
    StagedColumn(tile, passes.origin(), false).copy_in();
  } else {
    passes.first();
  }
  passes.prefetch_later_tile();
  __syncthreads();
  const bool copies_results = staged || tile.columns > 1;
#pragma unroll 1
  for (int index = staged ? 0 : 1; index < tile.count - (copies_results ? 0 : 1); ++index) {
    passes.middle(tile.passes[index]);
    __syncthreads();
  }
  if (staged) return StagedColumn(tile, passes.origin(), true).copy_out();
  if (copies_results) return passes.copy_results();
  passes.last();
}

template <int... Radix>
struct TileKernel {
  static constexpr std::array kRadices{Radix...};

  static void launch(const Call& call, const PlannedTile& plan) {
    allow_shared(tile_kernel<Radix...>, plan.shape.shared_bytes);
    call.launch(tile_kernel<Radix...>, plan.shape, plan.tile);
  }
};

using Kernel = TileKernel<27, 25, 24, 20, 18, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2>;
static_assert(Kernel::kRadices[0] == kHighestRadix);

bool has_radices(Size n) {
  for (const int radix : Kernel::kRadices) {
    while (n % radix == 0) n /= radix;
  }
  return n == 1;
}

}  // namespace

void fft_of_any_length(Call& call, const FftOperands& operands) {
  const Size rows = operands.x_re.rows;
  const int n = static_cast<int>(operands.x_re.cols);
  if (!has_radices(n)) return fft_by_convolution(call, operands);
  const TileEnd x{{operands.x_re, operands.x_im}};
  const TileEnd y{{operands.y_re, operands.y_im}};
  const bool fits = fits_a_block(n);
  const TileEnd matrix{scratch_planes(call, fits ? 0 : rows, n)};
  if (!call.ready() || rows == 0) return;
  if (fits) return Kernel::launch(call, plan_rows(Kernel::kRadices, rows, n, x, y, true));
  // Columns of up to 400 points mostly take two passes, and rows of up to 1024 leave a tile wide.
  int height = std::min(static_cast<int>(std::sqrt(n)), std::max(400, n / 1024));
  while (n % height != 0) --height;
  const int width = n / height;
  Kernel::launch(call, plan_columns(Kernel::kRadices, rows, height, width, x, matrix));
  Kernel::launch(call, plan_parts(Kernel::kRadices, rows, height, width, false,
                                  stepping(matrix, width, 1), stepping(y, 1, height)));
}

}  // namespace kassay::cuda
