#pragma once

#include "kassay/kernels/abi.h"

typedef struct kassay_lstm_cell_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* input_gates;  /* [batch, 4 * hidden]: input, forget, cell and output gate */
  const DLTensor* hidden_gates; /* [batch, 4 * hidden], optional */
  const DLTensor* cx;           /* [batch, hidden] */
  const DLTensor* input_bias;   /* [4 * hidden], optional */
  const DLTensor* hidden_bias;  /* [4 * hidden], optional */
  const DLTensor* hy;           /* [batch, hidden] */
  const DLTensor* cy;           /* [batch, hidden]; may be cx */
  const DLTensor* gates;        /* [batch, 4 * hidden], optional; for the backward */
} kassay_lstm_cell_args;
KASSAY_OP(lstm_cell, )

typedef struct kassay_lstm_cell_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* gates; /* [batch, 4 * hidden] */
  const DLTensor* cx;    /* [batch, hidden] */
  const DLTensor* cy;    /* [batch, hidden] */
  const DLTensor* dhy;   /* [batch, hidden], optional */
  const DLTensor* dcy;   /* [batch, hidden], optional */
  const DLTensor*
      dinput_gates;    /* [batch, 4 * hidden], optional; also the gradient of hidden_gates */
  const DLTensor* dcx; /* [batch, hidden], optional; may be dcy */
  int64_t accumulate;
} kassay_lstm_cell_backward_args;
KASSAY_OP(lstm_cell_backward, )

typedef struct kassay_gru_cell_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* input_gates;  /* [batch, 3 * hidden]: reset, update and new gate */
  const DLTensor* hidden_gates; /* [batch, 3 * hidden] */
  const DLTensor* hx;           /* [batch, hidden] */
  const DLTensor* input_bias;   /* [3 * hidden], optional */
  const DLTensor* hidden_bias;  /* [3 * hidden], optional */
  const DLTensor* hy;           /* [batch, hidden]; may be hx */
  const DLTensor* gates;        /* [batch, 5 * hidden], optional; for the backward */
} kassay_gru_cell_args;
KASSAY_OP(gru_cell, )

typedef struct kassay_gru_cell_backward_args {
  KASSAY_ARGS_HEAD;
  const DLTensor* gates;         /* [batch, 5 * hidden] */
  const DLTensor* dhy;           /* [batch, hidden] */
  const DLTensor* dinput_gates;  /* [batch, 3 * hidden], optional */
  const DLTensor* dhidden_gates; /* [batch, 3 * hidden], optional */
  const DLTensor* dhx;           /* [batch, hidden], optional; may be dhy */
  int64_t accumulate;
} kassay_gru_cell_backward_args;
KASSAY_OP(gru_cell_backward, )
