#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_adam_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* g;          /* [n] */
  const DLTensor* grad_scale; /* [1], f32, optional */
  const DLTensor* p;          /* [n], updated */
  const DLTensor* m;          /* [n], f32, updated */
  const DLTensor* v;          /* [n], f32, updated */
  double lr;
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  double correction1; /* 1 - beta1^t at step t, counted from 1 */
  double correction2; /* 1 - beta2^t */
} kassay_adam_args;
KASSAY_OP(adam, args.lr = 0.001; args.beta1 = 0.9; args.beta2 = 0.999; args.eps = 1e-8;
          args.correction1 = 1; args.correction2 = 1)

typedef struct kassay_adamw_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* g;          /* [n] */
  const DLTensor* grad_scale; /* [1], f32, optional */
  const DLTensor* p;          /* [n], updated */
  const DLTensor* m;          /* [n], f32, updated */
  const DLTensor* v;          /* [n], f32, updated */
  double lr;
  double beta1;
  double beta2;
  double eps;
  double weight_decay;
  double correction1; /* 1 - beta1^t at step t, counted from 1 */
  double correction2; /* 1 - beta2^t */
} kassay_adamw_args;
KASSAY_OP(adamw, args.lr = 0.001; args.beta1 = 0.9; args.beta2 = 0.999; args.eps = 1e-8;
          args.weight_decay = 0.01; args.correction1 = 1; args.correction2 = 1)

typedef struct kassay_clip_scale_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* sum_squares; /* [n], f32 */
  const DLTensor* scale;       /* [n], f32; may be sum_squares */
  double max_norm;
} kassay_clip_scale_args;
KASSAY_OP(clip_scale, args.max_norm = 1)

typedef struct kassay_ema_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* p;       /* [n] */
  const DLTensor* average; /* [n], f32, updated */
  double decay;
} kassay_ema_args;
KASSAY_OP(ema, args.decay = 0.999)
