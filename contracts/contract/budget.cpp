#include "contracts/contract/budget.hpp"

#include <cmath>

#include "contracts/contract/spikes.hpp"

namespace kassay {

Budget::Budget(const Contract& contract, const Values<double>& truth,
               const ByName<const Tensor*>& olds, const Precision& precision, Inputs inputs)
    : u(precision.u),
      tiny(precision.tiny),
      fast(precision.fast),
      thorough(precision.thorough),
      probed(contract.is_probed(truth.scope())),
      truth(truth),
      bounds(truth.scope()),
      contract_(contract),
      olds_(olds),
      tiny_in_sums_(std::max(tiny, info(DType::f32).least_normal)),
      chain_(precision.chain),
      terms_(inputs == Inputs::spikes ? count_terms(contract, truth) : std::nullopt),
      storage_(precision.storage),
      stores_steps_(precision.stores_steps),
      least_aligned_(precision.tensor_core_inputs ? info(*precision.tensor_core_inputs).least_normal
                                                  : 0),
      inputs_(inputs) {
  for (const Operand& operand : contract.operands) {
    if (operand.is_output()) bounds.own(operand.name, Tensor(truth.tensor(operand.name).shape, 0));
  }
}

double Budget::growth(Size terms, bool rounds_at_random) const {
  // A serial sum of constants really errs by L/4. The roundings of random f32 data mostly cancel,
  // until the running sum so outgrows the terms that their errors share a sign. 16384 terms
  // near 1000 sum to under 2^24, whose last place is still no larger than their deviation of 1.
  constexpr double kLongestRandomWalk = 16384;
  const auto chain =
      static_cast<double>(std::min({terms, chain_.value_or(terms), terms_.value_or(terms)}));
  const bool cancels = rounds_at_random && u == Precision().u && chain <= kLongestRandomWalk;
  // A tensor core cuts each term, and then their sum, short at the last place of the largest. That
  // loses up to a whole place, where rounding loses half.
  const double cut = least_aligned_ > 0 ? 2 : 1;
  return 8 + cut * (cancels ? std::min(chain, 3 * std::sqrt(chain)) : chain);
}

void Budget::sum_of_products(const std::string& output, Size terms) {
  if (sums_exactly(output)) {
    olds_.erase(output);
    return;
  }
  const Tensor& magnitude = magnitudes().tensor(output);
  Tensor& bound = bounds.tensor(output);
  const double factor = c(terms);
  for_each_index(bound.size(),
                 [&](Size index) { bound.values[index] = factor * u * magnitude.values[index]; });
  summed_into(output, terms);
}

void Budget::single_addition(const std::string& output) {
  // A sum rounded to f32 and then to a half type is the sum rounded once, since 24 ≥ 2·11 + 2.
  // Coarser arithmetic rounds both inputs and the sum, and three terms may be added in any order.
  if (u == Precision().u && !fast && olds_.empty()) return;
  const Tensor& magnitude = magnitudes().tensor(output);
  Tensor& bound = bounds.tensor(output);
  for_each_index(bound.size(), [&](Size index) {
    bound.values[index] = 2 * (u * magnitude.values[index] + tiny);
  });
}

void Budget::summed_into(const std::string& output, Size terms) {
  old_value_factors_[output] = c(terms);
  Tensor& bound = bounds.tensor(output);
  const double floor = sum_error(terms, 0);
  for_each_index(bound.size(), [&](Size index) { bound.values[index] += floor; });
}

void Budget::judge_together(std::initializer_list<const char*> outputs, Criterion criterion) {
  for (const char* output : outputs) std::ranges::fill(bounds.tensor(output).values, kAnyNumber);
  criteria_.push_back(std::move(criterion));
}

void Budget::allow_accumulation() {
  for (const auto& [output, old] : olds_) {
    const double factor = old_value_factors_.try_emplace(output, 1).first->second;
    const Tensor& added = truth.tensor(output);
    Tensor& bound = bounds.tensor(output);
    const bool has_storage_type = !contract_.operand(output)->type;
    for_each_index(bound.size(), [&](Size index) {
      // An old value that is not finite decides the sum, and leaves nothing to round.
      if (!std::isfinite(old->values[index])) return;
      // The unfused form stores the result before it adds it, and so does an atomic addition.
      if (const double most = std::abs(added.values[index]) + bound.values[index];
          has_storage_type && std::isfinite(most) && old->values[index] != 0)
        bound.values[index] += step_error(most);
      bound.values[index] +=
          u * (factor * std::abs(old->values[index]) + std::abs(added.values[index])) + 2 * tiny;
    });
  }
}

const Tensor& Budget::given(const Operand& operand) const {
  return truth.tensor(operand.role == Operand::Role::updated ? old_name(operand.name)
                                                             : operand.name);
}

const Values<double>& Budget::magnitudes() {
  if (magnitudes_) return *magnitudes_;
  Values<double>& absolute = magnitudes_.emplace(truth.scope());
  for (const Operand& operand : contract_.operands) {
    const Tensor& from = given(operand);
    Tensor to(from.shape);
    if (operand.is_input()) {
      for_each_index(to.size(), [&](Size index) {
        to.values[index] =
            operand.holds_integers() ? from.values[index] : aligned(from.values[index]);
      });
    }
    if (operand.role == Operand::Role::updated) absolute.own(old_name(operand.name), to);
    absolute.own(operand.name, std::move(to));
  }
  contract_.reference(absolute);
  return absolute;
}

bool Budget::sums_exactly(const std::string& output) {
  const auto whole = [](const Tensor& tensor) {
    return std::ranges::all_of(tensor.values,
                               [](double value) { return value == std::trunc(value); });
  };
  for (const Operand& operand : contract_.operands) {
    if (operand.is_input() && !whole(given(operand))) return false;
  }
  const Tensor* old = olds_.contains(output) ? olds_.at(output) : nullptr;
  if (old != nullptr && !whole(*old)) return false;
  const Tensor& magnitude = magnitudes().tensor(output);
  for (Size index = 0; index < magnitude.size(); ++index) {
    if (magnitude.values[index] + (old != nullptr ? std::abs(old->values[index]) : 0) > 1 / u)
      return false;
  }
  return true;
}

}  // namespace kassay
