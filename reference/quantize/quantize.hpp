// Contract: contracts/ops/quantize/quantize.cpp
// Kernels: cuda/quantize/dequantize.cu, quantize.cu
// Check: kassay check quantize
#pragma once

#include "reference/matrix.hpp"

namespace kassay::reference {

// The tiles of a matrix that each share one scale, in the order of their scales.
struct Tiles {
  Index rows, cols;  // of one tile; those at the matrix's edges are cut short
  Index across;

  [[nodiscard]] Index of(Index r, Index c) const { return r / rows * across + c / cols; }
  template <class Whole>
  [[nodiscard]] auto in(Whole& x, Index tile) const {
    const Index r = tile / across * rows;
    const Index c = tile % across * cols;
    return x.block(r, c, std::min(rows, x.rows() - r), std::min(cols, x.cols() - c));
  }
};

// The scale that takes each tile's largest magnitude, or `limit` if that is less, to `largest`.
template <class Real>
void find_scales(Matrix<Real> x, const Tiles& tiles, Real largest, Real limit, Real min_scale,
                 bool power_of_two, Matrix<Real> scale) {
#pragma omp parallel for
  for (Index tile = 0; tile < scale.size(); ++tile) {
    const Real top = x.size() > 0 ? tiles.in(x, tile).abs().maxCoeff() : 0;
    const Real least = std::max(std::min(top, limit) / largest, min_scale);
    scale(tile) = power_of_two ? std::exp2(std::ceil(std::log2(least))) : least;
  }
}

// `nearest` rounds to the quantised type.
template <class Real, class Nearest>
void quantize(Matrix<Real> x, Matrix<Real> scale, const Tiles& tiles, Nearest nearest,
              Matrix<Real> q) {
  for_each_row(q, [&](Index r) {
    for (Index c = 0; c < q.cols(); ++c) {
      const Real own = scale(tiles.of(r, c));
      q(r, c) = own == 0 ? 0 : static_cast<Real>(nearest(x(r, c) / own));
    }
  });
}

template <class Real>
void dequantize(Matrix<Real> q, Matrix<Real> scale, const Tiles& tiles, Matrix<Real> y) {
  for_each_row(y, [&](Index r) {
    for (Index c = 0; c < y.cols(); ++c) y(r, c) = q(r, c) * scale(tiles.of(r, c));
  });
}

}  // namespace kassay::reference
