// The chunked delta rule on Hopper. Operands have been validated.
#pragma once

#include "cuda/delta/backward.cuh"

namespace kassay::cuda::sm90 {

// These kernels round otherwise than those for sm_80, so the choice cannot depend on a layout or on
// the batch. Small heads and short sequences would leave their tiles mostly empty.
inline bool suits(const DeltaShape& shape) {
  const auto fits = [](int size) { return size > 32 && size % 8 == 0; };
  return fits(shape.key_size) && shape.key_size <= 128 && fits(shape.value_size) &&
         (shape.is_ragged || shape.steps > 32) && is_hopper();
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
