#pragma once

#include "kassay/kernels/abi.h"

/* heads is a multiple of kv_heads, and head_size is from 1 to 256. */
typedef struct kassay_attention_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* q;       /* [batch, heads, queries, head_size] */
  const DLTensor* k;       /* [batch, kv_heads, keys, head_size] */
  const DLTensor* v;       /* as k */
  const DLTensor* key_len; /* [batch], u32, optional */
  const DLTensor* y;       /* as q */
  const DLTensor* lse;     /* [batch, heads, queries], f32, optional */
  double scale;            /* -1 stands for 1 / sqrt(head_size) */
  int64_t causal;
  int64_t start; /* with causal, query i sees the keys up to start + i */
} kassay_attention_args;
KASSAY_OP(attention, args.scale = -1)

typedef struct kassay_attention_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* q;
  const DLTensor* k;
  const DLTensor* v;
  const DLTensor* key_len; /* optional */
  const DLTensor* y;
  const DLTensor* lse;
  const DLTensor* dy;
  const DLTensor* dq; /* optional */
  const DLTensor* dk; /* optional */
  const DLTensor* dv; /* optional */
  double scale;
  int64_t causal;
  int64_t start;
  int64_t accumulate;
} kassay_attention_backward_args;
KASSAY_OP(attention_backward, args.scale = -1)
