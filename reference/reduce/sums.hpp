#pragma once

#include "reference/matrix.hpp"

namespace kassay::reference {

template <class Real>
void sum_squares(Matrix<Real> x, Matrix<Real> y) {
  constexpr Index kRun = 256;  // elements to a term, so that Eigen can vectorise
  sum_terms(y, (x.size() + kRun - 1) / kRun, [&](Array<Real>& sum, Index run) {
    sum += x.row(0).segment(run * kRun, std::min(kRun, x.size() - run * kRun)).square().sum();
  });
}

template <class Real>
void col_dot(Matrix<Real> a, Matrix<Real> b, Matrix<Real> y) {
  sum_terms(y, a.rows(), [&](Array<Real>& sum, Index r) { sum += a.row(r) * b.row(r); });
}

}  // namespace kassay::reference
