#pragma once

#include "reference/matrix.hpp"

namespace kassay::reference {

template <class Real>
using Dense = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
template <class Real>
using DenseView = Eigen::Ref<const Dense<Real>>;

// op(a)·op(b)
template <class Real>
Dense<Real> multiply(DenseView<Real> a, bool trans_a, DenseView<Real> b, bool trans_b) {
  if (trans_a && trans_b) return a.transpose() * b.transpose();
  if (trans_a) return a.transpose() * b;
  if (trans_b) return a * b.transpose();
  return a * b;
}

}  // namespace kassay::reference
