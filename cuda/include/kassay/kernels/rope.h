#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_rope_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;   /* [rows, heads * head_size] */
  const DLTensor* cos; /* [positions, head_size / 2], f32; optional, together with sin */
  const DLTensor* sin;
  const DLTensor* y; /* as x; may be x */
  int64_t heads;
  int64_t seg;   /* rows to a sequence; 0 for all */
  int64_t start; /* the position of each sequence's first row */
  double base;   /* unused with tables */
  int64_t accumulate;
} kassay_rope_args;
KASSAY_OP(rope, args.heads = 1; args.base = 10000)

typedef struct kassay_rope_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* dy;  /* [rows, heads * head_size] */
  const DLTensor* cos; /* [positions, head_size / 2], f32; optional, together with sin */
  const DLTensor* sin;
  const DLTensor* dx; /* as dy, optional; may be dy */
  int64_t heads;
  int64_t seg;
  int64_t start;
  double base;
  int64_t accumulate;
} kassay_rope_backward_args;
KASSAY_OP(rope_backward, args.heads = 1; args.base = 10000)

typedef struct kassay_qk_norm_rope_cache_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* qkv;      /* [(heads + 2 * kv_heads) * head_size] */
  const DLTensor* q_gamma;  /* [head_size], optional */
  const DLTensor* k_gamma;  /* [head_size], optional */
  const DLTensor* cos;      /* [table_rows, head_size / 2], f32 */
  const DLTensor* sin;      /* as cos */
  const DLTensor* position; /* [1], u32 */
  const DLTensor* q;        /* [heads * head_size] */
  const DLTensor* k_cache;  /* [capacity, kv_heads * head_size], of any storage type */
  const DLTensor* v_cache;  /* as k_cache */
  int64_t heads;
  int64_t kv_heads;
  double eps;
} kassay_qk_norm_rope_cache_args;
KASSAY_OP(qk_norm_rope_cache, args.heads = 1; args.kv_heads = 1; args.eps = 1e-6)

typedef struct kassay_qkv_norm_rope_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* qkv;     /* [rows, (heads + 2 * kv_heads) * head_size] */
  const DLTensor* q_gamma; /* [head_size], optional */
  const DLTensor* k_gamma; /* [head_size], optional */
  const DLTensor* cos;     /* [rows, head_size / 2], f32 */
  const DLTensor* sin;     /* as cos */
  const DLTensor* q;       /* [rows, heads * head_size], of any storage type */
  const DLTensor* k_cache; /* [prefix + rows or more, kv_heads * head_size], of q's type */
  const DLTensor* v_cache; /* as k_cache */
  int64_t heads;
  int64_t kv_heads;
  int64_t prefix; /* rows of the caches before the first token's */
  double eps;
} kassay_qkv_norm_rope_args;
KASSAY_OP(qkv_norm_rope, args.heads = 1; args.kv_heads = 1; args.eps = 1e-6)
