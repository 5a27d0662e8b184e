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
  return row.sum(x) / static_cast<float>(row.width());
}

template <class Row>
__device__ float rstd_from(const Row& row, float squares, float eps) {
  return rsqrtf(squares / static_cast<float>(row.width()) + eps);
}

// From centred values, in a second pass over the registers: E[x²] − E[x]² would cancel.
template <class Row, class Sequence>
__device__ float row_rstd(const Row& row, const Sequence& centred, float eps) {
  return rstd_from(row, row.totals(products(centred, centred))[0], eps);
}

// The mean, and the sum of squared deviations from it, of a row in pieces. Each piece gives its sum
// and the squares about its own mean, and the merge adds what the means differ by.
template <int Stage = 1, class Row, class Sequence>
__device__ Floats<2> moments_of_pieces(const Row& row, const Sequence& x, bool centres = true) {
  const auto own = [&] {
    const float sum = centres ? row.sum(x) : 0.0F;
    const float mean = sum / static_cast<float>(row.cols());
    return Floats<2>{{sum, row.sum(each([=](float v) { return (v - mean) * (v - mean); }, x))}};
  };
  return row.template across<Stage>(own, [&](const auto& pieces) {
    const auto total = [&](auto term) { return pieces.reduce(Plus{}, term)[0]; };
    const float mean = total([](const Floats<2>& piece, float) { return Floats<1>{piece[0]}; }) /
                       static_cast<float>(row.width());
    return Floats<2>{{mean, total([=](const Floats<2>& piece, float cols) {
                        const float gap = piece[0] / cols - mean;
                        return Floats<1>{fmaf(gap * cols, gap, piece[1])};
                      })}};
  });
}

}  // namespace kassay::cuda
