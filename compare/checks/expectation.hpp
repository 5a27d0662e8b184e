// What each output element should be, and how far from that it may lie.
#pragma once

#include <cmath>
#include <functional>

#include "compare/candidate/candidate.hpp"
#include "compare/checks/device_buffers.hpp"
#include "compare/checks/evidence.hpp"

namespace kassay {

// Which elements of which outputs a comparison looks at.
using Selection = std::function<bool(const std::string& output, Size index)>;

struct Wanted {
  Tensor values;
  Tensor allowed;        // the budget, and the rounding to the output's type
  double overflow = 0;   // the magnitude from which infinity is a right result
  double underflow = 0;  // and that up to which a result is as good as zero
  bool bit_exact = false;

  // False where the contract leaves the element open.
  [[nodiscard]] bool is_specified(Size index) const { return !std::isinf(allowed.values[index]); }
  // The share of its budget that `got` uses; above 1 it is wrong.
  [[nodiscard]] double used(Size index, double got) const;
};

// "y[2, 3]: got 1, wanted 2, allowed ±1e-07 (5 of 40 elements wrong)"
std::string wrong_element(const std::string& output, const Stored& stored, Size index,
                          double wanted, double allowed, Size wrong);

class Expectation {
 public:
  // With `lookalike`, the results are those of the contract's lookalike.
  Expectation(const Case& subject, const Precision& precision, bool lookalike = false);

  [[nodiscard]] const Wanted& of(const std::string& output) const { return outputs_.at(output); }
  // Criteria judge whole outputs, so a selection leaves them out.
  [[nodiscard]] Deviation compare(const Run& run, const Selection& selection = {}) const;
  // False when all zeros would pass, so that a pass shows nothing.
  [[nodiscard]] bool is_evidence() const { return has_any(evidence()); }
  [[nodiscard]] CaseEvidence evidence() const;
  // The least factor 1 ± e on an output that would fail, for the output where e is largest. None
  // if no element has a bound of its own and a result that is not zero.
  [[nodiscard]] std::optional<double> sharpness() const;
  [[nodiscard]] bool steps_average_out() const { return steps_average_out_; }
  // The parameter that must change the results, if any.
  [[nodiscard]] const std::string& seed() const { return seed_; }

 private:
  // `fill` gives each output its values.
  [[nodiscard]] Deviation apply_criteria(
      const std::function<void(const std::string&, Tensor&)>& fill) const;

  ByName<Wanted> outputs_;
  Scope settings_;
  std::vector<Criterion> criteria_;
  bool steps_average_out_ = true;
  std::string seed_;
};

// A budget that is sampled may be too narrow by chance, so a run fails only by a thorough one.
Expectation expectation_for(const Run& run, const Case& subject, Precision precision);

}  // namespace kassay
