// What Python finds out about an op that is given as a plain function, beyond what <kassay/op.hpp>
// can say. It needs only the standard library.
#pragma once

#include "kassay/op.hpp"

namespace kassay {

// What a budget is asked for. budget.hpp explains each field.
struct Arithmetic {
  double u = 0;
  bool fast = false;
  bool stores_steps = false;
  bool on_tensor_cores = false;
  bool light_tailed = false;
  bool thorough = false;
  std::optional<std::int64_t> chain;
};

// Why a candidate's outputs are wrong as a whole, or nothing.
using OutputTest = std::function<std::string(const oracle::Call& got)>;
// Sets `bounds`, and may give a test for the outputs that it leaves at any number.
using TracedBudget = std::function<OutputTest(const oracle::Call& truth, const oracle::Call& bounds,
                                              const Arithmetic&)>;

struct SizeRule {
  std::string dimension;
  std::int64_t least = 1;
  std::int64_t multiple_of = 1;
  std::int64_t tried_up_to = 1;
  bool outer = false;
  bool is_sequence = false;  // a kernel goes along it in tiles, and carries something between them
  std::string groups;
};

struct Inferred {
  std::vector<SizeRule> sizes;
  std::string flops;
  std::function<bool(const std::map<std::string, double>& settings)> defined_at;
  // The rest is for a reference whose steps are traced.
  TracedBudget budget;
  TracedBudget backward_budget;
  std::vector<std::string> differentiable;  // the inputs and outputs that have gradients
  bool has_sums = false;
};

}  // namespace kassay
