// What pooling shares with its backward.
//
// The windows with kernels of their own halve an image: 2 × 2, and 3 × 3 with padding 1. There a
// thread has one pack of the image's columns, and the windows of two rows over it.
#pragma once

#include "cuda/skeleton/window.cuh"

namespace kassay::cuda {

inline constexpr int kHalvingRows = 2;

template <class T>
inline constexpr BitsOf<T> kMinusInfinity = std::is_same_v<T, float>    ? 0xff800000
                                            : std::is_same_v<T, __half> ? 0xfc00
                                                                        : 0xff80;

template <class Args>
Windows pooling_windows(const Args& args, const Tensor& images, Size dilation_h = 1,
                        Size dilation_w = 1) {
  const auto stride = [](Size given, Size kernel) { return given == -1 ? kernel : given; };
  const Windows w(images,
                  {args.kernel_h, stride(args.stride_h, args.kernel_h), args.padding_h, dilation_h},
                  {args.kernel_w, stride(args.stride_w, args.kernel_w), args.padding_w, dilation_w},
                  args.ceil_mode != 0);
  setting("padding_h", args.padding_h, 0, args.kernel_h / 2);
  setting("padding_w", args.padding_w, 0, args.kernel_w / 2);
  return w;
}

// Calls `body.operator()<Side, Aligned>()` if the windows are halving ones, and says whether it
// did.
template <class Body>
bool with_halving(const Windows& w, const Tensor& images, const Tensor& pooled,
                  const Tensor& indices, Body body) {
  const Size pooled_pack = kPackBytes / 2 / images.element_bytes;
  const bool aligned = 2 * w.across.out == w.across.size && in_whole_packs({images}, kPackBytes) &&
                       in_whole_packs({pooled}, kPackBytes / 2) &&
                       in_whole_packs({indices}, pooled_pack * sizeof(std::uint32_t));
  const auto tried = [&]<int Side>() {
    if (!w.are_squares(Side, 2, Side - 2)) return false;
    aligned ? body.template operator()<Side, true>() : body.template operator()<Side, false>();
    return true;
  };
  return tried.template operator()<2>() || tried.template operator()<3>();
}

// One over the number of elements that an average counts.
struct Averaging {
  bool counts_padding = true;

  __device__ int count(const Slide& slide, int window) const {
    const int margin = counts_padding ? slide.padding : 0;
    const int first = slide.first(window);
    return min(first + slide.kernel, slide.size + margin) - max(first, -margin);
  }
  __device__ float share(const Windows& w, int row, int col) const {
    return flushing_inverse(static_cast<float>(count(w.down, row)) *
                            static_cast<float>(count(w.across, col)));
  }

  // The same from constants, for window `c` of a halving thread's, which start at `col`. It is
  // finite for a window that does not exist.
  template <int Side, bool Aligned>
  __device__ float halving_share(const Windows& w, int row, int col, int c) const {
    const auto pick = [](int count, float of_one, float of_two, float of_three) {
      return count == 1 ? of_one : count == 2 || Side == 2 ? of_two : of_three;
    };
    const int rows = count(w.down, row);
    // In rows of whole packs, only padding cuts a window short.
    const int cols = Aligned && (c > 0 || Side == 2) ? Side : count(w.across, col + c);
    return pick(cols, pick(rows, 1, 1.0F / 2, 1.0F / 3), pick(rows, 1.0F / 2, 1.0F / 4, 1.0F / 6),
                pick(rows, 1.0F / 3, 1.0F / 6, 1.0F / 9));
  }
};

// Of separable_pool2d.cu. Each says whether the windows suited it, and it ran.
bool try_separable_maximum(const Call& call, const Windows& w, const Tensor& x, const Tensor& y,
                           const Tensor& indices);
bool try_separable_average(const Call& call, const Windows& w, const Tensor& x, const Tensor& y,
                           Averaging averaging);
bool try_separable_average_backward(const Call& call, const Windows& w, const Tensor& dy,
                                    const Tensor& dx, Averaging averaging, bool accumulate);

// Of scatter_maxima.cu.
void scatter_maxima(const Call& call, const Windows& w, const Tensor& dy, const Tensor& indices,
                    const Tensor& dx, bool accumulate);

}  // namespace kassay::cuda
