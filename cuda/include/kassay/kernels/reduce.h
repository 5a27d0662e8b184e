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

typedef struct kassay_row_dot_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a; /* [rows, cols] */
  const DLTensor* b; /* [rows, cols], optional */
  const DLTensor* y; /* [rows], f32 */
  int64_t accumulate;
} kassay_row_dot_args;
KASSAY_OP(row_dot, )

typedef struct kassay_dot_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a; /* [rows, cols] */
  const DLTensor* b; /* [rows, cols], optional */
  const DLTensor* y; /* [1], f32 */
  int64_t accumulate;
} kassay_dot_args;
KASSAY_OP(dot, )

typedef struct kassay_sum_axis_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [outer, n, inner] */
  const DLTensor* y; /* [outer, inner], f32 */
  int64_t accumulate;
} kassay_sum_axis_args;
KASSAY_OP(sum_axis, )

typedef struct kassay_normalize_rows_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
  double eps;
} kassay_normalize_rows_args;
KASSAY_OP(normalize_rows, args.eps = 1e-30)

typedef struct kassay_normalize_frobenius_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
  double eps;
} kassay_normalize_frobenius_args;
KASSAY_OP(normalize_frobenius, args.eps = 1e-15)
