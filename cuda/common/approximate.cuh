// Functions on the special-function unit, without the branches of their exact forms. Each is good
// to 2 units in the last place unless it says otherwise.
#pragma once

#include "cuda/common/math.cuh"

namespace kassay::cuda {

__device__ inline float quick_quotient(float a, float b) {
  float result;
  asm("div.full.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

__device__ inline float quick_root(float x) {
  float result;
  asm("sqrt.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// exp(−rate·|x|), flushed below 2^-126. Rounding the exponent adds 1.5·rate·|x| units of 2^-24.
__device__ inline float decay_with(float x, double rate = 1) {
  return flushing_exp2(fabsf(x) * static_cast<float>(-rate * kLog2E));
}

// 1 / (1 + exp(−x)), flushed below 2^-126.
__device__ inline float quick_sigmoid(float x) { return logistic_of_exponent(x * float{-kLog2E}); }

// e / (1 + e)² with e = exp(−rate·|x|): the sigmoid's slope at rate·x, with no cancellation.
__device__ inline float sigmoid_slope(float x, double rate = 1) {
  const float e = decay_with(x, rate);
  return e * flushing_inverse(fmaf(e, 2.0F + e, 1.0F));
}

}  // namespace kassay::cuda
