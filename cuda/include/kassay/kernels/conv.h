#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_depthwise_conv1d_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, channels] */
  const DLTensor* w; /* [taps, channels] */
  const DLTensor* y; /* [rows, channels] */
  int64_t seg;       /* 0 stands for all rows */
} kassay_depthwise_conv1d_args;
KASSAY_OP(depthwise_conv1d, )

typedef struct kassay_depthwise_conv1d_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;  /* [rows, channels] */
  const DLTensor* w;  /* [taps, channels] */
  const DLTensor* dy; /* [rows, channels] */
  const DLTensor* dx; /* [rows, channels], optional */
  const DLTensor* dw; /* [taps, channels], f32, optional */
  int64_t seg;        /* 0 stands for all rows */
  int64_t accumulate;
} kassay_depthwise_conv1d_backward_args;
KASSAY_OP(depthwise_conv1d_backward, )
