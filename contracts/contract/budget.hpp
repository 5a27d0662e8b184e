// What a contract's budget is written with. It bounds the error of the op's own arithmetic: the
// harness adds the rounding to the output type, and the addition that `accumulate` makes.
#pragma once

#include <optional>
#include <set>

#include "contracts/contract/contract.hpp"
#include "contracts/contract/criteria.hpp"
#include "contracts/contract/values.hpp"

namespace kassay {

// What a candidate declares about its arithmetic.
struct Precision {
  double u = 0x1p-24;        // unit roundoff
  double tiny = 0x1p-149;    // the most that underflow loses in one operation
  double largest = 0x1p128;  // where it overflows
  bool fast = false;         // approximate intrinsics
  std::optional<Size> chain;
  DType storage = DType::f32;
  // It may round a step to the storage type where the op's unfused form would store that step.
  bool stores_steps = false;
  // The half type of its inputs, if it may sum their products on tensor cores.
  std::optional<DType> tensor_core_inputs;
  // A budget that is sampled takes many more samples, since a result is about to fail by it.
  bool thorough = false;
};

class Budget {
 public:
  // What is known of the inputs. `light_tailed` are f32 draws from a normal distribution. With
  // `offset`, the first input is such draws, moved by ±1000.
  enum class Inputs { any, light_tailed, offset, spikes };

  // `olds` are the values that outputs accumulate into.
  Budget(const Contract& contract, const Values<double>& truth, const ByName<const Tensor*>& olds,
         const Precision& precision, Inputs inputs);

  // The bound that judge_together() gives. It is finite, since an infinite one would also allow
  // NaN, and an element that is never written.
  static constexpr double kAnyNumber = 1e100;

  const double u;
  const double tiny;
  const bool fast;
  const bool thorough;
  // The reference has not run, so the outputs in `truth` are zeros or their old values.
  const bool probed;
  // Inputs and true outputs.
  const Values<double>& truth;
  // One for each output, to be filled in. They start at zero; infinity accepts anything.
  Values<double> bounds;

  // The factor on u for a sum of `terms`: 8 + L, L being the longest serial chain of additions.
  [[nodiscard]] double c(Size terms) const { return growth(terms, is_light_tailed()); }
  // The error of a sum of `terms`, whose absolute values add up to `magnitude`.
  [[nodiscard]] double sum_error(Size terms, double magnitude) const {
    return c(terms) * (u * magnitude + tiny_in_sums_);
  }
  // The same where the terms are the first input's own values, as in a mean.
  [[nodiscard]] double input_sum_error(Size terms, double magnitude) const {
    return growth(terms, inputs_ == Inputs::light_tailed || inputs_ == Inputs::offset) *
           (u * magnitude + tiny_in_sums_);
  }

  // What a value of up to `magnitude` loses where a fused op rounds it to the storage type.
  [[nodiscard]] double storing_error(double magnitude) const {
    return spacing(storage_, magnitude) / 2;
  }

  // The same for a step that only some sound kernels store, such as x·rstd before gamma. It is 0
  // for a candidate that declares compute = "f32".
  [[nodiscard]] double step_error(double magnitude) const {
    return stores_steps_ && magnitude > 0 ? storing_error(magnitude) : 0;
  }
  [[nodiscard]] bool stores_steps() const { return stores_steps_; }
  [[nodiscard]] DType storage() const { return storage_; }
  // Whether c() and aligned() already allow for tensor cores.
  [[nodiscard]] bool allows_tensor_cores() const { return least_aligned_ > 0; }
  // Says that too few steps round apart from each other for their errors to average out.
  void shares_steps() { averages_out_ = false; }
  // The size by which a tensor core aligns an input: a subnormal has the least normal exponent.
  [[nodiscard]] double aligned(double input) const {
    return input == 0 ? 0 : std::max(std::abs(input), least_aligned_);
  }
  [[nodiscard]] std::optional<Size> chain() const { return chain_; }
  [[nodiscard]] bool is_light_tailed() const { return inputs_ == Inputs::light_tailed; }
  // Whether c() counts only the terms that are there.
  [[nodiscard]] bool counts_terms() const { return terms_.has_value(); }

  // Bounds an output whose elements are sums of `terms` products of input elements: c·u·Σ|terms|,
  // and nothing where the inputs are small integers, which sum exactly in any order.
  void sum_of_products(const std::string& output, Size terms);
  // Bounds an output that is one sum of two input elements, and so is correctly rounded.
  void single_addition(const std::string& output);
  // Asks for the reference's result rounded to the output's type, ties to even, with its sign of
  // zero. An infinite bound still leaves an element open, and accumulating rounds as usual.
  void bit_exact(const std::string& output) { bit_exact_.insert(output); }
  // Says that an output may be summed in place, `terms` long, from its old value on. Call it after
  // setting the output's bounds.
  void summed_into(const std::string& output, Size terms);

  // Lets each element of these outputs be any number, and has the criterion judge them together.
  // Bounds that are set afterwards still hold. It does not go with `accumulate`.
  void judge_together(std::initializer_list<const char*> outputs, Criterion criterion);

  // Says that a sound kernel all but never gives the same results at two values of this integer
  // parameter, from which it draws random numbers.
  void varies_with(const std::string& parameter) { seed_ = parameter; }

  // For the harness: adds the error of accumulating to the bounds.
  void allow_accumulation();
  [[nodiscard]] bool is_bit_exact(const std::string& output) const {
    return bit_exact_.contains(output) && !olds_.contains(output);
  }
  [[nodiscard]] bool steps_average_out() const { return averages_out_; }
  [[nodiscard]] const std::string& seed() const { return seed_; }
  [[nodiscard]] std::vector<Criterion> take_criteria() { return std::move(criteria_); }

 private:
  [[nodiscard]] double growth(Size terms, bool rounds_at_random) const;
  [[nodiscard]] const Tensor& given(const Operand& operand) const;
  // The reference's outputs for the inputs' absolute values.
  const Values<double>& magnitudes();
  [[nodiscard]] bool sums_exactly(const std::string& output);

  const Contract& contract_;
  ByName<const Tensor*> olds_;  // of the outputs whose accumulation rounds
  // Adding with atomics is sound, and a GPU's f32 atomics flush subnormals under any compiler flag.
  double tiny_in_sums_;
  std::optional<Size> chain_;
  std::optional<Size> terms_;  // the most in any sum
  DType storage_;
  bool stores_steps_;
  bool averages_out_ = true;
  double least_aligned_;  // 0 without tensor cores
  Inputs inputs_;
  std::optional<Values<double>> magnitudes_;
  ByName<double> old_value_factors_;
  std::set<std::string> bit_exact_;
  std::string seed_;
  std::vector<Criterion> criteria_;
};

}  // namespace kassay
