// What the two roles of the spans' kernel share. spans.cu explains them.
#pragma once

#include "cuda/delta/sm90/steps.cuh"

namespace kassay::cuda::sm90 {

using SpanRoles = Roles<2, 232>;
inline constexpr int kConsumerThreads = SpanRoles::kWarps * kWarp;
inline constexpr int kSpanStages = 3;

// 64 columns of everything that has the values' size.
template <int Width>
struct ValueTiles {
  StepTile<> dy, residuals, dchanges;
  StepTile<Width> state, dstate;
};

struct SpanGates {
  PerStep log_decay, beta;
};

// Where there are two of something, they are for q and k, or for each warpgroup.
template <int Width>
struct SpanShared {
  ValueTiles<Width> values[kSpanStages];
  StepTile<Width> keys[2];  // normalised
  StepTile<> pairs[2];      // reads, and −β recalls
  SpanGates gates[kSpanStages];
  PerStep normalisers[2], is_unit[2];
  PerStep into[2], to_end[2], along[2][2];
  float through[SpanRoles::kWarps];
  Ring<kSpanStages, ReadBy::kThreads> value_ring, gate_ring;
};

template <class T>
struct Spans {
  Boxes dy, residuals, dchanges, states, dstates;
  DeltaOperands<T> x;
  View<T> dq, dk, dv, dbeta;
  AnyView dg;
  DeltaShape shape;
  Divisor by_heads;
  Size group, jobs;
  bool all_mapped, keys_aligned, gradients_aligned;
};

struct SpanJob {
  Size slot, head;
  SpanTokens tokens;
};

}  // namespace kassay::cuda::sm90
