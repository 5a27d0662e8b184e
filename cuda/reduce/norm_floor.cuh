// What the two normalising ops share.
#pragma once

#include <cmath>

#include "cuda/common/call.hpp"

namespace kassay::cuda {

// Returns 1 / eps, the most that an element is multiplied by.
inline float largest_factor(double eps) {
  if (eps < 0 || !std::isnormal(static_cast<float>(eps)))
    refuse("eps is %g, and must be a positive f32", eps);
  return 1.0F / static_cast<float>(eps);
}

// 1 / max(norm, eps). Unlike fminf, it keeps a NaN.
__device__ inline float inverse_norm(float sum_of_squares, float largest) {
  const float inverse = rsqrtf(sum_of_squares);
  return inverse > largest ? largest : inverse;
}

}  // namespace kassay::cuda
