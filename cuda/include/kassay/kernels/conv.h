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

typedef struct kassay_im2col1d_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [rows, channels] */
  const DLTensor* y; /* [out_rows, taps * channels], f32, f16 or bf16 */
  int64_t taps;
  int64_t seg; /* 0 stands for all rows */
  int64_t dilation;
  int64_t padding; /* -1 stands for (taps - 1) * dilation / 2 */
  int64_t growth;  /* the rows that a segment gains, or loses if negative */
} kassay_im2col1d_args;
KASSAY_OP(im2col1d, args.taps = args.dilation = 1; args.padding = -1)

typedef struct kassay_col2im1d_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [out_rows, taps * channels] */
  const DLTensor* y; /* [rows, channels], f32, f16 or bf16 */
  int64_t taps;
  int64_t seg; /* 0 stands for all rows */
  int64_t dilation;
  int64_t padding; /* -1 stands for (taps - 1) * dilation / 2 */
  int64_t growth;  /* the rows that a segment gains, or loses if negative */
  int64_t accumulate;
} kassay_col2im1d_args;
KASSAY_OP(col2im1d, args.taps = args.dilation = 1; args.padding = -1)

typedef struct kassay_im2col2d_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [batch, channels, height, width] */
  const DLTensor* y; /* [batch, channels * kernel_h * kernel_w, out_height * out_width] */
  int64_t kernel_h, kernel_w;
  int64_t stride_h, stride_w;
  int64_t padding_h, padding_w;
  int64_t dilation_h, dilation_w;
} kassay_im2col2d_args;
KASSAY_OP(im2col2d, args.kernel_h = args.kernel_w = 1; args.stride_h = args.stride_w = 1;
          args.dilation_h = args.dilation_w = 1)

typedef struct kassay_col2im2d_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [batch, channels * kernel_h * kernel_w, out_height * out_width] */
  const DLTensor* y; /* [batch, channels, height, width] */
  int64_t kernel_h, kernel_w;
  int64_t stride_h, stride_w;
  int64_t padding_h, padding_w;
  int64_t dilation_h, dilation_w;
  int64_t accumulate;
} kassay_col2im2d_args;
KASSAY_OP(col2im2d, args.kernel_h = args.kernel_w = 1; args.stride_h = args.stride_w = 1;
          args.dilation_h = args.dilation_w = 1)

typedef struct kassay_max_pool2d_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;       /* [batch, channels, height, width] */
  const DLTensor* y;       /* [batch, channels, out_height, out_width] */
  const DLTensor* indices; /* y's shape, u32, optional */
  int64_t kernel_h, kernel_w;
  int64_t stride_h, stride_w; /* -1 stands for the kernel's size */
  int64_t padding_h, padding_w;
  int64_t dilation_h, dilation_w;
  int64_t ceil_mode;
} kassay_max_pool2d_args;
KASSAY_OP(max_pool2d, args.kernel_h = args.kernel_w = 1; args.stride_h = args.stride_w = -1;
          args.dilation_h = args.dilation_w = 1)

typedef struct kassay_max_pool2d_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* indices; /* [batch, channels, out_height, out_width], u32 */
  const DLTensor* dy;      /* [batch, channels, out_height, out_width] */
  const DLTensor* dx;      /* [batch, channels, height, width], optional */
  int64_t kernel_h, kernel_w;
  int64_t stride_h, stride_w; /* -1 stands for the kernel's size */
  int64_t padding_h, padding_w;
  int64_t dilation_h, dilation_w;
  int64_t ceil_mode;
  int64_t accumulate;
} kassay_max_pool2d_backward_args;
KASSAY_OP(max_pool2d_backward, args.kernel_h = args.kernel_w = 1;
          args.stride_h = args.stride_w = -1; args.dilation_h = args.dilation_w = 1)

typedef struct kassay_avg_pool2d_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [batch, channels, height, width] */
  const DLTensor* y; /* [batch, channels, out_height, out_width] */
  int64_t kernel_h, kernel_w;
  int64_t stride_h, stride_w; /* -1 stands for the kernel's size */
  int64_t padding_h, padding_w;
  int64_t ceil_mode;
  int64_t count_include_pad;
} kassay_avg_pool2d_args;
KASSAY_OP(avg_pool2d, args.kernel_h = args.kernel_w = 1; args.stride_h = args.stride_w = -1;
          args.count_include_pad = 1)

typedef struct kassay_avg_pool2d_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* dy; /* [batch, channels, out_height, out_width] */
  const DLTensor* dx; /* [batch, channels, height, width], optional */
  int64_t kernel_h, kernel_w;
  int64_t stride_h, stride_w; /* -1 stands for the kernel's size */
  int64_t padding_h, padding_w;
  int64_t ceil_mode;
  int64_t count_include_pad;
  int64_t accumulate;
} kassay_avg_pool2d_backward_args;
KASSAY_OP(avg_pool2d_backward, args.kernel_h = args.kernel_w = 1;
          args.stride_h = args.stride_w = -1; args.count_include_pad = 1)
