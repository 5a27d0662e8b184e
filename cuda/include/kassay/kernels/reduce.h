#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_sum_squares_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [n] */
  const DLTensor* y; /* [1], f32 */
  int64_t accumulate;
} kassay_sum_squares_args;
KASSAY_OP(sum_squares, )

typedef struct kassay_col_dot_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a; /* [rows, cols] */
  const DLTensor* b; /* [rows, cols], optional */
  const DLTensor* y; /* [cols], f32 */
  int64_t accumulate;
} kassay_col_dot_args;
KASSAY_OP(col_dot, )
