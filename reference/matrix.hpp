// What references are written with: matrix views, and loops over rows that use every core.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <vector>

namespace kassay::reference {

using Eigen::Index;

template <class Real>
using Array = Eigen::Array<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// A view of a packed tensor, with all axes but the last as its rows. A vector is one row.
template <class Real>
struct Matrix : Eigen::Map<Array<Real>> {
  using Eigen::Map<Array<Real>>::Map;
  using Eigen::Map<Array<Real>>::operator=;
};

template <class Real, class Body>
void for_each_row(const Matrix<Real>& matrix, Body body) {
  const Index rows = matrix.rows();
#pragma omp parallel for
  for (Index r = 0; r < rows; ++r) body(r);
}

// out = function(inputs...), element by element. Eigen's own exp and tanh clamp their arguments,
// so references apply the standard library's through this.
template <class Real, class Function, class... Inputs>
void for_each_element(Matrix<Real> out, Function function, const Inputs&... inputs) {
  for_each_row(out, [&](Index r) {
    for (Index c = 0; c < out.cols(); ++c) out(r, c) = function(inputs(r, c)...);
  });
}

// out = Σ terms, where add(sum, i) adds term i to a sum of out's shape. The chunks are fixed, so
// the result does not depend on the number of threads.
template <class Real, class Add>
void sum_terms(Matrix<Real> out, Index terms, Add add) {
  constexpr Index kChunk = 512;
  const Index chunks = (terms + kChunk - 1) / kChunk;
  std::vector<Array<Real>> sums(chunks);
#pragma omp parallel for
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    sums[chunk].setZero(out.rows(), out.cols());
    for (Index i = chunk * kChunk; i < std::min(terms, (chunk + 1) * kChunk); ++i)
      add(sums[chunk], i);
  }
  out.setZero();
  for (const Array<Real>& sum : sums) out += sum;
}

}  // namespace kassay::reference
