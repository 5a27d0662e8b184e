// Contract: contracts/ops/norm/rms_norm.cpp
// Kernels: cuda/norm/add_rms_norm.cu, backward.cu, rms_norm.cu
// Check: kassay check add_rms_norm rms_norm rms_norm_backward
#pragma once

#include "reference/matrix.hpp"

namespace kassay::reference {

template <class Row, class Real>
Real reciprocal_rms(const Row& x, Real eps) {
  return 1 / std::sqrt(x.square().sum() / static_cast<Real>(x.size()) + eps);
}

template <class Real>
Array<Real> gain(Matrix<Real> gamma, Real offset) {
  return offset == 0 ? Array<Real>(gamma) : Array<Real>(gamma + offset);
}

template <class Real>
void rms_norm(Matrix<Real> x, const Array<Real>& gain, Real eps, Matrix<Real> y,
              Matrix<Real> rstd) {
  for_each_row(x, [&](Index r) {
    rstd(r) = reciprocal_rms(x.row(r), eps);
    y.row(r) = x.row(r) * rstd(r) * gain;
  });
}

template <class Real>
void add_rms_norm(Matrix<Real> x, Matrix<Real> update, const Array<Real>& gain, Real eps,
                  Matrix<Real> residual, Matrix<Real> y, Matrix<Real> rstd) {
  for_each_row(x, [&](Index r) { residual.row(r) = x.row(r) + update.row(r); });
  rms_norm(residual, gain, eps, y, rstd);
}

template <class Real>
void rms_norm_backward(Matrix<Real> x, const Array<Real>& gain, Matrix<Real> rstd, Matrix<Real> dy,
                       Matrix<Real> dx, Matrix<Real> dgamma) {
  const auto cols = static_cast<Real>(x.cols());
  const auto z = [&](Index r) { return x.row(r) * rstd(r); };
  for_each_row(x, [&](Index r) {
    const auto g = dy.row(r) * gain;
    dx.row(r) = rstd(r) * (g - z(r) * ((g * z(r)).sum() / cols));
  });
  sum_terms(dgamma, x.rows(), [&](Array<Real>& sum, Index r) { sum += dy.row(r) * z(r); });
}

}  // namespace kassay::reference
