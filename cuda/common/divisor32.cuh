#pragma once

#include <bit>

#include "cuda/common/math.cuh"

namespace kassay::cuda {

// A Divisor for numbers below 2^31: a quotient is one multiplication and one shift.
class Divisor32 {
 public:
  template <class Index>
  struct ResultAs {
    Index quotient, remainder;
  };
  using Result = ResultAs<unsigned>;

  Divisor32() = default;
  constexpr explicit Divisor32(Size divisor)
      : divisor_(static_cast<int>(divisor)),
        shift_(31 + std::bit_width(static_cast<std::uint64_t>(divisor - 1))),
        multiplier_(ceil_div(Size{1} << shift_, divisor)) {}

  [[nodiscard]] __host__ __device__ constexpr int value() const { return divisor_; }

  [[nodiscard]] __device__ int quotient(unsigned dividend) const {
    return static_cast<int>(std::uint64_t{multiplier_} * dividend >> shift_);
  }

  template <class Index = unsigned>
  __device__ ResultAs<Index> divide(std::type_identity_t<Index> dividend) const {
    const auto whole = static_cast<Index>(quotient(dividend));
    return {whole, dividend - whole * divisor_};
  }

 private:
  int divisor_ = 0;
  int shift_ = 0;
  std::uint32_t multiplier_ = 0;
};

}  // namespace kassay::cuda
