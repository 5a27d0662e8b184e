// What the contracts share whose heads are gathered.
#pragma once

#include "contracts/ops/attention/words.hpp"
#include "reference/attention/gathered.hpp"

namespace kassay::ops {

inline reference::Scoring scoring_of(const Values<double>& v, bool causal) {
  return {v.integer("kv_heads"), v.integer("group"), v.real("scale"), causal,
          v.integer("window"),   v.real("softcap")};
}

// Past this many keys, a case runs again on spikes. A shorter one does if zeros would pass it.
inline constexpr Size kLongContext = 2048;

// The terms of a score, or of a sum over the keys, whichever are more.
template <class Form>
Size most_terms(const Form& form) {
  Size most = form.q.size() > 0 ? (form.q != 0).rowwise().count().maxCoeff() : 0;
  for_each_head(form, [&](const reference::Head&, const reference::Attention<double>& op) {
    const Size own = most_weights(op);
#pragma omp critical
    most = std::max(most, own);
  });
  return most;
}

// `lse` is the true one, to base e.
template <class Form>
void bound_heads(Budget& b, const Form& form, reference::Matrix<double> lse,
                 const MoreRoundings& more = {}) {
  using reference::view;
  for_each_head(form, [&](const reference::Head& head, const reference::Attention<double>& op) {
    std::array own{rows_of(b.truth["y"], head.query_rows), rows_of(as_column(lse), head.lse_places),
                   rows_of(b.bounds["y"], head.query_rows),
                   rows_of(as_column(b.bounds["lse"]), head.lse_places)};
    bound_attention(b, op, {view(own[0]), view(own[1])}, {view(own[2]), view(own[3])}, more);
    put_rows(own[2], head.query_rows, b.bounds["y"]);
    put_rows(own[3], head.lse_places, as_column(b.bounds["lse"]));
  });
}

}  // namespace kassay::ops
