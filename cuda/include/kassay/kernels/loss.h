#pragma once

#include "kassay/kernels/abi.h"

typedef enum kassay_norm { KASSAY_L1 = 0, KASSAY_L2 = 1 } kassay_norm;

typedef struct kassay_masked_loss_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;         /* [rows, cols] */
  const DLTensor* target;    /* [rows, cols] */
  const DLTensor* weight;    /* [rows], optional */
  const DLTensor* col_limit; /* [ceil(rows / seg)], u32, optional */
  const DLTensor* loss;      /* [1], f32 */
  const DLTensor* dx;        /* [rows, cols], optional; may be x */
  int64_t seg;               /* 0 stands for all rows */
  int64_t norm;              /* a kassay_norm */
  double scale;
} kassay_masked_loss_args;
KASSAY_OP(masked_loss, args.scale = 1)

typedef struct kassay_bce_with_logits_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;      /* [n] */
  const DLTensor* target; /* [n] */
  const DLTensor* loss;   /* [1], f32 */
  const DLTensor* dx;     /* [n], optional; may be x */
} kassay_bce_with_logits_args;
KASSAY_OP(bce_with_logits, )
