// GELU as x·σ(2w), which equals ½x(1 + tanh w) and takes one exponential and one reciprocal. That
// is cheap enough to keep the half types at memory speed.
#pragma once

#include "cuda/common/math.cuh"

namespace kassay::cuda {

// 2w = x·(kGeluLinear + kGeluCubic·x²)
inline constexpr double kGeluLinear = 2 * 0.7978845608028654;  // 2·sqrt(2/π)
inline constexpr double kGeluCubic = kGeluLinear * 0.044715;

__device__ inline float gelu_gate(float x) {
  const float slope = fmaf(x * x, float{-kLog2E * kGeluCubic}, float{-kLog2E * kGeluLinear});
  return logistic_of_exponent(x * slope);
}

struct Gelu {
  __device__ float operator()(float x) const { return x * gelu_gate(x); }
};

struct GeluBackward {
  __device__ float operator()(float x, float dy) const {
    const float s = gelu_gate(x);
    // Long before the cap, s is exactly 0 or 1. It keeps an overflowing x² from making 0·∞.
    const float inner_slope = fmaf(fminf(x * x, 1e4F), float{3 * kGeluCubic}, float{kGeluLinear});
    return dy * fmaf(x * (s * (1.0F - s)), inner_slope, s);
  }
};

}  // namespace kassay::cuda
