// Copies between strided views: any permutation, slice, flip or repetition of axes.
#pragma once

#include <span>

#include "cuda/skeleton/move.cuh"

namespace kassay::cuda {

inline constexpr int kSectorBytes = 32;

// An axis of a copy, with its strides in the source and in the destination.
struct Axis {
  Size size = 1;
  Size from = 0;
  Size to = 0;
};

// A locator that counts through some axes, the last of them fastest.
class Walk {
 public:
  static constexpr int kMostAxes = 8;
  static constexpr bool kReadsNothing = true;

  explicit Walk(std::span<const Axis> axes) : count_(static_cast<int>(axes.size())) {
    for (int k = 0; k < count_; ++k) {
      const Axis& axis = axes[count_ - 1 - k];
      steps_[k] = {Divisor(axis.size), axis.from, axis.to};
      positions_ *= axis.size;
      unit_ = std::gcd(unit_, std::gcd(axis.from, axis.to));
    }
  }

  [[nodiscard]] Size positions() const { return positions_; }
  // Every offset is a multiple of it.
  [[nodiscard]] Size unit() const { return unit_; }

  __device__ Route operator()(Size position) const {
    Route route;
#pragma unroll
    for (int k = 0; k < kMostAxes; ++k) {
      // What is left over is the coordinate along the slowest axis.
      if (k + 1 == kMostAxes || k + 1 >= count_) {
        return {route.from + position * steps_[k].from, route.to + position * steps_[k].to};
      }
      const auto [rest, coordinate] = steps_[k].size.divide(position);
      route.from += coordinate * steps_[k].from;
      route.to += coordinate * steps_[k].to;
      position = rest;
    }
    return route;
  }

 private:
  struct Step {
    Divisor size{1};
    Size from = 0;
    Size to = 0;
  };

  Step steps_[kMostAxes];
  Size positions_ = 1;
  Size unit_ = 0;
  int count_;
};

// A transposition of weave.cu, for each position of `batch`. The source is contiguous along `cols`,
// and the destination along `rows`.
bool can_weave(const Axis& rows, const Axis& cols, Size element_bytes);
void weave(const Call& call, const Tensor& from, const Tensor& to, const Walk& batch,
           const Axis& rows, const Axis& cols, bool accumulate);

// Call it once the call is ready. Axes are in the destination's order, and the last has stride 1
// there.
void run_strided(const Call& call, const Tensor& from, const Tensor& to,
                 std::initializer_list<Axis> axes, bool accumulate);

}  // namespace kassay::cuda
