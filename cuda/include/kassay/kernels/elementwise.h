#pragma once

#include <math.h>

#include "kassay/kernels/abi.h"

/* The shape of a binary op's input. */
typedef enum kassay_broadcast {
  KASSAY_FULL = 0,  /* [rows, cols] */
  KASSAY_ROW = 1,   /* [cols] */
  KASSAY_COL = 2,   /* [rows] */
  KASSAY_SCALAR = 3 /* [1] */
} kassay_broadcast;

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

typedef struct kassay_sub_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a; /* as a_shape says */
  const DLTensor* b; /* as b_shape says */
  const DLTensor* y; /* [rows, cols]; may be a or b, if that is full */
  int64_t a_shape;   /* a kassay_broadcast */
  int64_t b_shape;   /* a kassay_broadcast */
  int64_t accumulate;
} kassay_sub_args;
KASSAY_OP(sub, )

typedef struct kassay_mul_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a; /* as a_shape says */
  const DLTensor* b; /* as b_shape says */
  const DLTensor* y; /* [rows, cols]; may be a or b, if that is full */
  int64_t a_shape;   /* a kassay_broadcast */
  int64_t b_shape;   /* a kassay_broadcast */
  int64_t accumulate;
} kassay_mul_args;
KASSAY_OP(mul, )

typedef struct kassay_div_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a; /* as a_shape says */
  const DLTensor* b; /* as b_shape says */
  const DLTensor* y; /* [rows, cols]; may be a or b, if that is full */
  int64_t a_shape;   /* a kassay_broadcast */
  int64_t b_shape;   /* a kassay_broadcast */
  int64_t accumulate;
} kassay_div_args;
KASSAY_OP(div, )

typedef struct kassay_pow_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a; /* as a_shape says */
  const DLTensor* b; /* as b_shape says */
  const DLTensor* y; /* [rows, cols]; may be a or b, if that is full */
  int64_t a_shape;   /* a kassay_broadcast */
  int64_t b_shape;   /* a kassay_broadcast */
  int64_t accumulate;
} kassay_pow_args;
KASSAY_OP(pow, )

typedef struct kassay_silu_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
} kassay_silu_args;
KASSAY_OP(silu, )

typedef struct kassay_silu_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  int64_t accumulate;
} kassay_silu_backward_args;
KASSAY_OP(silu_backward, )

typedef struct kassay_relu_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
} kassay_relu_args;
KASSAY_OP(relu, )

typedef struct kassay_relu_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  int64_t accumulate;
} kassay_relu_backward_args;
KASSAY_OP(relu_backward, )

typedef struct kassay_leaky_relu_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
  double slope;
} kassay_leaky_relu_args;
KASSAY_OP(leaky_relu, args.slope = 0.1)

typedef struct kassay_leaky_relu_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  double slope;
  int64_t accumulate;
} kassay_leaky_relu_backward_args;
KASSAY_OP(leaky_relu_backward, args.slope = 0.1)

typedef struct kassay_tanh_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
} kassay_tanh_args;
KASSAY_OP(tanh, )

typedef struct kassay_tanh_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  int64_t accumulate;
} kassay_tanh_backward_args;
KASSAY_OP(tanh_backward, )

typedef struct kassay_sigmoid_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
} kassay_sigmoid_args;
KASSAY_OP(sigmoid, )

typedef struct kassay_sigmoid_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  int64_t accumulate;
} kassay_sigmoid_backward_args;
KASSAY_OP(sigmoid_backward, )

typedef struct kassay_softplus_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
} kassay_softplus_args;
KASSAY_OP(softplus, )

typedef struct kassay_softplus_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  int64_t accumulate;
} kassay_softplus_backward_args;
KASSAY_OP(softplus_backward, )

typedef struct kassay_exp_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
  double limit;
} kassay_exp_args;
KASSAY_OP(exp, args.limit = HUGE_VAL)

typedef struct kassay_exp_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  double limit;
  int64_t accumulate;
} kassay_exp_backward_args;
KASSAY_OP(exp_backward, args.limit = HUGE_VAL)

typedef struct kassay_log_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
  double eps;
} kassay_log_args;
KASSAY_OP(log, )

typedef struct kassay_log_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  double eps;
  int64_t accumulate;
} kassay_log_backward_args;
KASSAY_OP(log_backward, )

typedef struct kassay_sqrt_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
} kassay_sqrt_args;
KASSAY_OP(sqrt, )

typedef struct kassay_sqrt_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be x or dy */
  int64_t accumulate;
} kassay_sqrt_backward_args;
KASSAY_OP(sqrt_backward, )

typedef struct kassay_sigmoid_backward_from_output_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* y;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be y or dy */
  int64_t accumulate;
} kassay_sigmoid_backward_from_output_args;
KASSAY_OP(sigmoid_backward_from_output, )

typedef struct kassay_tanh_backward_from_output_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* y;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be y or dy */
  int64_t accumulate;
} kassay_tanh_backward_from_output_args;
KASSAY_OP(tanh_backward_from_output, )

typedef struct kassay_neg_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
} kassay_neg_args;
KASSAY_OP(neg, )

typedef struct kassay_scale_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
  double value;
} kassay_scale_args;
KASSAY_OP(scale, args.value = 1)

typedef struct kassay_add_scalar_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
  double value;
} kassay_add_scalar_args;
KASSAY_OP(add_scalar, )

typedef struct kassay_pow_scalar_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols]; may be x */
  double value;
} kassay_pow_scalar_args;
KASSAY_OP(pow_scalar, args.value = 1)

typedef struct kassay_fill_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* y; /* [rows, cols] */
  double value;
} kassay_fill_args;
KASSAY_OP(fill, )

typedef struct kassay_cast_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols], of any storage type; may be x, if its elements are as large */
} kassay_cast_args;
KASSAY_OP(cast, )

typedef struct kassay_axpby_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, cols] */
  const DLTensor* y; /* [rows, cols], updated; may be x */
  double alpha;
  double beta;
} kassay_axpby_args;
KASSAY_OP(axpby, args.alpha = 1; args.beta = 1)

typedef struct kassay_scale_rows_cols_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;         /* [rows, cols] */
  const DLTensor* row_scale; /* [rows], optional */
  const DLTensor* col_scale; /* [cols], optional */
  const DLTensor* y;         /* [rows, cols], updated; may be x */
  double alpha;
  double beta;
  int64_t sign;
  int64_t abs;
  int64_t lower;
} kassay_scale_rows_cols_args;
KASSAY_OP(scale_rows_cols, args.alpha = 1)

typedef struct kassay_add_row_position_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;        /* [rows, cols], f32 */
  const DLTensor* row;      /* [cols], f32 */
  const DLTensor* position; /* [rows, cols], f32 */
  const DLTensor* y;        /* [rows, cols], f32; may be x or position */
} kassay_add_row_position_args;
KASSAY_OP(add_row_position, )

typedef struct kassay_ode_step_bf16_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* state;    /* [rows, cols], f32 */
  const DLTensor* velocity; /* [rows, cols], f32 */
  const DLTensor* y;        /* [rows, cols], f32; may be state or velocity */
  double step;
} kassay_ode_step_bf16_args;
KASSAY_OP(ode_step_bf16, args.step = 1)

typedef struct kassay_increment_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* values; /* [n], u32, updated */
  int64_t amount;
} kassay_increment_args;
KASSAY_OP(increment, args.amount = 1)

typedef struct kassay_randn_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* y; /* [rows, cols] */
  int64_t seed;
} kassay_randn_args;
KASSAY_OP(randn, )
