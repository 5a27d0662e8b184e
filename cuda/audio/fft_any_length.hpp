// Forward transforms that are planned at run time. Each claims workspace, and ends validation.
#pragma once

#include "cuda/common/call.hpp"

namespace kassay::cuda {

inline constexpr Size kLongestFft = Size{1} << 20;

struct FftOperands {
  Tensor x_re, x_im, y_re, y_im;
};

void fft_of_any_length(Call& call, const FftOperands& operands);

// What that does where a prime factor of the length is no radix.
void fft_by_convolution(Call& call, const FftOperands& operands);

}  // namespace kassay::cuda
