// Arithmetic helpers.
#pragma once

#include <cstdint>

#include "cuda/common/call.hpp"

namespace kassay::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffffU;
inline constexpr double kLog2E = 1.4426950408889634;
inline constexpr float kInfinity = __builtin_huge_valf();

// The float that adding leaves every other unchanged: +0 would turn -0 into +0.
inline constexpr float kNothing = -0.0F;

__host__ __device__ constexpr Size ceil_div(Size a, Size b) { return (a + b - 1) / b; }

// Division by a value known at launch: a multiplication by floor(2^64 / divisor) is at most one
// short for any dividend below 2^63.
class Divisor {
 public:
  struct Result {
    Size quotient, remainder;
  };

  explicit Divisor(Size divisor)
      : divisor_(divisor), reciprocal_(divisor > 0 ? UINT64_MAX / divisor : 0) {}

  __device__ Result divide(Size dividend) const {
    const Size quotient = static_cast<Size>(__umul64hi(dividend, reciprocal_));
    const Size remainder = dividend - quotient * divisor_;
    if (remainder >= divisor_) return {quotient + 1, remainder - divisor_};
    return {quotient, remainder};
  }

 private:
  Size divisor_;
  std::uint64_t reciprocal_;
};

// The special-function unit's own instructions, which flush subnormals.
__device__ inline float flushing_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
__device__ inline float flushing_log2(float x) {
  float result;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
__device__ inline float flushing_inverse(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// 1 / (1 + 2^t), within about 7 units of 2^-24. Flushing subnormals moves it by less than 2^-126.
__device__ inline float logistic_of_exponent(float t) {
  return flushing_inverse(1.0F + flushing_exp2(t));
}

struct Plus {
  static constexpr float kIdentity = 0.0F;
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Larger {
  static constexpr float kIdentity = -kInfinity;
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

}  // namespace kassay::cuda
