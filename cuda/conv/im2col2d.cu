// Unfold and fold on the window skeleton. The window with kernels of its own is 3 × 3 with stride 1
// and padding 1 on rows of whole packs, where each tap's plane is the image moved by at most one
// element. patches.cu has windows that lie side by side.
//
// Reference: reference/conv/windows.hpp
// Contract: contracts/ops/conv/windows.cpp
// Check: kassay check col2im2d im2col2d

#include "cuda/conv/patches.cuh"
#include "cuda/conv/shapes.hpp"
#include "cuda/skeleton/plane_groups.cuh"
#include "cuda/skeleton/strided.cuh"
#include "cuda/skeleton/window.cuh"
#include "kassay/kernels/conv.h"

namespace kassay::cuda {
namespace {

constexpr int kSide = 3;
constexpr int kTapsInFlight = 3;

// The unfolded tensor has a row for each tap of each plane, and a column for each window.
__device__ int window_number(const Windows& w, int row, int col) {
  return row * w.across.out + col;
}

// A thread writes to a row for each tap of each plane, and memory is faster with fewer such
// streams.
template <class Bits>
constexpr int kUnfoldedPlanes = 8 / sizeof(Bits);

template <class Bits>
__global__ void __launch_bounds__(kWindowThreads)
    unfold_kernel(Spots<kUnfoldedPlanes<Bits>> spots, Windows w, Planes<const Bits> x,
                  Planes<Bits> y) {
  const Spot spot = spots.own();
  if (spot.planes == 0) return;
  const int window = window_number(w, spot.row, spot.col);
  Size tap = 0;
#pragma unroll 1
  for (int i = 0; i < w.down.kernel; ++i) {
    const int row = w.down.first(spot.row) + i * w.down.dilation;
#pragma unroll 1
    for (int j = 0; j < w.across.kernel; j += kTapsInFlight) {
      const auto taps = generate<kTapsInFlight>([&](int k) {
        const int col =
            w.across.first(spot.col) + min(j + k, w.across.kernel - 1) * w.across.dilation;
        const bool inside = row >= 0 && row < w.down.size && col >= 0 && col < w.across.size;
        return x.template load<kUnfoldedPlanes<Bits>>({spot.plane, inside ? spot.planes : 0}, row,
                                                      col);
      });
#pragma unroll
      for (int k = 0; k < kTapsInFlight; ++k) {
        if (j + k < w.across.kernel) y.store(spot, tap++, window, taps[k]);
      }
    }
  }
}

// Where a tap's row is short, or no whole sectors, a spot is one window of one tap, so that a warp
// writes one run.
template <class Bits>
__global__ void __launch_bounds__(kWindowThreads)
    unfold_taps_kernel(Spots<kPlanes> spots, Windows w, Divisor32 per_tap_row,
                       Divisor32 per_window_row, Planes<const Bits> x, Planes<Bits> y) {
  const Spot spot = spots.own();
  const auto [i, j] = per_tap_row.divide<int>(spot.row);
  const auto [down, across] = per_window_row.divide<int>(spot.col);
  const unsigned row = w.down.first(down) + i * w.down.dilation;
  const unsigned col = w.across.first(across) + j * w.across.dilation;
  const bool inside = row < w.down.size && col < w.across.size;
  y.store(spot, spot.row, spot.col, x.load({spot.plane, inside ? spot.planes : 0}, row, col));
}

// Where a tap's row is whole sectors and the stride is short, a spot is one window of a row of
// taps.
template <class Bits>
__global__ void __launch_bounds__(kWindowThreads, 5)
    unfold_rows_kernel(Spots<1> spots, Windows w, Divisor32 per_window_row, PlaneGroups<Bits> x,
                       PlaneGroups<Bits> y) {
  constexpr int kInFlight = 2;
  const Spot spot = spots.own();
  if (spot.planes == 0) return;
  const auto [down, across] = per_window_row.divide<int>(spot.col);
  const unsigned row = w.down.first(down) + spot.row * w.down.dilation;
  unsigned col = w.across.first(across);
  const unsigned cols = row < w.down.size ? w.across.size : 0;
  Bits* const line = x.at(spot.plane, row, 0);
  Bits* to = y.at(spot.plane, Size{spot.row} * w.across.kernel, spot.col);
#pragma unroll 1
  for (int left = w.across.kernel; left > 0; left -= kInFlight) {
    const auto taps = generate<kInFlight>([&](int k) {
      const unsigned own = col;
      col += w.across.dilation;
      return own < cols && k < left ? x.load(line + own) : decltype(x.load(line)){};
    });
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      if (k < left) y.store(spot.plane, to, [&](int member) { return taps[k][member]; });
      to = anchored(to + y.stride());
    }
  }
}

template <class Bits>
__global__ void __launch_bounds__(kWindowThreads)
    unfold_3x3_kernel(Spots<1> spots, Windows w, Planes<const Bits> x, Planes<Bits> y) {
  constexpr int N = kPackSize<Bits>;
  const Spot spot = spots.own();
  if (spot.planes == 0) return;
  const int col = spot.col * N;
  const auto strips = generate<kSide>([&](int i) {
    const int row = spot.row + i - 1;
    return Strip<Bits, N>(x.at(spot.plane, row, col), row >= 0 && row < w.down.size,
                          {N, col > 0, col + N < w.across.size});
  });
  Bits* const to = y.at(spot.plane, 0, window_number(w, spot.row, col));
#pragma unroll
  for (int tap = 0; tap < kSide * kSide; ++tap) {
    assemble<Bits, N>([&](int c) {
      return strips[tap / kSide][c + tap % kSide - 1];
    }).store(to + tap * y.stride);
  }
}

template <class T>
struct GiveTap {
  Planes<const T> x;

  __device__ void operator()(Floats<kPlanes>& sums, const Windows& w, const Spot& spot,
                             const Tap& tap) const {
    const auto terms =
        x.load(spot, Size{tap.i} * w.across.kernel + tap.j, window_number(w, tap.row, tap.col));
#pragma unroll
    for (int k = 0; k < kPlanes; ++k) sums[k] += static_cast<float>(terms[k]);
  }
};

// For windows that overlap and have no dilation. Then an element's taps lie evenly apart.
template <class T>
__global__ void __launch_bounds__(kWindowThreads, 3)
    fold_overlaps_kernel(Spots<1> spots, Windows w, PlaneGroups<T> x, PlaneGroups<T> y,
                         bool accumulate) {
  constexpr int N = kPackSize<T>;
  constexpr int kInFlight = 4;
  const Spot spot = spots.own();
  if (spot.planes == 0) return;
  const Span rows = w.down.windows_over(spot.row);
  const Span cols = w.across.windows_over(spot.col);
  const int i = spot.row - w.down.first(rows.begin);
  const int j = spot.col - w.across.first(cols.begin);
  auto* line =
      x.at(spot.plane, Size{i} * w.across.kernel + j, Size{rows.begin} * w.across.out + cols.begin);
  const Size step = 1 - w.across.stride * x.stride();
  const Size row_step = w.across.out - Size{w.down.stride} * w.across.kernel * x.stride();
  Floats<N> sums{};
#pragma unroll 1
  for (int row = rows.begin; row < rows.end; ++row, line += row_step) {
    auto* from = line;
#pragma unroll 1
    for (int left = cols.end - cols.begin; left > 0; left -= kInFlight) {
      const auto terms = generate<kInFlight>([&](int k) {
        auto* const own = anchored(from);
        from = own + step;
        return k < left ? x.load(own) : decltype(x.load(own)){};
      });
#pragma unroll
      for (int k = 0; k < kInFlight; ++k)
        sums =
            generate<N>([&](int member) { return sums[member] + value_of<T>(terms[k][member]); });
    }
  }
  y.store_values(spot.plane, y.at(spot.plane, spot.row, spot.col), sums, accumulate);
}

template <class T>
__global__ void __launch_bounds__(kWindowThreads)
    fold_3x3_kernel(Spots<1> spots, Windows w, Planes<const T> x, Planes<T> y, bool accumulate) {
  constexpr int N = kPackSize<T>;
  constexpr int kTaps = kSide * kSide;
  const Spot spot = spots.own();
  if (spot.planes == 0) return;
  const int col = spot.col * N;
  // The window k of those over an element lies k / 3 - 1 rows and k % 3 - 1 columns from it, and
  // has it as tap 8 - k.
  const auto strips = generate<kTaps>([&](int k) {
    const int row = spot.row + k / kSide - 1;
    return Strip<BitsOf<T>, N>(
        x.at(spot.plane, kTaps - 1 - k, Size{row} * w.across.out + col),
        row >= 0 && row < w.down.out,
        {N, k % kSide == 0 && col > 0, k % kSide == 2 && col + N < w.across.out});
  });
  T* const to = y.at(spot.plane, spot.row, col);
  const Pack<T, N, true> old(to, accumulate ? N : 0);
  Floats<N> sums{};
#pragma unroll
  for (int k = 0; k < kTaps; ++k) {
#pragma unroll
    for (int c = 0; c < N; ++c) sums[c] += value_of<T>(strips[k][c + k % kSide - 1]);
  }
  Words<T, N>::round(generate<N>([&](int c) { return sums[c] + old[c]; })).store(to);
}

struct Unfolding {
  template <class Args>
  Unfolding(const Args& args, const Tensor& images)
      : windows(images, {args.kernel_h, args.stride_h, args.padding_h, args.dilation_h},
                {args.kernel_w, args.stride_w, args.padding_w, args.dilation_w}),
        taps(windows.taps()),
        cols(Size{windows.down.out} * windows.across.out) {
    if (__builtin_mul_overflow(images.shape[1], taps, &rows))
      refuse("%s has too many channels for kernel_h and kernel_w", images.name);
  }

  [[nodiscard]] bool is_3x3(const Tensor& x, const Tensor& y) const {
    return windows.are_squares(kSide, 1, 1) && in_whole_packs({x, y}, kPackBytes);
  }

  // With a long stride, the lanes of one tap would each read a sector.
  [[nodiscard]] bool suits_taps(Size element_bytes) const {
    constexpr Size kFewWindows = 16;
    if (cols == 0 || taps > INT32_MAX / cols) return false;
    return cols < kFewWindows ||
           (windows.across.stride <= 2 && (taps == 1 || !has_whole_sectors(element_bytes)));
  }

  // In f32, small windows measured faster whole.
  [[nodiscard]] bool suits_rows(Size element_bytes) const {
    constexpr int kWidestWhole = 4;
    return cols > 0 && windows.down.kernel <= INT32_MAX / cols &&
           has_whole_sectors(element_bytes) &&
           windows.across.stride * element_bytes <= kPackBytes &&
           (element_bytes == 2 || windows.across.kernel > kWidestWhole);
  }

  // Lanes that read whole sectors apart would meet in the banks of L1.
  [[nodiscard]] bool suits_patches(Size element_bytes) const {
    constexpr int kLeastStride = 8;
    return are_patches(windows) && windows.across.stride >= kLeastStride &&
           (windows.across.stride * element_bytes % kSectorBytes == 0 ||
            !has_whole_sectors(element_bytes));
  }

  [[nodiscard]] bool has_whole_sectors(Size element_bytes) const {
    return cols * element_bytes % kSectorBytes == 0;
  }

  Windows windows;
  Size taps;
  Size rows = 0, cols;  // of an unfolded image
};

void im2col2d(const kassay_im2col2d_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny, kAny, kAny});
  const Unfolding u(args, x);
  const Tensor y = call.output("y", args.y, {x.shape[0], u.rows, u.cols});
  if (!call.ready()) return;
  const Windows& w = u.windows;
  with_bits(x, [&]<class Bits>() {
    if (u.is_3x3(x, y)) {
      launch_spots(call, unfold_3x3_kernel<Bits>,
                   {w.planes, w.down.out, w.across.out / kPackSize<Bits>}, w, {x, w.down.size},
                   {y, u.taps});
    } else if (u.suits_taps(x.element_bytes)) {
      launch_spots(call, unfold_taps_kernel<Bits>, {w.planes, u.taps, u.cols}, w,
                   Divisor32(w.across.kernel), Divisor32(w.across.out), {x, w.down.size},
                   {y, u.taps});
    } else if (u.suits_rows(x.element_bytes)) {
      launch_spots(call, unfold_rows_kernel<Bits>,
                   {groups_of(w.planes, kPackSize<Bits>), w.down.kernel, u.cols}, w,
                   Divisor32(w.across.out), {x, w.planes, w.down.size}, {y, w.planes, u.taps});
    } else if (u.suits_patches(x.element_bytes)) {
      unfold_patches(call, w, x, y);
    } else {
      launch_spots(call, unfold_kernel<Bits>, {w.planes, w.down.out, w.across.out}, w,
                   {x, w.down.size}, {y, u.taps});
    }
  });
}

void col2im2d(const kassay_col2im2d_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny, kAny});
  const Tensor y = call.output("y", args.y, {x.shape[0], kAny, kAny, kAny});
  const Unfolding u(args, y);
  require_shape(x, {y.shape[0], u.rows, u.cols}, y);
  if (!call.ready()) return;
  const Windows& w = u.windows;
  const bool accumulate = args.accumulate != 0;
  with_storage(call, [&]<class T>() {
    if (u.is_3x3(x, y)) {
      launch_spots(call, fold_3x3_kernel<T>, {w.planes, w.down.size, w.across.size / kPackSize<T>},
                   w, {x, u.taps}, {y, w.down.size}, accumulate);
    } else if (w.across.kernel > w.across.stride && !w.are_dilated()) {
      launch_spots(call, fold_overlaps_kernel<T>,
                   {groups_of(w.planes, kPackSize<T>), w.down.size, w.across.size}, w,
                   {x, w.planes, u.taps}, {y, w.planes, w.down.size}, accumulate);
    } else if (sizeof(T) == 2 && are_patches(w)) {
      fold_patches_of_halves(call, w, x, y, accumulate);
    } else {
      run_fold<T>(call, w, GiveTap<T>{{x, u.taps}}, y, accumulate);
    }
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(im2col2d)
KASSAY_EXPORT(col2im2d)
