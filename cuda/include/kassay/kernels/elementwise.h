#pragma once

#include "kassay/kernels/abi.h"

/* The shape of a binary op's input. */
enum kassay_broadcast {
  KASSAY_FULL = 0,  /* [rows, cols] */
  KASSAY_ROW = 1,   /* [cols] */
  KASSAY_COL = 2,   /* [rows] */
  KASSAY_SCALAR = 3 /* [1] */
};

typedef struct kassay_gelu_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
} kassay_gelu_args;
KASSAY_OP(gelu, )

typedef struct kassay_gelu_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  int64_t accumulate;
} kassay_gelu_backward_args;
KASSAY_OP(gelu_backward, )

typedef struct kassay_add_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a; /* as a_shape says */
  const DLTensor* b; /* as b_shape says */
  const DLTensor* y; /* [rows, cols]; may be a or b, if that is full */
  int64_t a_shape;   /* a kassay_broadcast */
  int64_t b_shape;   /* a kassay_broadcast */
  int64_t accumulate;
} kassay_add_args;
KASSAY_OP(add, )
