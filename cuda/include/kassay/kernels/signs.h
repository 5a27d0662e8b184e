/* Searches over signs of +1 and -1, in f32. */
#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_flip_output_signs_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* b;         /* [rows, rank] */
  const DLTensor* q;         /* [rank, rank] */
  const DLTensor* row_scale; /* [rows] */
  const DLTensor* col_scale; /* [rank] */
  const DLTensor* s;         /* [rows, rank], updated */
  const DLTensor* qs;        /* [rows, rank], updated */
  const DLTensor* flips;     /* [1], u32, optional */
  double tolerance;
} kassay_flip_output_signs_args;
KASSAY_OP(flip_output_signs, args.tolerance = 1e-6)

typedef struct kassay_search_input_signs_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* k;     /* [rank, rank]; rank is at most 4096 */
  const DLTensor* ks;    /* [n, rank] */
  const DLTensor* u;     /* [n, n] */
  const DLTensor* b;     /* [n, rank], updated */
  const DLTensor* s;     /* [n, rank], updated */
  const DLTensor* g;     /* [end - begin] */
  const DLTensor* e;     /* [end - begin, rank] */
  const DLTensor* flips; /* [1], u32, optional */
  int64_t begin;
  int64_t end;       /* -1 stands for n */
  int64_t max_flips; /* -1 stands for 4 * rank */
  double tolerance;
} kassay_search_input_signs_args;
KASSAY_OP(search_input_signs, args.end = args.max_flips = -1; args.tolerance = 1e-6)
