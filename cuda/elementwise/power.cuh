// C's pow as 2^(b·log2|a|), without a branch. The library's takes so many instructions that
// it holds up even f32.
#pragma once

#include "cuda/common/math.cuh"

namespace kassay::cuda {

// a^b from |a|^b, with C's signs and special cases.
__device__ inline float signed_power(float a, float b, float magnitude) {
  // 0 for an even b, ½ for an odd one, and NaN for an infinite one, which counts as even.
  const float parity = fabsf(0.5F * b - rintf(0.5F * b));
  if ((b == 0.0F) | (a == 1.0F) | ((a == -1.0F) & isinf(b))) magnitude = 1.0F;
  if (parity == 0.5F) return copysignf(magnitude, a);
  return (parity > 0.0F) & (a < 0.0F) & (a > -kInfinity) ? nanf("") : magnitude;
}

// Its error grows with |b| and with |b·log a|, which a half type's rounding hides.
struct QuickPower {
  __device__ float operator()(float a, float b) const {
    return signed_power(a, b, exp2f(b * __log2f(fabsf(a))));
  }
};

// The exponent is carried in two floats, so the error is that of ex2 until |b| is in the hundreds.
struct Power {
  __device__ float operator()(float a, float b) const {
    // |a| = 2^e·(1 + f), with 1 + f between √½ and √2.
    const float size = fabsf(a);
    const bool subnormal = size < 0x1p-126F;
    const int bits = __float_as_int(subnormal ? size * 0x1p24F : size);
    const int scale = (bits - __float_as_int(0.70710678F)) & ~0x7fffff;
    const float e = fmaf(static_cast<float>(scale), 0x1p-23F, subnormal ? -24.0F : 0.0F);
    const float f = __int_as_float(bits - scale) - 1.0F;

    // log(1 + f) = 2·atanh(q) = 2·(q + q³/3 + ...), with q = f / (2 + f).
    const float inverse = flushing_inverse(2.0F + f);
    const float q = f * inverse;
    const float q_rest = inverse * fmaf(-q, f, fmaf(-2.0F, q, f));
    constexpr double kFactor = 2 * kLog2E;
    constexpr float kFactorHead{kFactor};
    float series = fmaf(float{kFactor / 9}, q * q, float{kFactor / 7});
    series = fmaf(series, q * q, float{kFactor / 5});
    series = fmaf(series, q * q, float{kFactor / 3});
    series = fmaf(series, q * q, float{kFactor - kFactorHead});
    const float head = fmaf(q, kFactorHead, e);
    const float tail = fmaf(series, q, fmaf(q_rest, kFactorHead, fmaf(q, kFactorHead, e - head)));

    // 0, ∞ and NaN have no such parts. The last two are their own logarithms.
    const float sum = size == 0.0F ? -kInfinity : size < kInfinity ? head + tail : size;
    const float exponent = b * sum;
    const float exponent_rest = fmaf(b, (head - sum) + tail, fmaf(b, sum, -exponent));
    const float correction =
        fabsf(exponent) < 150.0F ? fmaf(exponent_rest, float{1 / kLog2E}, 1.0F) : 1.0F;
    return signed_power(a, b, exp2f(exponent) * correction);
  }
};

}  // namespace kassay::cuda
