// The FFT of a length with a large prime factor, by Bluestein's identity. With the chirp
// c[m] = exp(−iπm²/n), y = c·((x·c) ∗ conj c). The convolution takes a transform of a length from
// 2n − 1 on, a product with the spectrum of conj c, and the inverse transform.
//
// A block does all three to its rows in shared memory. A row that no block can hold is taken as a
// matrix, whose columns are transformed before its rows are convolved, and inverted after.
//
// Reference: reference/audio/transforms.hpp
// Contract: contracts/ops/audio/transforms.cpp
// Check: kassay check fft

#include <bit>

#include "cuda/audio/fft_any_length.hpp"
#include "cuda/audio/fft_plan.cuh"

namespace kassay::cuda {
namespace {

constexpr int kChirpThreads = 256;

// The length is ours to choose, so few radices will do.
constexpr std::array kRadices{16, 12, 10, 8, 6, 4};
using ConvolutionPasses = TilePasses<true, 16, 12, 10, 8, 6, 4>;

enum class Work { transform, convolve, invert };

__global__ void __launch_bounds__(kMostTileThreads, 1)
    convolution_kernel(const __grid_constant__ Tile tile, Work work,
                       const __grid_constant__ TileEnd filter, int filter_rows) {
  const ConvolutionPasses passes(tile);
  const int middle_end = tile.count - (work == Work::convolve ? 1 : 0);
  if (work == Work::invert) {
    passes.copy_results<true>();
  } else {
    passes.first();
    __syncthreads();
#pragma unroll 1
    for (int index = 1; index < middle_end; ++index) {
      passes.middle(tile.passes[index]);
      __syncthreads();
    }
    if (work == Work::transform) return passes.copy_results();
    passes.turn(filter, filter_rows);
  }
  __syncthreads();
#pragma unroll 1
  for (int index = middle_end - 1; index > 0; --index) {
    passes.middle<true>(tile.passes[index]);
    __syncthreads();
  }
  passes.first<true>();
}

// `filter` is conj c, wrapped around, and divided by its length.
__global__ void chirp_kernel(int n, int length, Divisor period, Planes<float> chirp,
                             Planes<float> filter) {
  const int m = blockIdx.x * kChirpThreads + threadIdx.x;
  if (m >= length) return;
  const int gap = min(m, length - m);
  const int phase = static_cast<int>(period.divide(Size{gap} * gap).remainder);
  Complex c;
  // Both whole numbers are exact in f32.
  sincospif(static_cast<float>(phase > n ? 2 * n - phase : -phase) / n, &c.im, &c.re);
  filter.re[m] = gap < n ? c.re / length : 0;
  filter.im[m] = gap < n ? -c.im / length : 0;
  if (m >= n) return;
  chirp.re[m] = c.re;
  chirp.im[m] = c.im;
}

// The least from 2n − 1 on that is 8, 9, 10 or 12 times a power of two.
int convolution_length(int n) {
  for (int power = 1;; power *= 2) {
    for (const int factor : {8, 9, 10, 12}) {
      if (factor * power >= 2 * n - 1) return factor * power;
    }
  }
}

// Of the matrix that a row is taken as: a power of two that leaves rows of a few thousand points.
int height_for(int length) {
  constexpr int kLeast = 128;
  constexpr int kLongestRow = 6144;
  if (fits_a_block(length)) return 1;
  return std::max<int>(kLeast, std::bit_ceil<unsigned>(ceil_div(length, kLongestRow)));
}

}  // namespace

void fft_by_convolution(Call& call, const FftOperands& operands) {
  const Size rows = operands.x_re.rows;
  const int n = static_cast<int>(operands.x_re.cols);
  const int length = convolution_length(n);
  const int height = height_for(length);
  const int width = length / height;
  const Planes<float> chirp = scratch_planes(call, 1, n);
  const TileEnd filter{.planes = scratch_planes(call, 1, length), .length = length};
  const TileEnd matrix{.planes = scratch_planes(call, height > 1 ? rows : 0, length),
                       .length = length};
  if (!call.ready() || rows == 0) return;

  const auto chirped = [&](const Tensor& re, const Tensor& im) {
    return TileEnd{
        .planes = {re, im}, .weights_re = chirp.re.data, .weights_im = chirp.im.data, .length = n};
  };
  const auto in_rows = [&](TileEnd end) {
    end.planes.re.stride = end.planes.im.stride = end.length = width;
    return end;
  };
  const auto launch = [&](Work work, const PlannedTile& plan) {
    allow_shared(convolution_kernel, plan.shape.shared_bytes);
    call.launch(convolution_kernel, plan.shape, plan.tile, work, in_rows(filter), height);
  };
  const auto on_rows = [&](Work work, Size count, const TileEnd& source, const TileEnd& target) {
    launch(work, plan_rows(kRadices, count, width, source, target, false));
  };
  const auto on_columns = [&](Work work, Size count, const TileEnd& source, const TileEnd& target) {
    launch(work, plan_columns(kRadices, count, height, width, source, target));
  };

  call.launch(chirp_kernel, {ceil_div(length, kChirpThreads), kChirpThreads}, n, length,
              Divisor(2 * n), chirp, filter.planes);
  if (height > 1) on_columns(Work::transform, 1, filter, filter);
  on_rows(Work::transform, height, in_rows(filter), in_rows(filter));
  const TileEnd x = chirped(operands.x_re, operands.x_im);
  const TileEnd y = chirped(operands.y_re, operands.y_im);
  if (height == 1) return on_rows(Work::convolve, rows, x, y);
  on_columns(Work::transform, rows, x, matrix);
  on_rows(Work::convolve, rows * height, in_rows(matrix), in_rows(matrix));
  on_columns(Work::invert, rows, matrix, y);
}

}  // namespace kassay::cuda
