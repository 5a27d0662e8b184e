#pragma once

#include "cuda/common/call.hpp"

namespace kassay::cuda {

// The sums down the columns of `a`, as col_dot gives them, or of each of its planes if `y` has a
// row for each. It claims workspace and ends validation, so a caller makes its own claims first.
void sum_columns(Call& call, const Tensor& a, const Tensor& y, bool accumulate);

}  // namespace kassay::cuda
