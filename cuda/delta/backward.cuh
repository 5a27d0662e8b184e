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

struct SpanTokens {
  Size first;
  int count;  // 0 in a slot that no span takes
};

__device__ inline SpanTokens tokens_of_slot(const DeltaShape& shape, Size slot) {
  Size item = 0;
  for (Size high = shape.batch; high - item > 1;) {
    const Size middle = (item + high) / 2;
    (SavedStates::first_slot(shape, middle) <= slot ? item : high) = middle;
  }
  const Size span = slot - SavedStates::first_slot(shape, item);
  const Size first = shape.start_of(item) + span * kSpan;
  return {first, span < 0 ? 0 : pack_count<kSpan>(shape.start_of(item + 1) - first)};
}

// Adds to the dot products of rows g and g + 8, of which each lane of the group has a part.
template <class T>
__device__ void add_dots(Floats<2>& dots, const Fragment& a, const Square& b) {
  const Floats<8> wide = widened<T>(a);
  for_each_entry([&](int block, int index, int, int) {
    dots[index / 2] = fmaf(wide[4 * block + index], b[block][index], dots[index / 2]);
  });
}

template <class T>
__device__ void add_dots(Floats<2>& dots, const Fragment& a, const Fragment& b) {
  add_dots<T>(dots, a, __builtin_bit_cast(Square, widened<T>(b)));
}

__device__ inline float sum_of_lanes(float value, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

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
