// The chunked delta rule on Hopper. Operands have been validated.
#pragma once

#include "cuda/delta/backward.cuh"

namespace kassay::cuda::sm90 {

// These kernels round otherwise than those for sm_80, so the choice cannot depend on a layout or on
// the batch: no card has the memory for 2^30 rows of such heads. Small heads and short sequences
// would leave the tiles mostly empty.
inline bool suits(const DeltaProblem& p, Size least_steps = 33) {
  const DeltaShape& shape = p.shape;
  const auto fits = [](int size) { return size > 32 && size % 8 == 0; };
  return fits(shape.key_size) && shape.key_size <= 128 && fits(shape.value_size) &&
         shape.value_heads > 0 && p.v.rows < Size{1} << 30 &&
         (shape.is_ragged || shape.steps >= least_steps) && is_hopper();
}

// With narrow keys, the forward for sm_80 has enough blocks at once to win on more lengths.
inline bool suits_forward(const DeltaProblem& p) {
  return p.shape.key_size <= 64 ? suits(p, 256) : suits(p);
}

// Keys are padded to this with zeros.
inline int padded_width(const DeltaShape& shape) { return shape.key_size <= 64 ? 64 : 128; }

// Calls body.operator()<T, Width>().
template <class Body>
void with_width(const Call& call, const DeltaShape& shape, Body body) {
  with_half_storage(call, [&]<class T>() {
    if (padded_width(shape) == 64) return body.template operator()<T, 64>();
    body.template operator()<T, 128>();
  });
}

// What the backward's scans leave for its spans, in the storage type.
struct Scanned {
  Tensor residuals, dchanges;  // shaped as v
  // At the start and at the end of each slot's span, transposed: a row is one column of one head's
  // state. In each 32 keys, key 8b + 2t + i lies at 8t + 2b + i, so that a lane's eight are a pack.
  Tensor states, dstates;
};

void scan_forward(const Call& call, const DeltaProblem& p);
// Also writes dinitial_state.
void scan_both_ways(const Call& call, const DeltaBackward& p, const Scanned& scanned);
// Writes all the other gradients.
void differentiate_spans(const Call& call, const DeltaBackward& p, const Scanned& scanned,
                         const Tensor& dq, const Tensor& dk);

}  // namespace kassay::cuda::sm90
