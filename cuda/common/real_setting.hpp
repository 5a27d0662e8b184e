#pragma once

#include <limits>

#include "cuda/common/call.hpp"

namespace kassay::cuda {

// As the least value of a setting that must be positive.
inline constexpr double kLeastNormal = std::numeric_limits<float>::min();

// Refuses NaN or a value outside [least, most] by name, and otherwise rounds it to f32.
inline float real_setting(const char* name, double value, double least,
                          double most = std::numeric_limits<float>::max()) {
  if (value >= least && value <= most) return static_cast<float>(value);
  refuse("%s is %g, and must be from %g to %g", name, value, least, most);
}

}  // namespace kassay::cuda
