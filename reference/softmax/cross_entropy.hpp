// Contract: contracts/ops/softmax/softmax.cpp
// Kernels: cuda/softmax/cross_entropy_backward.cu, softmax.cu
// Check: kassay check cross_entropy cross_entropy_backward
#pragma once

#include <limits>

#include "reference/matrix.hpp"

namespace kassay::reference {

template <class Real>
struct Targets {
  Matrix<Real> labels;
  Index cols, ignored;
  Real smoothing;

  [[nodiscard]] Index label(Index r) const { return static_cast<Index>(labels(r)); }
  [[nodiscard]] bool counts(Index r) const {
    return label(r) >= 0 && label(r) < cols && label(r) != ignored;
  }
};

template <class Real>
void cross_entropy(Matrix<Real> logits, const Targets<Real>& targets, Matrix<Real> loss,
                   Matrix<Real> probs) {
  for_each_row(logits, [&](Index r) {
    const Real largest = logits.row(r).maxCoeff();
    loss(r) = 0;
    probs.row(r).setZero();
    if (largest == -std::numeric_limits<Real>::infinity()) return;
    probs.row(r) = (logits.row(r) - largest).unaryExpr([](Real gap) { return std::exp(gap); });
    const Real sum = probs.row(r).sum();
    probs.row(r) /= sum;
    if (!targets.counts(r)) return;
    Real gap = largest - logits(r, targets.label(r));
    if (const Real s = targets.smoothing; s != 0)
      gap = (1 - s) * gap + s * (largest - logits.row(r)).mean();
    loss(r) = gap + std::log(sum);
  });
}

template <class Real>
void cross_entropy_backward(Matrix<Real> probs, const Targets<Real>& targets, Matrix<Real> dloss,
                            Matrix<Real> dlogits) {
  for_each_row(probs, [&](Index r) {
    dlogits.row(r).setZero();
    if (!targets.counts(r)) return;
    const Index label = targets.label(r);
    const Real share = targets.smoothing / static_cast<Real>(targets.cols);
    dlogits.row(r) = dloss(r) * (probs.row(r) - share);
    dlogits(r, label) = dloss(r) * (probs(r, label) - (1 - targets.smoothing + share));
  });
}

}  // namespace kassay::reference
