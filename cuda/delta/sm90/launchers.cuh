// The chunked delta rule on Hopper. Operands have been validated.
#pragma once

#include "cuda/delta/backward.cuh"

namespace kassay::cuda::sm90 {

// These kernels round otherwise than those for sm_80, so the choice cannot depend on a layout or on
// the batch: no card has the memory for 2^30 rows of such heads. Small heads would leave the tiles
// mostly empty.
inline bool suits_heads(const DeltaProblem& p) {
  const DeltaShape& shape = p.shape;
  const auto fits = [](int size) { return size > 32 && size % 8 == 0; };
  return fits(shape.key_size) && shape.key_size <= 128 && fits(shape.value_size) &&
         shape.value_heads > 0 && p.v.rows < Size{1} << 30 && is_hopper();
}

// The forward for sm_80 has several blocks on a multiprocessor, which wins on short sequences. It
// takes those of a ragged batch too, up to this length.
inline constexpr int kShortSteps = 64;

inline bool suits_forward(const DeltaProblem& p) {
  const DeltaShape& shape = p.shape;
  return shape.steps > (!p.offsets.present && shape.key_size <= 64 ? 255 : kShortSteps) &&
         suits_heads(p);
}

inline bool suits_backward(const DeltaProblem& p) {
  return (p.offsets.present || p.shape.steps > 32) && suits_heads(p);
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

// Leaves the short sequences of a ragged batch alone.
void scan_forward(const Call& call, const DeltaProblem& p);
// Also writes dinitial_state.
void scan_both_ways(const Call& call, const DeltaBackward& p, const Scanned& scanned);
// Writes all the other gradients.
void differentiate_spans(const Call& call, const DeltaBackward& p, const Scanned& scanned,
                         const Tensor& dq, const Tensor& dk);

}  // namespace kassay::cuda::sm90
