#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_mask_causal_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* mask; /* [queries, keys] */
  const DLTensor* y;    /* [batch, heads, queries, keys] */
  double fill;
} kassay_mask_causal_args;
KASSAY_OP(mask_causal, args.fill = -1e9)

typedef struct kassay_mask_padding_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* mask; /* [batch, keys] */
  const DLTensor* y;    /* [batch, heads, queries, keys] */
  double fill;
} kassay_mask_padding_args;
KASSAY_OP(mask_padding, args.fill = -1e9)

typedef struct kassay_softmax_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;       /* [rows, cols] */
  const DLTensor* key_len; /* [ceil(rows / seg)], u32, optional */
  const DLTensor* y;       /* [rows, cols]; may be x */
  int64_t seg;             /* 0 stands for all rows */
  double scale;
} kassay_softmax_args;
KASSAY_OP(softmax, args.scale = 1)

typedef struct kassay_softmax_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* y;  /* [rows, cols] */
  const DLTensor* dy; /* [rows, cols] */
  const DLTensor* dx; /* [rows, cols], optional; may be dy */
  double scale;
  int64_t accumulate;
} kassay_softmax_backward_args;
KASSAY_OP(softmax_backward, args.scale = 1)

typedef struct kassay_cross_entropy_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* logits; /* [rows, cols] */
  const DLTensor* target; /* [rows], u32; one from cols on ignores its row */
  const DLTensor* loss;   /* [rows], f32 */
  const DLTensor* probs;  /* [rows, cols], optional; may be logits */
} kassay_cross_entropy_args;
KASSAY_OP(cross_entropy, )

typedef struct kassay_cross_entropy_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* probs;   /* [rows, cols] */
  const DLTensor* target;  /* [rows], u32 */
  const DLTensor* dloss;   /* [rows], f32 */
  const DLTensor* dlogits; /* [rows, cols], optional; may be probs */
  int64_t accumulate;
} kassay_cross_entropy_backward_args;
KASSAY_OP(cross_entropy_backward, )
