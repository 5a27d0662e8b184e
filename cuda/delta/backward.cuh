// What the stages of the delta rule's backward pass to each other. backward.cu explains them.
#pragma once

#include "cuda/delta/chunk.cuh"

namespace kassay::cuda {

// The steps between two saved states, counted from the sequence's start.
inline constexpr int kSpan = 64;

// A state for each span and value head, transposed, in squares of 16 × 16. Each square is the 32
// lanes' right operands. An item's spans take the slots from first_slot() on, which needs no sum
// over the items before.
struct SavedStates {
  uint4* data;
  Size value_heads;
  int value_squares, key_squares;

  __device__ static Size first_slot(const DeltaShape& shape, Size item) {
    return shape.start_of(item) / kSpan + item;
  }
  __device__ uint4* at(Size slot, Size value_head, int column) const {
    const Size square = (slot * value_heads + value_head) * value_squares + column / 16;
    return data + square * key_squares * kWarp + lane_index();
  }
};

struct DeltaBackward {
  DeltaProblem forward;  // with q and k normalised
  Tensor dy, dfinal_state, dv, dg, dbeta, dinitial_state;
  Tensor changes, dchanges;  // rows of whole packs
  Tensor dqueries, dkeys;    // each value head's share, in f32, in rows of whole pairs
  SavedStates states;        // at the start of a span
  SavedStates dstates;       // at its end
  Size slots;
};

// Writes changes, dchanges, both kinds of states, dv and dinitial_state.
void scan_both_ways(const Call& call, const DeltaBackward& p);
// Writes dqueries, dkeys, dg and dbeta.
void differentiate_spans(const Call& call, const DeltaBackward& p);

}  // namespace kassay::cuda
