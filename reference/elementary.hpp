// The functions of one number that formulas are written with. References call them unqualified, so
// that a number type can bring its own.
#pragma once

#include <algorithm>
#include <cmath>

namespace kassay::reference {

using std::abs, std::exp, std::log, std::log1p, std::min, std::pow, std::sqrt, std::tanh;

// The sigmoid.
template <class Real>
Real logistic(Real x) {
  return 1 / (1 + exp(-x));
}

}  // namespace kassay::reference
