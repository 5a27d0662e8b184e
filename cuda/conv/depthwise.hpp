// What the two kernels of the depthwise convolution share.
#pragma once

#include "cuda/common/call.hpp"

namespace kassay::cuda {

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

// Whether there are so many taps that arithmetic is the limit, in segments that fill a tile.
bool is_long_stencil(const Depthwise& problem);
Size long_chunks(const Depthwise& problem);
void convolve_long(const Call& call, const Depthwise& problem);
void correlate_long(const Call& call, const Depthwise& problem);

}  // namespace kassay::cuda
