// A row's mean and reciprocal deviation, as the norms and their backward ops share them.
#pragma once

#include "cuda/skeleton/row.cuh"

namespace kassay::cuda {

inline float validated_eps(double eps) {
  if (!(eps >= 0)) refuse("eps is %g, and cannot be negative", eps);
  return static_cast<float>(eps);
}

template <class Row, class Sequence>
__device__ float row_mean(const Row& row, const Sequence& x) {
  return row.sum(x) / static_cast<float>(row.cols());
}

// From centred values, in a second pass over the registers: E[x²] − E[x]² would cancel.
template <class Row, class Sequence>
__device__ float row_rstd(const Row& row, const Sequence& centred, float eps) {
  return rsqrtf(row_mean(row, each([](float value) { return value * value; }, centred)) + eps);
}

}  // namespace kassay::cuda
