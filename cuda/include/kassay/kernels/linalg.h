/* Dense linear algebra in f32. A `status` is a u32 on the device: 0, or the pivot that failed,
 * counted from 1. */
#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_gemm_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a; /* [m, k], or [k, m] with trans_a */
  const DLTensor* b; /* [k, n], or [n, k] with trans_b */
  const DLTensor* e; /* [m, n], optional */
  const DLTensor* c; /* [m, n] */
  double alpha;
  double beta;
  int64_t trans_a;
  int64_t trans_b;
  int64_t lower;
} kassay_gemm_args;
KASSAY_OP(gemm, args.alpha = 1)

typedef struct kassay_cholesky_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a;      /* [n, n] */
  const DLTensor* l;      /* [n, n]; may be a */
  const DLTensor* status; /* [1], optional */
} kassay_cholesky_args;
KASSAY_OP(cholesky, )

typedef struct kassay_cholesky_solve_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* l;      /* [n, n] */
  const DLTensor* b;      /* [n] */
  const DLTensor* x;      /* [n]; may be b */
  const DLTensor* status; /* [1], optional */
} kassay_cholesky_solve_args;
KASSAY_OP(cholesky_solve, )

typedef struct kassay_triangular_inverse_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* l;      /* [n, n] */
  const DLTensor* x;      /* [n, n]; may be l */
  const DLTensor* status; /* [1], optional */
} kassay_triangular_inverse_args;
KASSAY_OP(triangular_inverse, )

typedef struct kassay_equilibrate_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a;    /* [n, n] */
  const DLTensor* d;    /* [n] */
  const DLTensor* perm; /* [n], u32, optional */
  const DLTensor* f;    /* [n, n] */
  double ridge;
} kassay_equilibrate_args;
KASSAY_OP(equilibrate, )

typedef struct kassay_inverse_factor_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x; /* [n, n] */
  const DLTensor* d; /* [n] */
  const DLTensor* u; /* [n, n] */
} kassay_inverse_factor_args;
KASSAY_OP(inverse_factor, )

typedef struct kassay_solve_2x2_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a00; /* [n] */
  const DLTensor* a01; /* [n]; with a11, b1 and x1, absent for 1 x 1 systems */
  const DLTensor* a11; /* [n] */
  const DLTensor* b0;  /* [n] */
  const DLTensor* b1;  /* [n] */
  const DLTensor* x0;  /* [n] */
  const DLTensor* x1;  /* [n] */
} kassay_solve_2x2_args;
KASSAY_OP(solve_2x2, )

typedef struct kassay_spd_solve_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a;      /* [n, n] */
  const DLTensor* b;      /* [n] */
  const DLTensor* x;      /* [n]; may be b */
  const DLTensor* ridge;  /* [1], optional */
  const DLTensor* status; /* [1], optional; not 0 when it gave up */
  double relative_ridge;
} kassay_spd_solve_args;
KASSAY_OP(spd_solve, args.relative_ridge = 1e-10)

typedef struct kassay_tridiagonalize_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a;   /* [n, n] */
  const DLTensor* d;   /* [n] */
  const DLTensor* e;   /* [max(n - 1, 0)] */
  const DLTensor* v;   /* [n, n], optional; may be a */
  const DLTensor* tau; /* [max(n - 1, 0)]; present just when v is */
} kassay_tridiagonalize_args;
KASSAY_OP(tridiagonalize, )

typedef struct kassay_eigh_top_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* a;       /* [n, n] */
  const DLTensor* values;  /* [top] */
  const DLTensor* vectors; /* [n, top], optional */
  int64_t top;             /* -1 stands for n */
} kassay_eigh_top_args;
KASSAY_OP(eigh_top, args.top = -1)
