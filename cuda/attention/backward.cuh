// The gradients of attention, without atomics: one kernel owns queries and sums dq over the keys,
// and another owns keys and sums dk and dv over the queries of their group. Each works out the
// weights again from the log-sum-exp, which makes seven products where atomics would need five.
#pragma once

#include "cuda/attention/problem.cuh"

namespace kassay::cuda {

// What the gradient of a score needs of its query: p = 2^(score − base), and ds = p (dp − mean).
struct alignas(8) QueryTerms {
  float base;
  float mean;  // of dp under p, which is dy · y
};

// Each sequence's terms are padded to a whole number of any tile, with a base that makes p zero.
__host__ __device__ constexpr int tile_of_terms(int head_size) {
  return head_size <= 16 ? 16 : 128;
}

struct TermTable {
  const QueryTerms* terms;
  Size in_head;

  __device__ const QueryTerms* of(const AttentionShape& shape, const Sequence& sequence) const {
    const int tile = tile_of_terms(shape.head_size);
    return terms + sequence.head * in_head +
           (shape.is_ragged() ? shape.query_items.first_slot(sequence.item, tile) * tile : 0);
  }
};

struct BackwardOperands {
  Tensor q, k, v, dy, dq, dk, dv;
  TermTable terms;
  bool accumulate;
};

template <class T>
struct Gradients {
  View<const T> q, k, v, dy;
  View<T> dq, dk, dv;
  TermTable terms;
  bool accumulate;

  explicit Gradients(const BackwardOperands& o)
      : q(o.q),
        k(o.k),
        v(o.v),
        dy(o.dy),
        dq(o.dq),
        dk(o.dk),
        dv(o.dv),
        terms(o.terms),
        accumulate(o.accumulate) {}
};

// Each is instantiated in a file of its own, for the three storage types.
template <class T>
void launch_query_gradients(const Call& call, const Gradients<T>& x, const AttentionShape& shape);
template <class T>
void launch_key_gradients(const Call& call, const Gradients<T>& x, const AttentionShape& shape);

}  // namespace kassay::cuda
