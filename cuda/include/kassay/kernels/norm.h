#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_layer_norm_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;     /* [rows, cols] */
  const DLTensor* gamma; /* [cols], optional */
  const DLTensor* beta;  /* [cols], optional */
  const DLTensor* y;     /* [rows, cols]; may be x */
  const DLTensor* mean;  /* [rows], f32, optional */
  const DLTensor* rstd;  /* [rows], f32, optional */
  double eps;
} kassay_layer_norm_args;
KASSAY_OP(layer_norm, args.eps = 1e-5)

typedef struct kassay_layer_norm_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;      /* [rows, cols] */
  const DLTensor* gamma;  /* [cols], optional */
  const DLTensor* mean;   /* [rows], f32, optional */
  const DLTensor* rstd;   /* [rows], f32, optional */
  const DLTensor* dy;     /* [rows, cols] */
  const DLTensor* dx;     /* [rows, cols], optional */
  const DLTensor* dgamma; /* [cols], f32, optional */
  const DLTensor* dbeta;  /* [cols], f32, optional */
  double eps;
  int64_t accumulate;
} kassay_layer_norm_backward_args;
KASSAY_OP(layer_norm_backward, args.eps = 1e-5)
