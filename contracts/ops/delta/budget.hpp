// The budgets of the delta rule's forms.
#pragma once

#include "contracts/contract/budget.hpp"
#include "reference/delta/backward.hpp"

namespace kassay::ops {

// A decoding step has no `steps`, and is a batch of sequences of one.
template <class Real>
reference::DeltaRule<Real> delta_rule_of(const Values<Real>& v) {
  const bool decodes = !v.scope().contains("steps");
  const Size steps = decodes ? 1 : v.integer("steps");
  return {v["q"],
          v["k"],
          v["v"],
          v["g"],
          v["beta"],
          v["initial_state"],
          !decodes && v.integer("ragged") != 0 ? reference::ragged_bounds(v["offsets"], steps)
                                               : reference::even_bounds(v.integer("batch"), steps),
          v.integer("value_heads"),
          v.integer("group"),
          v.real("scale"),
          v.integer("l2norm") != 0,
          v.real("eps")};
}

template <class Real>
reference::DeltaBackward<Real> delta_backward_of(const Values<Real>& v) {
  return {delta_rule_of(v), v["dy"], v["dfinal_state"]};
}

void recurrence_budget(Budget& b);
void chunked_budget(Budget& b);
void chunked_backward_budget(Budget& b);

}  // namespace kassay::ops
