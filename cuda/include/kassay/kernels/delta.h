#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_delta_gates_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* b;       /* [rows, heads] */
  const DLTensor* a;       /* [rows, heads] */
  const DLTensor* a_log;   /* [heads] */
  const DLTensor* dt_bias; /* [heads] */
  const DLTensor* beta;    /* [rows, heads] */
  const DLTensor* g;       /* [rows, heads], of any storage type */
} kassay_delta_gates_args;
KASSAY_OP(delta_gates, )

/* value_heads is a multiple of heads, and key_size is from 1 to 256. g and the states share one
 * storage type, which need not be that of the others. With offsets, the first axis of q, k, v, g,
 * beta and y has size 1, and the sequences lie end to end along steps. */
typedef struct kassay_delta_rule_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* q;             /* [batch, steps, heads, key_size] */
  const DLTensor* k;             /* as q */
  const DLTensor* v;             /* [batch, steps, value_heads, value_size] */
  const DLTensor* g;             /* [batch, steps, value_heads] */
  const DLTensor* beta;          /* [batch, steps, value_heads] */
  const DLTensor* initial_state; /* [batch, value_heads, key_size, value_size], optional */
  const DLTensor* offsets;       /* [batch + 1], u32, optional */
  const DLTensor* y;             /* as v */
  const DLTensor* final_state;   /* as initial_state, optional; may be initial_state */
  double scale;                  /* -1 stands for 1 / sqrt(key_size) */
  int64_t l2norm;
  double eps;
} kassay_delta_rule_args;
KASSAY_OP(delta_rule, args.scale = -1)

/* For f16 and bf16. */
typedef kassay_delta_rule_args kassay_delta_rule_chunked_args;
KASSAY_OP(delta_rule_chunked, args.scale = -1)

typedef struct kassay_delta_rule_decode_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* q;             /* [batch, heads, key_size] */
  const DLTensor* k;             /* as q */
  const DLTensor* v;             /* [batch, value_heads, value_size] */
  const DLTensor* g;             /* [batch, value_heads] */
  const DLTensor* beta;          /* [batch, value_heads] */
  const DLTensor* initial_state; /* [batch, value_heads, key_size, value_size] */
  const DLTensor* y;             /* as v */
  const DLTensor* final_state;   /* as initial_state, optional; may be initial_state */
  double scale;
  int64_t l2norm;
  double eps;
} kassay_delta_rule_decode_args;
KASSAY_OP(delta_rule_decode, args.scale = -1)
