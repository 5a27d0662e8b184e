#pragma once

#include "cuda/common/math.cuh"

namespace kassay::cuda {

// A Divisor for numbers below 2^31, in far fewer instructions.
class Divisor32 {
 public:
  struct Result {
    unsigned quotient, remainder;
  };

  explicit Divisor32(Size divisor)
      : divisor_(static_cast<unsigned>(divisor)), reciprocal_(UINT32_MAX / divisor_) {}

  __device__ Result divide(unsigned dividend) const {
    const unsigned quotient = __umulhi(dividend, reciprocal_);
    const unsigned remainder = dividend - quotient * divisor_;
    if (remainder >= divisor_) return {quotient + 1, remainder - divisor_};
    return {quotient, remainder};
  }

 private:
  unsigned divisor_, reciprocal_;
};

}  // namespace kassay::cuda
