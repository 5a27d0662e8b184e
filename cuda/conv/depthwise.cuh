// What the kernels of the depthwise convolution share.
#pragma once

#include "cuda/common/view.cuh"

namespace kassay::cuda {

// These set the order in which dw is summed, which must not depend on the channels. A short stencil
// deals a chunk's tiles out to slots. A long one has larger tiles, and sums each run of their rows
// on its own first.
inline constexpr int kTapGroup = 8;
inline constexpr int kTileSlots = 8;
inline constexpr int kLongRows = 128;
inline constexpr int kLongRun = 32;

// Tiles whose part of dw is summed together.
struct TileChunks {
  Size length, count;
};

// With window(r, j) = signal[r + j − reach], and tap(j) = j, or taps − 1 − j when flipped:
//   convolve    out[r] = bias + Σⱼ window(r, j)·weights[tap(j)]
//   correlate   sums[tap(j)] = Σᵣ window(r, j)·other[r]
struct Depthwise {
  Tensor signal, weights, bias, other, out;
  float* sums = nullptr;  // [chunks][taps][channels]
  Size seg = 1;
  bool causal = false;
  bool flipped = false;
  bool accumulate = false;

  [[nodiscard]] Size reach() const {
    const Size last = weights.rows - 1;
    const Size pad = causal ? last : last / 2;
    return flipped ? last - pad : pad;
  }
};

// Its operands, as every kernel takes them.
template <class T>
struct DepthwiseViews {
  View<const T> signal, weights, bias, other;
  View<T> out;
  float* sums;
  bool flipped, accumulate;

  explicit DepthwiseViews(const Depthwise& o)
      : signal(o.signal),
        weights(o.weights),
        bias(o.bias),
        other(o.other),
        out(o.out),
        sums(o.sums),
        flipped(o.flipped),
        accumulate(o.accumulate) {}
};

// Whether there are so many taps that arithmetic is the limit, in segments that fill a tile.
bool is_long_stencil(const Depthwise& problem);
void convolve_long(const Call& call, const Depthwise& problem);
void correlate_long(const Call& call, const Depthwise& problem, const TileChunks& chunks);

bool can_convolve_narrow(const Depthwise& problem);
void convolve_narrow(const Call& call, const Depthwise& problem);
bool can_correlate_narrow(const Depthwise& problem);
void correlate_narrow(const Call& call, const Depthwise& problem, const TileChunks& chunks);

}  // namespace kassay::cuda
