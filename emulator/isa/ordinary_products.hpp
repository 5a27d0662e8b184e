// The common case of mma.sync, eight columns at a time: f32 sums of ordinary size.
#pragma once

#include <span>

#include "isa/matrices.hpp"

namespace kassay::emulator {

// The registers of a product of 16 rows by 8 columns, with f16, bf16 or tf32 factors.
struct MatrixProduct {
  Type factors;
  std::span<const RowIndex> a, b, c, d;
};

// Gives the bits of the general method. False, with nothing written, if an operand is not finite,
// or a sum is near either end of f32's range.
bool multiply_ordinary(Warp& warp, const MatrixProduct& product);

}  // namespace kassay::emulator
