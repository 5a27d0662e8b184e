// The budget that all forms of attention share, and that of their backward.
#pragma once

#include "contracts/contract/budget.hpp"
#include "reference/attention/attention.hpp"

namespace kassay::ops {

template <class Real>
reference::Attention<Real> attention_of(const Values<Real>& v) {
  return {v["q"],
          v["k"],
          v["v"],
          v["key_len"],
          v.integer("kv_heads"),
          v.integer("group"),
          v.integer("queries"),
          v.integer("keys"),
          v.real("scale"),
          v.integer("causal") != 0,
          v.integer("start"),
          v.integer("window"),
          v.real("softcap")};
}

// Each has the rows of an Attention's operands.
struct Attended {
  reference::Matrix<double> y, lse;
};
struct AttentionGradients {
  reference::Matrix<double> dq, dk, dv;
};

// Roundings to the storage type that a form of attention may make besides those of the weights.
struct MoreRoundings {
  double of_keys = 0;
  double of_terms = 0;  // of each weight times its value
};

void bound_attention(const Budget& b, const reference::Attention<double>& op, const Attended& truth,
                     const Attended& bounds, const MoreRoundings& more = {});
// The bounds start as zeros. What sums lose to underflow is left to Budget::summed_into().
void bound_attention_gradients(const Budget& b, const reference::Attention<double>& op,
                               const Attended& saved, reference::Matrix<double> dy,
                               const AttentionGradients& bounds);

// The most keys that weigh anything, even in f64, for any one query.
Size most_weights(const reference::Attention<double>& op);

}  // namespace kassay::ops
