/* Real tensors are f32. Lengths, durations, indices and the status are u32. */
#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_alignment_scores_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* dots;   /* [batch, tokens, frames] */
  const DLTensor* means;  /* [batch, tokens, features] */
  const DLTensor* mel;    /* [batch, frames, features] */
  const DLTensor* scores; /* [batch, tokens, frames]; may be dots */
} kassay_alignment_scores_args;
KASSAY_OP(alignment_scores, )

typedef struct kassay_monotonic_align_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* scores;    /* [batch, tokens, frames] */
  const DLTensor* token_len; /* [batch], optional */
  const DLTensor* frame_len; /* [batch], optional */
  const DLTensor* durations; /* [batch, tokens] */
  const DLTensor* status;    /* [batch], optional: 1 for more tokens than frames, else 0 */
} kassay_monotonic_align_args;
KASSAY_OP(monotonic_align, )

typedef struct kassay_durations_to_index_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* durations;     /* [batch, tokens] */
  const DLTensor* index;         /* [batch, frames] */
  const DLTensor* log_durations; /* [batch, tokens], optional */
} kassay_durations_to_index_args;
KASSAY_OP(durations_to_index, )
