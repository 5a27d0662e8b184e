// What each output element should be, and how far from that it may lie.
#pragma once

#include <cmath>
#include <functional>

#include "compare/candidate/candidate.hpp"
#include "compare/checks/stage.hpp"

namespace kassay {

// Which elements of which outputs a comparison looks at.
using Selection = std::function<bool(const std::string& output, Size index)>;

struct Wanted {
  Tensor values;
  Tensor allowed;       // the budget, and the rounding to the output's type
  double overflow = 0;  // the magnitude from which infinity is a right result
  bool bit_exact = false;

  // False where the contract leaves the element open.
  [[nodiscard]] bool is_specified(Size index) const { return !std::isinf(allowed.values[index]); }
  // The share of its budget that `got` uses; above 1 it is wrong.
  [[nodiscard]] double used(Size index, double got) const;
};

struct Deviation {
  double budget_used = 0;
  std::string message;  // about the worst element; empty when all are in budget
};

class Expectation {
 public:
  Expectation(const Case& subject, const Precision& precision);

  [[nodiscard]] const Wanted& of(const std::string& output) const { return outputs_.at(output); }
  [[nodiscard]] Deviation compare(const Run& run, const Selection& selection = {}) const;
  // False when all zeros would pass, so that a pass shows nothing.
  [[nodiscard]] bool is_evidence() const;

 private:
  ByName<Wanted> outputs_;
};

}  // namespace kassay
