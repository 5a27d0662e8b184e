// What the forms of the delta rule share: validated operands, and which of them a block works on.
#pragma once

#include <optional>

#include "cuda/common/mma.cuh"
#include "kassay/kernels/delta.h"

namespace kassay::cuda {

// A matrix whose storage type is only known at run time.
struct AnyView {
  void* data;
  Size stride;
  Type type;

  AnyView(const Tensor& operand) : data(operand.data), stride(operand.stride), type(operand.type) {}

  __device__ explicit operator bool() const { return data != nullptr; }
  // Calls body(pointer) with the element's address, as a pointer to its type.
  template <class Body>
  __device__ auto visit(Size row, Size col, Body body) const {
    const Size index = row * stride + col;
    if (type == Type::f32) return body(static_cast<float*>(data) + index);
    if (type == Type::f16) return body(static_cast<__half*>(data) + index);
    return body(static_cast<__nv_bfloat16*>(data) + index);
  }
  __device__ float operator()(Size row, Size col) const {
    return visit(row, col, [](const auto* element) { return static_cast<float>(*element); });
  }
};

// Some columns of one head's state, through one sequence.
struct Track {
  Size item, head, value_head;
  Size state_row;
  Size first, end;  // tokens
  int part;         // of the columns
};

inline constexpr float kLeastSquares = 1e-12F;

// Tokens are numbered through the whole batch.
struct DeltaShape {
  Size batch, steps, heads, value_heads;
  Divisor by_value_heads, by_group;
  int key_size, value_size;
  const std::uint32_t* offsets;  // in order and in range, or null
  float scale;
  bool l2norm;
  float eps;

  // The item's first token.
  __device__ Size start_of(Size item) const {
    return offsets != nullptr ? offsets[item] : item * steps;
  }

  __device__ Track track(unsigned parts) const {
    const Size state = blockIdx.x / parts;
    const auto [item, value_head] = by_value_heads.divide(state);
    return {.item = item,
            .head = by_group.divide(value_head).quotient,
            .value_head = value_head,
            .state_row = state * key_size,
            .first = start_of(item),
            .end = start_of(item + 1),
            .part = static_cast<int>(blockIdx.x % parts)};
  }

  // What a query or a key is multiplied by.
  __device__ float normaliser(float squares) const {
    return l2norm ? rsqrtf(fmaxf(squares + eps, kLeastSquares)) : 1.0F;
  }
};

struct DeltaProblem {
  Tensor q, k, v, g, beta, initial_state, y, final_state;
  DeltaShape shape;
  Tensor offsets;
};

template <class T>
struct DeltaOperands {
  View<const T> q, k, v, beta;
  View<T> y;
  AnyView g, initial_state, final_state;

  explicit DeltaOperands(const DeltaProblem& p)
      : q(p.q),
        k(p.k),
        v(p.v),
        beta(p.beta),
        y(p.y),
        g(p.g),
        initial_state(p.initial_state),
        final_state(p.final_state) {}
};

// Each validates the call, and gives nothing if the caller only asked for the workspace's size.
// With offsets, it also enqueues their tidying, and zeros for the steps of no sequence.
std::optional<DeltaProblem> prepare(const kassay_delta_rule_args& args, Call& call,
                                    bool halves_only);
std::optional<DeltaProblem> prepare(const kassay_delta_rule_decode_args& args, Call& call);

// For the backward, which has more operands: validates those that the forward reads. Once the call
// is ready, tidy_offsets() must come first.
DeltaProblem inputs_of(const kassay_delta_rule_chunked_backward_args& args, Call& call);
void tidy_offsets(const Call& call, const DeltaProblem& problem);
// Enqueues zeros for the steps of no sequence.
void clear_unowned(const Call& call, const DeltaProblem& problem, const Tensor& output);

}  // namespace kassay::cuda
