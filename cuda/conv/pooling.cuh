// What pooling shares with its backward.
//
// The windows with kernels of their own halve an image: 2 × 2, and 3 × 3 with padding 1. There a
// thread has one pack of the image's columns, and the windows of two rows over it.
#pragma once

#include "cuda/skeleton/window.cuh"

namespace kassay::cuda {

inline constexpr int kHalvingRows = 2;

template <class Args>
Windows pooling_windows(const Args& args, const Operand& images, Size dilation_h = 1,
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

inline void require_indexable(const Operand& images) {
  if (images.shape[2] * images.shape[3] > UINT32_MAX)
    refuse("%s has too many elements in a plane for u32 indices", images.name);
}

// The side of the halving window, where its kernels can run, and otherwise 0.
inline int halving_side(const Windows& w, const Operand& images, const Operand& pooled,
                        const Operand& indices) {
  const Size pooled_pack = kPackBytes / 2 / images.element_bytes;
  if (!in_whole_packs({images}, kPackBytes) || !in_whole_packs({pooled}, kPackBytes / 2) ||
      !in_whole_packs({indices}, pooled_pack * sizeof(std::uint32_t)))
    return 0;
  return w.are_squares(2, 2, 0) ? 2 : w.are_squares(3, 2, 1) ? 3 : 0;
}

// One over the number of elements that an average counts.
struct Averaging {
  bool counts_padding = true;

  __device__ int count(const Slide& slide, int window) const {
    const int margin = counts_padding ? slide.padding : 0;
    const int first = slide.first(window);
    return max(min(first + slide.kernel, slide.size + margin) - max(first, -margin), 1);
  }
  __device__ static float share(int rows, int cols) {
    return __frcp_rn(static_cast<float>(rows) * static_cast<float>(cols));
  }
  __device__ float share(const Windows& w, int row, int col) const {
    return share(count(w.down, row), count(w.across, col));
  }
  // For window `c` of a halving thread's, which start at `col`: only a row's first can be cut
  // short.
  template <int Side>
  __device__ float halving_share(const Windows& w, int row, int col, int c) const {
    return share(count(w.down, row), c == 0 && Side > 2 ? count(w.across, col) : Side);
  }
};

}  // namespace kassay::cuda
