// Contract: contracts/ops/conv/depthwise_conv1d.cpp
// Kernel: cuda/conv/depthwise_conv1d.cu
// Check: kassay check depthwise_conv1d depthwise_conv1d_backward
#pragma once

#include "reference/matrix.hpp"

namespace kassay::reference {

struct Taps {
  Index rows, seg, count;
  bool causal;

  // Calls use(j, s) for each tap j whose row s = r + direction·(j − pad) lies in r's segment.
  template <class Use>
  void for_each(Index r, Index direction, Use use) const {
    const Index pad = causal ? count - 1 : (count - 1) / 2;
    const Index first = r / seg * seg;
    for (Index j = 0; j < count; ++j) {
      const Index s = r + direction * (j - pad);
      if (s >= first && s - first < seg && s < rows) use(j, s);
    }
  }
};

template <class Real>
void depthwise_conv1d(Matrix<Real> x, Matrix<Real> w, Matrix<Real> bias, const Taps& taps,
                      Matrix<Real> y) {
  for_each_row(y, [&](Index r) {
    y.row(r) = bias;
    taps.for_each(r, 1, [&](Index j, Index s) { y.row(r) += x.row(s) * w.row(j); });
  });
}

template <class Real>
void depthwise_conv1d_backward(Matrix<Real> x, Matrix<Real> w, Matrix<Real> dy, const Taps& taps,
                               Matrix<Real> dx, Matrix<Real> dw, Matrix<Real> dbias) {
  for_each_row(dx, [&](Index r) {
    dx.row(r).setZero();
    taps.for_each(r, -1, [&](Index j, Index s) { dx.row(r) += dy.row(s) * w.row(j); });
  });
  sum_terms(dw, x.rows(), [&](Array<Real>& sum, Index r) {
    taps.for_each(r, 1, [&](Index j, Index s) { sum.row(j) += dy.row(r) * x.row(s); });
  });
  sum_terms(dbias, x.rows(), [&](Array<Real>& sum, Index r) { sum += dy.row(r); });
}

}  // namespace kassay::reference
