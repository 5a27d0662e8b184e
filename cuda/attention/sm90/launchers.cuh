// Attention on Hopper. Operands have been validated.
#pragma once

#include "cuda/attention/backward.cuh"

namespace kassay::cuda::sm90 {

// These kernels round otherwise than those for sm_80, so the choice cannot depend on a layout or on
// the batch. Small heads and short sequences would leave their tiles mostly empty.
inline bool suits(const Call& call, const AttentionShape& shape) {
  return call.storage() != Type::f32 && shape.head_size > 32 && shape.head_size % 8 == 0 &&
         (shape.is_ragged() || Size{shape.queries} * shape.keys > 64 * 64) && is_hopper();
}

void run_attention(const Call& call, const ForwardOperands& operands, const AttentionShape& shape);

void run_query_gradients(const Call& call, const BackwardOperands& operands,
                         const AttentionShape& shape);
void run_key_gradients(const Call& call, const BackwardOperands& operands,
                       const AttentionShape& shape);

}  // namespace kassay::cuda::sm90
