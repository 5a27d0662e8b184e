// What the launchers of dense linear algebra share.
#pragma once

#include <algorithm>

#include "cuda/common/call.hpp"

namespace kassay::cuda {

inline constexpr Rule kF32{.type = Type::f32};
inline constexpr Rule kOptionalF32{.type = Type::f32, .optional = true};
inline constexpr Rule kOptionalU32{.type = Type::u32, .optional = true};

// Past it a matrix has 2^40 elements, and below it counts of tiles and pivots fit 32 bits.
inline constexpr Size kLargestOrder = Size{1} << 20;

inline Tensor square_input(Call& call, const char* name, const DLTensor* tensor) {
  const Tensor matrix = call.input(name, tensor, {kAny, kAny}, kF32);
  if (matrix.rows != matrix.cols) refuse("%s must be square", name);
  if (matrix.rows > kLargestOrder) refuse("%s has more than 2^20 rows", name);
  return matrix;
}

// A matrix of f32 that a launcher cuts blocks from: part of an operand, or of the workspace.
struct Block {
  float* data = nullptr;
  Size stride = 0;

  static Block of(const Tensor& operand) {
    return {static_cast<float*>(operand.data), operand.stride};
  }
  [[nodiscard]] Block from(Size row, Size col) const { return {data + row * stride + col, stride}; }
};

// c = alpha·op(a)·op(b) ⊙ e + beta·c, as `gemm` defines it.
struct Product {
  Size m = 0, n = 0, k = 0;
  Block a, b, e, c;
  float alpha = 1, beta = 0;
  bool trans_a = false, trans_b = false, lower = false;
};

// Needs no workspace.
void run_product(const Call& call, const Product& product);

}  // namespace kassay::cuda
