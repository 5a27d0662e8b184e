// What the kernels of im2col1d and col2im1d share.
#pragma once

#include <algorithm>
#include <cinttypes>

#include "cuda/skeleton/move.cuh"

namespace kassay::cuda {

struct Unfolding {
  template <class Args>
  Unfolding(const Args& args, Size rows)
      : rows(rows),
        seg(segment_rows(args.seg, rows)),
        taps(setting("taps", args.taps, 1, 1 << 14)),
        dilation(setting("dilation", args.dilation, 1)),
        padding(setting("padding", args.padding, -1) < 0 ? (taps - 1) * dilation / 2
                                                         : args.padding),
        growth(setting("growth", args.growth, -(Size{1} << 32))),
        out_seg(std::max<Size>(seg + growth, 0)) {
    if (out_seg > 0 && rows / seg > (Size{1} << 48) / out_seg)
      refuse("growth is %" PRId64 ", which gives more than 2^48 rows", growth);
  }

  [[nodiscard]] Size out_rows() const {
    return rows / seg * out_seg + (rows % seg > 0 ? std::max<Size>(rows % seg + growth, 0) : 0);
  }
  [[nodiscard]] __host__ __device__ Size reach() const { return (taps - 1) * dilation; }
  __device__ Size length_of(Size segment) const { return min(seg, rows - segment * seg); }

  Size rows, seg, taps, dilation, padding, growth, out_seg;
};

struct TapLocator {
  Unfolding u;
  Divisor per_row, per_segment;
  Size channels, from_stride, to_stride;

  __device__ Route operator()(Size index) const {
    const auto [row, tap] = per_row.divide(index);
    const auto [segment, position] = per_segment.divide(row);
    const Size source = position + tap * u.dilation - u.padding;
    return {.from = (segment * u.seg + source) * from_stride,
            .to = row * to_stride + tap * channels,
            .reads = source >= 0 && source < u.length_of(segment)};
  }
};

// Of narrow_im2col1d.cu. Each says whether the operands suited it, and it ran.
bool try_narrow_unfold(const Call& call, const TapLocator& locate, const Tensor& x,
                       const Tensor& y);
bool try_narrow_fold(const Call& call, const Unfolding& u, const Tensor& x, const Tensor& y,
                     bool accumulate);

}  // namespace kassay::cuda
