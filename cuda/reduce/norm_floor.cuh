// What the two normalising ops share.
#pragma once

#include "cuda/common/real_setting.hpp"

namespace kassay::cuda {

// Returns 1 / eps, the most that an element is multiplied by.
inline float largest_factor(double eps) { return 1.0F / real_setting("eps", eps, kLeastNormal); }

// 1 / max(norm, eps). Unlike fminf, it keeps a NaN.
__device__ inline float inverse_norm(float sum_of_squares, float largest) {
  const float inverse = rsqrtf(sum_of_squares);
  return inverse > largest ? largest : inverse;
}

}  // namespace kassay::cuda
