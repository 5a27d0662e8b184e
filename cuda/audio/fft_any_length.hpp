#pragma once

#include "cuda/common/call.hpp"

namespace kassay::cuda {

inline constexpr Size kLongestFft = Size{1} << 20;

struct FftOperands {
  Tensor x_re, x_im, y_re, y_im;
};

// The forward transform of any length. It claims workspace, and ends validation.
void fft_in_passes(Call& call, const FftOperands& operands);

}  // namespace kassay::cuda
