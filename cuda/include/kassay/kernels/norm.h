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

typedef struct kassay_layer_norm_backward_from_output_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* y;    /* [rows, cols], from layer_norm without gamma and beta */
  const DLTensor* rstd; /* [rows], f32 */
  const DLTensor* dy;   /* [rows, cols] */
  const DLTensor* dx;   /* [rows, cols], optional; may be dy */
  int64_t accumulate;
} kassay_layer_norm_backward_from_output_args;
KASSAY_OP(layer_norm_backward_from_output, )

typedef struct kassay_rms_norm_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;     /* [rows, cols] */
  const DLTensor* gamma; /* [cols], optional */
  const DLTensor* y;     /* [rows, cols]; may be x */
  const DLTensor* rstd;  /* [rows], f32, optional */
  double eps;
} kassay_rms_norm_args;
KASSAY_OP(rms_norm, args.eps = 1e-6)

typedef struct kassay_rms_norm_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;      /* [rows, cols] */
  const DLTensor* gamma;  /* [cols], optional */
  const DLTensor* rstd;   /* [rows], f32, optional */
  const DLTensor* dy;     /* [rows, cols] */
  const DLTensor* dx;     /* [rows, cols], optional */
  const DLTensor* dgamma; /* [cols], f32, optional */
  double eps;
  int64_t accumulate;
} kassay_rms_norm_backward_args;
KASSAY_OP(rms_norm_backward, args.eps = 1e-6)

typedef struct kassay_add_rms_norm_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;        /* [rows, cols] */
  const DLTensor* update;   /* [rows, cols], optional */
  const DLTensor* gamma;    /* [cols], optional */
  const DLTensor* residual; /* [rows, cols]; may be x */
  const DLTensor* y;        /* [rows, cols]; may be update */
  const DLTensor* rstd;     /* [rows], f32, optional */
  double eps;
} kassay_add_rms_norm_args;
KASSAY_OP(add_rms_norm, args.eps = 1e-6)

/* Batch norm takes NCHW with H and W as one axis, `pixels`. */
typedef struct kassay_batch_norm_stats_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;        /* [batch, channels, pixels] */
  const DLTensor* mean;     /* [channels], f32 */
  const DLTensor* variance; /* [channels], f32 */
} kassay_batch_norm_stats_args;
KASSAY_OP(batch_norm_stats, )

typedef struct kassay_batch_norm_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;        /* [batch, channels, pixels] */
  const DLTensor* mean;     /* [channels], f32 */
  const DLTensor* variance; /* [channels], f32 */
  const DLTensor* gamma;    /* [channels], optional */
  const DLTensor* beta;     /* [channels], optional */
  const DLTensor* y;        /* [batch, channels, pixels]; may be x */
  double eps;
} kassay_batch_norm_args;
KASSAY_OP(batch_norm, args.eps = 1e-5)

typedef struct kassay_batch_norm_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;        /* [batch, channels, pixels] */
  const DLTensor* mean;     /* [channels], f32 */
  const DLTensor* variance; /* [channels], f32 */
  const DLTensor* gamma;    /* [channels], optional */
  const DLTensor* dy;       /* [batch, channels, pixels] */
  const DLTensor* dx;       /* [batch, channels, pixels], optional; may be dy */
  const DLTensor* dgamma;   /* [channels], f32, optional */
  const DLTensor* dbeta;    /* [channels], f32, optional */
  double eps;
  int64_t frozen; /* mean and variance are constants, and not x's own */
  int64_t accumulate;
} kassay_batch_norm_backward_args;
KASSAY_OP(batch_norm_backward, args.eps = 1e-5)
