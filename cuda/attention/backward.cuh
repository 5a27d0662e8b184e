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

// Each head's terms are padded to a whole number of any tile, with a base that makes p zero.
constexpr Size padded_queries(Size queries, int head_size) {
  const Size tile = head_size <= 16 ? 16 : 64;
  return ceil_div(queries, tile) * tile;
}

template <class T>
struct Gradients {
  View<const T> q, k, v, dy;
  View<T> dq, dk, dv;
  const QueryTerms* terms;
  Size terms_in_head;
  bool accumulate;
};

// Each is instantiated in a file of its own, for the three storage types.
template <class T>
void launch_query_gradients(const Call& call, const Gradients<T>& x, const AttentionShape& shape);
template <class T>
void launch_key_gradients(const Call& call, const Gradients<T>& x, const AttentionShape& shape);

}  // namespace kassay::cuda
