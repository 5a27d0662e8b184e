// Contract: contracts/ops/matmul/matmul.cpp
// Kernels: cuda/matmul/dense.cu, int4.cu, scaled.cu
// Check: kassay check matmul
#pragma once

#include <cstdint>

#include "reference/ragged.hpp"

namespace kassay::reference {

// Some rows of a, times one of the matrices that b stacks.
struct Product {
  Index a_row, a_rows, b_row, b_rows, y_row, y_rows;
  bool trans_a, trans_b;
};

// Rows of y that no product covers are zeros.
inline void multiply(Matrix<double> a, Matrix<double> b, const std::vector<Product>& products,
                     Matrix<double> y) {
  y.setZero();
  for (const Product& p : products) {
    Array<double> left = a.middleRows(p.a_row, p.a_rows);
    if (p.trans_a) left.transposeInPlace();
    const auto right = b.middleRows(p.b_row, p.b_rows).matrix();
    auto result = y.middleRows(p.y_row, p.y_rows).matrix();
    if (p.trans_b) {
      result.noalias() = left.matrix() * right.transpose();
    } else {
      result.noalias() = left.matrix() * right;
    }
  }
}

// Number `lane` of a word of eight, counted from its lowest bits.
inline double nibble(double word, Index lane) {
  return (static_cast<std::uint32_t>(static_cast<std::int64_t>(word)) >> (4 * lane)) & 15U;
}

// GPTQ's format: b is packed along k, and the zeros along n.
struct Int4Weights {
  Matrix<double> b, scales, zeros;
  Index group_size;
  bool has_zeros, plain_zeros;

  [[nodiscard]] double zero(Index group, Index j) const {
    return has_zeros ? nibble(zeros(group, j / 8), j % 8) + (plain_zeros ? 0 : 1) : 8;
  }

  // function(code, zero, scale) for each weight, as a matrix [k, n].
  template <class Function>
  [[nodiscard]] Array<double> map(Function function) const {
    Array<double> all(8 * b.rows(), b.cols());
#pragma omp parallel for
    for (Index i = 0; i < all.rows(); ++i) {
      const Index group = i / group_size;
      for (Index j = 0; j < all.cols(); ++j)
        all(i, j) = function(nibble(b(i / 8, j), i % 8), zero(group, j), scales(group, j));
    }
    return all;
  }

  [[nodiscard]] Array<double> weights() const {
    return map([](double code, double zero, double scale) { return (code - zero) * scale; });
  }
};

}  // namespace kassay::reference
