/* All tensors are f32. A complex one is two planes, and bins is n / 2 + 1. Frame f of a signal
 * starts at sample f * hop - n / 2; a hop of -1 stands for max(n / 4, 1). */
#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_fft_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x_re; /* [rows, n]; n is up to 16384, with factors 2, 3 and 5 */
  const DLTensor* x_im; /* [rows, n] */
  const DLTensor* y_re; /* [rows, n]; may be x_re */
  const DLTensor* y_im; /* [rows, n]; may be x_im */
  int64_t inverse;
} kassay_fft_args;
KASSAY_OP(fft, )

typedef struct kassay_frame_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;      /* [batch, length] */
  const DLTensor* window; /* [n] */
  const DLTensor* gain;   /* [length], optional */
  const DLTensor* y;      /* [batch, frames, n] */
  const DLTensor* y_im;   /* [batch, frames, n], optional: zeros */
  int64_t n;
  int64_t hop;
} kassay_frame_args;
KASSAY_OP(frame, args.n = 1; args.hop = -1)

typedef struct kassay_half_spectrum_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x_re; /* [rows, n]; n is even */
  const DLTensor* x_im; /* [rows, n] */
  const DLTensor* y_re; /* [rows, bins] */
  const DLTensor* y_im; /* [rows, bins] */
  double scale;
  double edge_weight;
  int64_t real_edges;
} kassay_half_spectrum_args;
KASSAY_OP(half_spectrum, args.scale = 1; args.edge_weight = 1)

typedef struct kassay_hermitian_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x_re; /* [rows, bins] */
  const DLTensor* x_im; /* [rows, bins] */
  const DLTensor* y_re; /* [rows, n]; n is even */
  const DLTensor* y_im; /* [rows, n] */
  double scale;
  double edge_weight;
} kassay_hermitian_args;
KASSAY_OP(hermitian, args.scale = 1; args.edge_weight = 1)

typedef struct kassay_overlap_add_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;      /* [batch, frames, n] */
  const DLTensor* window; /* [n] */
  const DLTensor* gain;   /* [length], optional */
  const DLTensor* y;      /* [batch, length] */
  int64_t hop;
  double scale;
  int64_t accumulate;
} kassay_overlap_add_args;
KASSAY_OP(overlap_add, args.hop = -1; args.scale = 1)

typedef struct kassay_stft_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* x;      /* [batch, length] */
  const DLTensor* window; /* [n] */
  const DLTensor* re;     /* [batch, frames, bins]; 1 + length / hop frames is usual */
  const DLTensor* im;     /* [batch, frames, bins] */
  int64_t n;              /* even, and a length that fft takes */
  int64_t hop;
  double scale;
} kassay_stft_args;
KASSAY_OP(stft, args.n = 2; args.hop = -1; args.scale = 1)

typedef struct kassay_stft_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* dre;    /* [batch, frames, bins] */
  const DLTensor* dim;    /* [batch, frames, bins] */
  const DLTensor* window; /* [n] */
  const DLTensor* dx;     /* [batch, length], optional */
  int64_t n;
  int64_t hop;
  double scale;
  int64_t accumulate;
} kassay_stft_backward_args;
KASSAY_OP(stft_backward, args.n = 2; args.hop = -1; args.scale = 1)

typedef struct kassay_istft_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* re;     /* [batch, frames, bins] */
  const DLTensor* im;     /* [batch, frames, bins] */
  const DLTensor* window; /* [n] */
  const DLTensor* y;      /* [batch, length] */
  int64_t n;              /* even, and a length that fft takes */
  int64_t hop;
  double scale;
} kassay_istft_args;
KASSAY_OP(istft, args.n = 2; args.hop = -1; args.scale = 1)

typedef struct kassay_istft_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* dy;     /* [batch, length] */
  const DLTensor* window; /* [n] */
  const DLTensor* dre;    /* [batch, frames, bins], optional */
  const DLTensor* dim;    /* [batch, frames, bins], optional */
  int64_t n;
  int64_t hop;
  double scale;
  int64_t accumulate;
} kassay_istft_backward_args;
KASSAY_OP(istft_backward, args.n = 2; args.hop = -1; args.scale = 1)

typedef struct kassay_magnitude_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* re; /* [rows, bins] */
  const DLTensor* im; /* [rows, bins] */
  const DLTensor* y;  /* [rows, bins]; may be re or im */
  double eps;
} kassay_magnitude_args;
KASSAY_OP(magnitude, args.eps = 1e-9)

typedef struct kassay_magnitude_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* re;  /* [rows, bins] */
  const DLTensor* im;  /* [rows, bins] */
  const DLTensor* y;   /* [rows, bins], optional */
  const DLTensor* dy;  /* [rows, bins] */
  const DLTensor* dre; /* [rows, bins], optional; may be re */
  const DLTensor* dim; /* [rows, bins], optional; may be im */
  double eps;
  int64_t accumulate;
} kassay_magnitude_backward_args;
KASSAY_OP(magnitude_backward, args.eps = 1e-9)

typedef struct kassay_source_filter_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* harmonic_gain; /* [rows, bins], as are all inputs; a logarithm */
  const DLTensor* noise_gain;    /* a logarithm */
  const DLTensor* phase_re;
  const DLTensor* phase_im;
  const DLTensor* harmonic_re;
  const DLTensor* harmonic_im;
  const DLTensor* noise_re;
  const DLTensor* noise_im;
  const DLTensor* y; /* [rows, 2 * bins]: real parts, then imaginary */
  double limit;
  double eps;
} kassay_source_filter_args;
KASSAY_OP(source_filter, args.limit = 10; args.eps = 1e-6)

typedef struct kassay_source_filter_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* harmonic_gain; /* [rows, bins], as are all but dy */
  const DLTensor* noise_gain;
  const DLTensor* phase_re;
  const DLTensor* phase_im;
  const DLTensor* harmonic_re;
  const DLTensor* harmonic_im;
  const DLTensor* noise_re;
  const DLTensor* noise_im;
  const DLTensor* dy;             /* [rows, 2 * bins] */
  const DLTensor* dharmonic_gain; /* optional */
  const DLTensor* dnoise_gain;    /* optional */
  const DLTensor* dphase_re;      /* optional */
  const DLTensor* dphase_im;      /* optional */
  double limit;
  double eps;
  int64_t accumulate;
} kassay_source_filter_backward_args;
KASSAY_OP(source_filter_backward, args.limit = 10; args.eps = 1e-6)

typedef struct kassay_harmonic_source_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* phase;     /* [batch, length], in radians */
  const DLTensor* pitch;     /* [batch, length], in the unit of top */
  const DLTensor* amplitude; /* [batch, length] */
  const DLTensor* y;         /* [batch, length]; may be phase */
  double top;
  double level;
} kassay_harmonic_source_args;
KASSAY_OP(harmonic_source, args.top = 20000; args.level = 1)
