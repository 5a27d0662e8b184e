// Contract: contracts/ops/rope/rope.cpp
// Kernel: cuda/rope/rope.cu
// Check: kassay check rope rope_backward
#pragma once

#include "reference/matrix.hpp"

namespace kassay::reference {

// A row that holds heads side by side, as [heads, head_size].
template <class Real>
Matrix<Real> heads_of(Matrix<Real> x, Index r, Index head_size) {
  return {x.data() + r * x.cols(), head_size > 0 ? x.cols() / head_size : 0, head_size};
}

// Turns each pair (x[i], x[i + half]) of each head by the i-th angle. y may be x.
template <class Real>
void rotate(Matrix<Real> x, const Array<Real>& cos, const Array<Real>& sin, Matrix<Real> y) {
  const Index half = x.cols() / 2;
  for (Index h = 0; h < x.rows(); ++h) {
    for (Index i = 0; i < half; ++i) {
      const Real a = x(h, i);
      const Real b = x(h, i + half);
      y(h, i) = a * cos(i) - b * sin(i);
      y(h, i + half) = b * cos(i) + a * sin(i);
    }
  }
}

template <class Real>
struct Angles {
  Index head_size, rotary_size, seg, start;
  Real base;
  bool interleaved, tables, by_positions;
  Matrix<Real> cos_table, sin_table, positions;

  [[nodiscard]] Index position(Index r) const {
    return start + (by_positions ? static_cast<Index>(positions(r)) : r % seg);
  }
  [[nodiscard]] bool turns(Index r) const { return !tables || position(r) < cos_table.rows(); }
  [[nodiscard]] Real frequency(Index i) const {
    return std::pow(base, static_cast<Real>(-2 * i) / static_cast<Real>(rotary_size));
  }
  // The columns of a head's i-th pair.
  [[nodiscard]] std::pair<Index, Index> pair(Index i) const {
    return interleaved ? std::pair(2 * i, 2 * i + 1) : std::pair(i, i + rotary_size / 2);
  }
};

// `sign` is 1, or -1 for the transposed rotation, which is the backward.
template <class Real>
void rope(Matrix<Real> x, const Angles<Real>& angles, int sign, Matrix<Real> y) {
  for_each_row(x, [&](Index r) {
    y.row(r) = x.row(r);
    if (!angles.turns(r)) return;
    const Index position = angles.position(r);
    auto heads = heads_of(y, r, angles.head_size);
    for (Index i = 0; i < angles.rotary_size / 2; ++i) {
      const Real angle = static_cast<Real>(position) * angles.frequency(i);
      const Real cos = angles.tables ? angles.cos_table(position, i) : std::cos(angle);
      const Real sin = sign * (angles.tables ? angles.sin_table(position, i) : std::sin(angle));
      const auto [first, second] = angles.pair(i);
      for (Index h = 0; h < heads.rows(); ++h) {
        const Real a = heads(h, first);
        const Real b = heads(h, second);
        heads(h, first) = a * cos - b * sin;
        heads(h, second) = b * cos + a * sin;
      }
    }
  });
}

}  // namespace kassay::reference
