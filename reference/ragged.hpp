// Items of different lengths along one axis.
#pragma once

#include "reference/matrix.hpp"

namespace kassay::reference {

// An offset counts as no less than any before it, and no more than `total`.
template <class Real>
std::vector<Index> ragged_bounds(Matrix<Real> offsets, Index total) {
  std::vector<Index> bounds(offsets.size());
  for (Index item = 0, least = 0; item < offsets.size(); ++item)
    least = bounds[item] = std::clamp(static_cast<Index>(offsets(item)), least, total);
  return bounds;
}

}  // namespace kassay::reference
