// Contract: contracts/ops/attention/merge.cpp
// Kernel: cuda/attention/merge.cu
// Check: kassay check merge_attention
#pragma once

#include <limits>
#include <numbers>

#include "reference/matrix.hpp"

namespace kassay::reference {

template <class Real>
struct MergeAttention {
  struct Weights {
    Index place;  // of the row's log-sum-exps
    Real a, b, lse;
  };

  [[nodiscard]] Weights weights_of(Index row) const {
    const Index place = heads_first ? row % heads * a_lse.cols() + row / heads : row;
    const Real top = std::max(a_lse(place), b_lse(place));
    if (top == -std::numeric_limits<Real>::infinity()) return {place, 0, 0, top};
    const Real unit = base2 ? std::numbers::ln2_v<Real> : 1;
    const Real of_a = std::exp(unit * (a_lse(place) - top));
    const Real of_b = std::exp(unit * (b_lse(place) - top));
    return {place, of_a / (of_a + of_b), of_b / (of_a + of_b), top + std::log(of_a + of_b) / unit};
  }

  void run(Matrix<Real> y, Matrix<Real> lse) const {
    for_each_row(y, [&](Index row) {
      const Weights w = weights_of(row);
      y.row(row) = w.a * a.row(row) + w.b * b.row(row);
      lse(w.place) = w.lse;
    });
  }

  Matrix<Real> a, a_lse, b, b_lse;
  Index heads;
  bool heads_first, base2;
};

}  // namespace kassay::reference
