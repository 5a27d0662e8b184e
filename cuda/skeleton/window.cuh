// Windows over NCHW images; a plane is one channel of one image. Each op has two kinds of kernel.
//
// The general kind takes any window and layout. A thread has one position in each of several
// planes, so that all its bounds and offsets serve as many elements, and a warp's accesses are
// neighbours.
//
// The commonest windows have kernels of their own, where a thread holds strips of a few rows in
// registers. Both kinds take a window's elements row by row, and the windows over an element row by
// row, so they give the same bits. Pooling also has kernels for large and for overlapping windows,
// with orders of their own, so the sizes and the type alone must choose those.
#pragma once

#include <algorithm>
#include <string>

#include "cuda/common/divisor32.cuh"
#include "cuda/skeleton/bits.cuh"

namespace kassay::cuda {

inline constexpr int kWindowThreads = 256;
inline constexpr int kPlanes = 8;

struct Span {
  int begin, end;
};

// The settings of one axis, as a caller gave them.
struct SlideArgs {
  Size kernel, stride, padding, dilation;
};

// How windows lie along one axis: `out` of them over `size` positions.
struct Slide {
  // So that every position fits 31 bits.
  static constexpr Size kLongest = Size{1} << 28;

  // `axis` is the end of the settings' names.
  Slide(const std::string& axis, Size length, const SlideArgs& given, bool round_up)
      : size(static_cast<int>(length)),
        kernel(setting(("kernel" + axis).c_str(), given.kernel, 1, kLongest)),
        stride(setting(("stride" + axis).c_str(), given.stride, 1, kLongest)),
        padding(setting(("padding" + axis).c_str(), given.padding, 0, kLongest)),
        dilation(setting(("dilation" + axis).c_str(), given.dilation, 1, kLongest / kernel)),
        reach(dilation * (kernel - 1)),
        per_stride(stride),
        per_dilation(dilation) {
    const int room = size + 2 * padding - reach - 1 + (round_up ? stride - 1 : 0);
    out = size == 0 || room < 0 ? 0 : room / stride + 1;
    if (round_up && first(out - 1) >= size) --out;
  }

  __host__ __device__ int first(int window) const { return window * stride - padding; }

  // The positions of a window's taps that lie in the image, `dilation` apart.
  __device__ Span taps_of(int window) const {
    const int start = first(window);
    const int skipped = per_dilation.quotient(max(-start, 0) + dilation - 1);
    return {start + skipped * dilation, min(start + reach + 1, size)};
  }

  // The windows that reach over a position.
  __device__ Span windows_over(int position) const {
    return {per_stride.quotient(max(position + padding - reach, 0) + stride - 1),
            min(per_stride.quotient(position + padding) + 1, out)};
  }

  // That can reach over so many neighbouring positions.
  [[nodiscard]] Size most_windows_over(Size positions) const {
    return std::min<Size>((positions - 1 + reach) / stride + 1, out);
  }

  // Which tap of such a window lies on the position; -1 if dilation steps over it.
  __device__ int tap_on(int window, int position) const {
    const int tap = per_dilation.quotient(position - first(window));
    return first(window) + tap * dilation == position ? tap : -1;
  }

  int size, out, kernel, stride, padding, dilation;
  int reach;  // from a window's first tap to its last
  Divisor32 per_stride, per_dilation;
};

struct Windows {
  Windows(const Tensor& images, const SlideArgs& vertical, const SlideArgs& horizontal,
          bool round_up = false)
      : planes(images.shape[0] * images.shape[1]),
        down("_h", side_of(images, 2), vertical, round_up),
        across("_w", side_of(images, 3), horizontal, round_up) {
    if (std::max(Size{down.size} * across.size, Size{down.out} * across.out) > INT32_MAX)
      refuse("%s has 2^31 or more elements or windows in one plane", images.name);
  }

  [[nodiscard]] bool are_squares(int kernel, int stride, int padding) const {
    const auto matches = [&](const Slide& s) {
      return s.kernel == kernel && s.stride == stride && s.padding == padding && s.dilation == 1;
    };
    return matches(down) && matches(across);
  }

  [[nodiscard]] __host__ __device__ bool are_dilated() const {
    return down.dilation > 1 || across.dilation > 1;
  }
  [[nodiscard]] bool overlap() const {
    return down.reach >= down.stride || across.reach >= across.stride;
  }
  [[nodiscard]] Size taps() const { return Size{down.kernel} * across.kernel; }

  Size planes;
  Slide down, across;

 private:
  static Size side_of(const Tensor& images, int axis) {
    if (images.shape.at(axis) > Slide::kLongest)
      refuse("%s has more than 2^28 rows or columns to an image", images.name);
    return images.shape.at(axis);
  }
};

// A thread's place in a grid of rows and columns for each group of planes.
struct Spot {
  Size plane;  // its first
  int planes;  // 0 for a thread past the last
  int row, col;
};

// The threads of one launch, few enough to find their spots in 32 bits.
template <int Planes>
struct Spots {
  Size first_plane, planes;
  int count, rows, cols;
  Divisor32 per_row, per_group;

  __device__ Spot own() const { return (*this)[blockIdx.x * blockDim.x + threadIdx.x]; }

  __device__ Spot operator[](unsigned index) const {
    const bool live = index < count;
    const int line = per_row.quotient(index);
    const int group = per_group.quotient(line);
    const Size plane = first_plane + Size{group} * Planes;
    return {plane,
            !live         ? 0
            : Planes == 1 ? 1
                          : pack_count<Planes>(planes - plane),
            line - group * rows, static_cast<int>(index - line * cols)};
  }
};

// A thread for each of `rows` × `cols` spots in each group of planes.
struct SpotGrid {
  Size planes, rows, cols;
  Size threads = kWindowThreads;
};

template <int Planes, class... Parameters>
void launch_spots(const Call& call, void (*kernel)(Spots<Planes>, Parameters...),
                  const SpotGrid& grid, std::type_identity_t<Parameters>... arguments) {
  const Size spots = grid.rows * grid.cols;
  if (spots == 0) return;
  const Size most_groups = INT32_MAX / spots;
  for (Size first = 0; first < grid.planes; first += most_groups * Planes) {
    const Size count = std::min(most_groups, ceil_div(grid.planes - first, Planes)) * spots;
    call.launch(kernel, {ceil_div(count, grid.threads), static_cast<unsigned>(grid.threads)},
                {first, grid.planes, static_cast<int>(count), static_cast<int>(grid.rows),
                 static_cast<int>(grid.cols), Divisor32(grid.cols), Divisor32(grid.rows)},
                arguments...);
  }
}

// A tensor as planes of `rows` rows.
template <class T>
struct Planes {
  Planes(const Tensor& operand, Size rows)
      : data(static_cast<T*>(operand.data)), stride(operand.stride), pitch(rows * operand.stride) {}

  __device__ T* at(Size plane, Size row, Size col) const {
    return data + plane * pitch + row * stride + col;
  }

  // The element at one place in each of a thread's planes; zeros for the planes that it lacks.
  template <int Count = kPlanes>
  __device__ auto load(const Spot& spot, Size row, Size col) const {
    T* next = at(spot.plane, row, col);
    return generate<Count>([&](int k) {
      T* const from = anchored(next);
      next = from + pitch;
      return k < spot.planes ? *from : std::remove_const_t<T>{};
    });
  }

  template <class Value, int Count>
  __device__ void store(const Spot& spot, Size row, Size col,
                        const Array<Value, Count>& values) const {
    T* to = at(spot.plane, row, col);
#pragma unroll
    for (int k = 0; k < Count; ++k) {
      if (k < spot.planes) *to = static_cast<T>(values[k]);
      to = anchored(to + pitch);
    }
  }

  T* data;
  Size stride, pitch;
};

// Which elements of a strip are read.
struct Reach {
  int count;  // of its pack; aligned, that is all or none
  bool before = false;
  bool after = false;
};

// A pack and the elements on either side of it, as bits. What is not read holds `fill`.
template <class Bits, int N, bool Aligned = true>
class Strip {
 public:
  __device__ Strip(const void* from, bool exists, const Reach& reach, Bits fill = 0) {
    const auto* const elements = anchored(static_cast<const Bits*>(from));
    const int count = exists ? reach.count : 0;
    if constexpr (Aligned) {
      pack_ = assemble<Bits, N>([=](int) { return fill; });
      if (count > 0) pack_ = Words<Bits, N>::template load<Reuse::possible>(elements);
    } else {
      pack_ = generate<N>([=](int i) { return i < count ? elements[i] : fill; });
    }
    before_ = exists && reach.before ? elements[-1] : fill;
    after_ = exists && reach.after ? elements[N] : fill;
  }

  // From -1 to N.
  __device__ Bits operator[](int index) const {
    if (index < 0 || index == N) return index < 0 ? before_ : after_;
    if constexpr (Aligned) {
      return element_of(pack_, index);
    } else {
      return pack_[index];
    }
  }

 private:
  std::conditional_t<Aligned, Words<Bits, N>, Array<Bits, N>> pack_;
  Bits before_, after_;
};

// A tap of a window.
struct Tap {
  int row, col;  // the window's
  int i, j;
};

// Each element of the images is the sum of what the windows over it give back, which
// `give(sums, windows, spot, tap)` adds.
template <class T, class Give>
__global__ void __launch_bounds__(kWindowThreads)
    fold_kernel(Spots<kPlanes> spots, Windows w, Give give, Planes<T> images, bool accumulate) {
  const Spot spot = spots.own();
  if (spot.planes == 0) return;
  const Span rows = w.down.windows_over(spot.row);
  const Span cols = w.across.windows_over(spot.col);
  Floats<kPlanes> sums{};
#pragma unroll 1
  for (int row = rows.begin; row < rows.end; ++row) {
    const int i = w.down.tap_on(row, spot.row);
    if (i < 0) continue;
#pragma unroll 1
    for (int col = cols.begin; col < cols.end; ++col) {
      const int j = w.across.tap_on(col, spot.col);
      if (j >= 0) give(sums, w, spot, Tap{row, col, i, j});
    }
  }
  if (accumulate) {
    const auto old = images.load(spot, spot.row, spot.col);
#pragma unroll
    for (int k = 0; k < kPlanes; ++k) sums[k] += static_cast<float>(old[k]);
  }
  images.store(spot, spot.row, spot.col, sums);
}

template <class T, class Give>
void run_fold(const Call& call, const Windows& w, const Give& give, const Tensor& images,
              bool accumulate) {
  launch_spots(call, fold_kernel<T, Give>, {w.planes, w.down.size, w.across.size}, w, give,
               {images, w.down.size}, accumulate);
}

}  // namespace kassay::cuda
