// `gradient`: the candidate's backward against finite differences of the f64 forward. It does not
// go through the backward reference, so it also catches a mistake that the two share.
#include <fmt/format.h>

#include <cmath>

#include "compare/case/evaluate.hpp"
#include "compare/checks/further_checks.hpp"
#include "contracts/types/random.hpp"

namespace kassay {
namespace {

// Each sampled element costs further runs of the f64 forward, so cases are small and samples few.
constexpr Size kLargestCase = 2048;
constexpr int kSampledElements = 10;  // of each gradient
// For values near 1: truncation is about h² = 4e-9, and roundoff 2^-53 / h = 2e-12.
constexpr double kStep = 0x1p-14;

struct Slope {
  double value = 0;
  double uncertainty = 0;
};

// The forward, as a function of one input element at a time.
class Forward {
 public:
  explicit Forward(const Case& subject)
      : case_(subject),
        contract_(*subject.contract->forward),
        values_(gather<double>(contract_, case_)) {
    centre_ = outputs();
    for (const Operand& operand : contract_.operands) {
      if (!has_upstream(operand)) continue;
      const auto& upstream = case_.tensors.at("d" + operand.name).values;
      upstream_.insert(upstream_.end(), upstream.begin(), upstream.end());
    }
  }

  // The derivative of Σ upstream·output, unless the step is too coarse to resolve it there.
  std::optional<Slope> slope(const std::string& input, Size index) {
    double& element = values_.tensor(input).values[index];
    const double original = element;
    if (!std::isfinite(original)) return std::nullopt;
    const auto at = [&](double shift) {
      element = original + shift;
      std::vector<double> result = outputs();
      element = original;
      return result;
    };
    const std::array samples{at(-kStep), at(-kStep / 2), at(kStep / 2), at(kStep)};
    Slope result;
    double size = 0;
    double unseen = 0;
    for (std::size_t out = 0; out < centre_.size(); ++out) {
      const auto rise = [&](int sample) { return samples.at(sample)[out] - centre_[out]; };
      const double coarse = (rise(3) - rise(0)) / (2 * kStep);
      const double fine = (rise(2) - rise(1)) / kStep;
      // The gap between the two one-sided slopes halves with the step, except at a kink.
      const double kink = (rise(3) + rise(0) - 4 * (rise(2) + rise(1))) / kStep;
      const bool moved = rise(0) != 0 || rise(3) != 0;
      const double roundoff = moved ? 0x1p-47 * (1 + std::abs(centre_[out])) / kStep : 0;
      result.value += upstream_[out] * (4 * fine - coarse) / 3;
      result.uncertainty +=
          std::abs(upstream_[out]) * (std::abs(fine - coarse) + std::abs(kink) + roundoff);
      size += std::abs(upstream_[out] * fine);
      // An output that stood still may have had a slope too slight to reach its last bit.
      if (!moved)
        unseen += std::abs(upstream_[out]) * 0x1p-50 * (1 + std::abs(centre_[out])) / kStep;
    }
    if (!(result.uncertainty <= 1e-4 * size)) return std::nullopt;
    result.uncertainty += unseen;
    return result;
  }

 private:
  [[nodiscard]] bool has_upstream(const Operand& operand) const {
    return operand.is_output() && case_.tensors.contains("d" + operand.name);
  }

  std::vector<double> outputs() {
    contract_.reference(values_);
    std::vector<double> all;
    for (const Operand& operand : contract_.operands) {
      if (!has_upstream(operand)) continue;
      const auto& output = values_.tensor(operand.name).values;
      all.insert(all.end(), output.begin(), output.end());
    }
    return all;
  }

  Case case_;
  const Contract& contract_;
  Values<double> values_;
  std::vector<double> centre_;
  std::vector<double> upstream_;
};

bool applies(const Case& subject) {
  const Contract* forward = subject.contract->forward;
  // The step suits values near 1.
  const bool moderate =
      contains(std::array{Data::normal, Data::integers, Data::positive, Data::sparse, Data::masked},
               subject.data);
  return forward != nullptr && moderate && subject.work() <= kLargestCase &&
         std::ranges::all_of(forward->operands, [&](const Operand& operand) {
           return operand.is_output() || operand.optional || subject.has(operand.name);
         });
}

}  // namespace

void check_gradient(CaseRun& case_run) {
  const Case& subject = case_run.subject;
  if (subject.contract->is_traced) {
    // Its reference is the forward's derivative, so `value` has compared every element with that.
    if (subject.contract->forward != nullptr)
      case_run.verdict.note(Check::gradient, case_run.verdict.outcomes.at(Check::value));
    return;
  }
  if (!applies(subject)) return;
  const Contract& contract = *subject.contract;
  Forward forward(subject);

  // The candidate was given rounded saved inputs. The reference tells how far that alone moves it.
  Case unrounded = subject;
  for (const Operand& operand : contract.operands) {
    if (operand.role == Operand::Role::saved) unrounded.tensors.erase(operand.name);
  }
  const Values<double> from_exact = evaluate<double>(contract, unrounded);
  const Values<double> from_rounded = evaluate<double>(contract, subject);

  Random random = Random(subject.seed).branch("gradient");
  for (const auto& [name, stored] : case_run.first.outputs) {
    const Wanted& wanted = case_run.expectation().of(name);
    const Tensor* old = old_values(subject, *contract.operand(name));
    const Size size = wanted.values.size();
    for (int sample = 0; sample < std::min<Size>(size, kSampledElements); ++sample) {
      const Size index = sample == 0                               ? size - 1
                         : size <= kSampledElements || sample == 1 ? sample - 1
                                                                   : random.between(0, size - 1);
      const std::optional<Slope> slope = forward.slope(name.substr(1), index);
      if (!slope) continue;
      const double got = stored.value(index) - (old != nullptr ? old->values[index] : 0);
      const double allowed =
          wanted.allowed.values[index] + slope->uncertainty +
          std::abs(from_exact.tensor(name).values[index] - from_rounded.tensor(name).values[index]);
      const bool overflowed = std::isinf(got) && wanted.used(index, got) <= 1;
      if (!overflowed && !(std::abs(got - slope->value) <= allowed)) {
        case_run.verdict.fail(
            Check::gradient,
            fmt::format("{}{}: got {:.9g}, and finite differences of the forward give {:.9g}, "
                        "allowed ±{:.2g}",
                        name, position(stored.shape, index), got, slope->value, allowed));
        return;
      }
      if (std::abs(slope->value) > allowed) case_run.verdict.pass(Check::gradient);
    }
  }
}

}  // namespace kassay
