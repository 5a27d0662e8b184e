#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_gather_rows_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;     /* [table_rows, cols] */
  const DLTensor* index; /* [rows], u32 */
  const DLTensor* y;     /* [rows, cols] */
  int64_t accumulate;
} kassay_gather_rows_args;
KASSAY_OP(gather_rows, )

typedef struct kassay_scatter_rows_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;     /* [rows, cols] */
  const DLTensor* index; /* [rows], u32, distinct */
  const DLTensor* y;     /* [table_rows, cols]; rows that no index names are kept */
  int64_t accumulate;
} kassay_scatter_rows_args;
KASSAY_OP(scatter_rows, )

typedef struct kassay_scatter_add_rows_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;     /* [rows, cols] */
  const DLTensor* index; /* [rows], u32 */
  const DLTensor* y;     /* [table_rows, cols] */
  int64_t accumulate;
} kassay_scatter_add_rows_args;
KASSAY_OP(scatter_add_rows, )

typedef struct kassay_strided_copy_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [n] */
  const DLTensor* y; /* [size0 * ... * size7] */
  int64_t size0, size1, size2, size3, size4, size5, size6, size7;
  int64_t stride0, stride1, stride2, stride3, stride4, stride5, stride6, stride7;
  int64_t start; /* -1 makes x[0] the lowest element read */
  int64_t accumulate;
} kassay_strided_copy_args;
KASSAY_OP(strided_copy, args.size1 = args.size2 = args.size3 = args.size4 = args.size5 =
                            args.size6 = args.size7 = 1;
          args.stride7 = 1; args.start = -1)

typedef struct kassay_broadcast_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [cols] */
  const DLTensor* y; /* [rows, cols] */
  int64_t accumulate;
} kassay_broadcast_args;
/* kassay_broadcast is also a type, in elementwise.h. With two arguments it calls this function,
 * whose symbol is kassay_broadcast like any other op's. */
KASSAY_API kassay_status kassay_broadcast_op(const kassay_broadcast_args* args,
                                             kassay_stream stream) __asm__("kassay_broadcast");
#define KASSAY_THIRD(first, second, third, ...) third
#define kassay_broadcast(...) \
  KASSAY_THIRD(__VA_ARGS__, kassay_broadcast_op, kassay_broadcast, )(__VA_ARGS__)
KASSAY_OP(broadcast, )

typedef struct kassay_copy_cols_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, x_start + cols or more] */
  const DLTensor* y; /* [rows, y_start + cols or more]; its other columns are kept */
  int64_t cols;
  int64_t x_start;
  int64_t y_start;
  int64_t accumulate;
} kassay_copy_cols_args;
KASSAY_OP(copy_cols, )

typedef struct kassay_transpose_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [cols, rows] */
  int64_t accumulate;
} kassay_transpose_args;
KASSAY_OP(transpose, )

typedef struct kassay_diagonal_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [min(rows, cols)] */
  int64_t accumulate;
} kassay_diagonal_args;
KASSAY_OP(diagonal, )

typedef struct kassay_split_heads_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [batch, length, heads * head_size] */
  const DLTensor* y; /* [batch, heads, length, head_size] */
  int64_t accumulate;
} kassay_split_heads_args;
KASSAY_OP(split_heads, )

typedef struct kassay_merge_heads_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [batch, heads, length, head_size] */
  const DLTensor* y; /* [batch, length, heads * head_size] */
  int64_t accumulate;
} kassay_merge_heads_args;
KASSAY_OP(merge_heads, )

typedef struct kassay_split_complex_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, 2 * cols] */
  const DLTensor* re; /* [rows, cols] */
  const DLTensor* im; /* [rows, cols] */
  int64_t accumulate;
} kassay_split_complex_args;
KASSAY_OP(split_complex, )

typedef struct kassay_join_complex_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* re; /* [rows, cols] */
  const DLTensor* im; /* [rows, cols] */
  const DLTensor* y;  /* [rows, 2 * cols] */
  int64_t accumulate;
} kassay_join_complex_args;
KASSAY_OP(join_complex, )
