#include "compare/checks/expectation.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <mutex>

#include "compare/case/evaluate.hpp"

namespace kassay {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Worst {
  double used = 0;
  Size index = 0;
  Size wrong = 0;

  // Ties go to the first element, whichever thread saw it.
  void include(const Worst& other) {
    if (other.used > used || (other.used == used && other.index < index)) {
      used = other.used;
      index = other.index;
    }
    wrong += other.wrong;
  }
};

Worst find_worst(const std::string& name, const Stored& stored, const Wanted& wanted,
                 const Selection& selection) {
  Worst worst;
  std::mutex mutex;
  in_parallel(wanted.values.size(), [&](Size first, Size count) {
    Storage<double> got(count);
    decode(stored.type, stored.element(first).data(), got);
    Worst own;
    for (Size index = first; index < first + count; ++index) {
      // Most elements are plainly no worse than an earlier one.
      const double error = std::abs(got[index - first] - wanted.values.values[index]);
      if (error < std::min(own.used, 1.0) * wanted.allowed.values[index] && !wanted.bit_exact)
        continue;
      if (selection && !selection(name, index)) continue;
      const double used = wanted.used(index, got[index - first]);
      own.include({used, index, used > 1 ? 1 : 0});
    }
    const std::scoped_lock lock(mutex);
    worst.include(own);
  });
  return worst;
}

Values<double> truth_of(const Case& subject) {
  const Contract& contract = *subject.contract;
  if (!contract.is_probed(subject.settings)) return evaluate<double>(contract, subject);
  Values<double> values = gather<double>(contract, subject);
  for (const Operand& operand : contract.operands) {
    if (!operand.is_input()) values.own(operand.name, Tensor(subject.shape(operand.name), 0));
  }
  return values;
}

Budget::Inputs inputs_of(const Case& subject) {
  using enum Budget::Inputs;
  if (subject.data == Data::spikes) return spikes;
  const auto has_few_bits = [](const auto& slot) { return is_narrow(slot.second.type); };
  if (std::ranges::any_of(subject.slots, has_few_bits)) return any;
  if (subject.data == Data::offset) return offset;
  return subject.data == Data::normal ? light_tailed : any;
}

}  // namespace

std::string wrong_element(const std::string& output, const Stored& stored, Size index,
                          double wanted, double allowed, Size wrong) {
  const std::string right = allowed >= Budget::kAnyNumber
                                ? "a finite number"
                                : fmt::format("{:.9g}, allowed ±{:.2g}", wanted, allowed);
  return fmt::format("{}{}: got {:.9g}, wanted {} ({} of {} elements wrong)", output,
                     position(stored.shape, index), stored.value(index), right, wrong,
                     element_count(stored.shape));
}

double Wanted::used(Size index, double got) const {
  const double want = values.values[index];
  const double limit = allowed.values[index];
  if (limit == kInfinity) return 0;
  if (got == want) return bit_exact && std::signbit(got) != std::signbit(want) ? kInfinity : 0;
  if (std::isnan(want) || std::isnan(got))
    return std::isnan(want) && std::isnan(got) ? 0 : kInfinity;
  if (std::isinf(got) && !bit_exact)
    return (got > 0 ? want : -want) + limit >= overflow ? 0 : kInfinity;
  return std::abs(got - want) / limit;
}

Expectation::Expectation(const Case& subject, const Precision& precision, bool lookalike) {
  const Contract& contract = *subject.contract;
  Values<double> truth = truth_of(subject);
  if (lookalike) contract.lookalike->reference(truth);
  ByName<const Tensor*> olds;
  for (const Operand* operand : subject.present()) {
    if (operand->is_output() && subject.accumulates())
      olds[operand->name] = old_values(subject, *operand);
  }
  Budget budget(contract, truth, olds, precision, inputs_of(subject));
  contract.budget.apply(budget);
  budget.allow_accumulation();
  steps_average_out_ = budget.steps_average_out();
  seed_ = budget.seed();
  criteria_ = budget.take_criteria();
  if (!criteria_.empty()) settings_ = subject.settings;

  for (const Operand* operand : subject.present()) {
    if (!operand->is_output()) continue;
    const DType type = subject.slots.at(operand->name).type;
    const Tensor* old = old_values(subject, *operand);
    Wanted& wanted = outputs_[operand->name];
    wanted = {std::move(truth.tensor(operand->name)),
              std::move(budget.bounds.tensor(operand->name)),
              std::min(info(type).largest, precision.largest),
              std::max(spacing(type, 0), info(DType::f32).least_normal),
              budget.is_bit_exact(operand->name)};
    for_each_index(wanted.values.size(), [&, spacing_at = Spacing(type)](Size index) {
      double& want = wanted.values.values[index];
      double& allowed = wanted.allowed.values[index];
      const bool unspecified = allowed == kInfinity && !std::isinf(want);
      if (old != nullptr) want += old->values[index];
      if (unspecified) return;
      // Only inputs outside the domain make a bound or a result that is not finite. Such a bound
      // allows nothing, and such a result must be met as it is.
      if (!std::isfinite(allowed) || !std::isfinite(want)) allowed = 0;
      if (wanted.bit_exact) {
        want = round_to(type, want);
      } else if (std::isfinite(want)) {
        allowed += spacing_at(std::abs(want) + allowed) / 2;
      }
    });
  }
}

Expectation expectation_for(const Run& run, const Case& subject, Precision precision) {
  Expectation quick(subject, precision);
  if (!subject.contract->is_traced || run.outputs.empty() || quick.compare(run).message.empty())
    return quick;
  precision.thorough = true;
  return {subject, precision};
}

Deviation Expectation::apply_criteria(
    const std::function<void(const std::string&, Tensor&)>& fill) const {
  Values<double> got(settings_);
  std::set<std::string> present;
  for (const auto& [name, wanted] : outputs_) {
    got.own(name, Tensor(wanted.values.shape, 0));
    fill(name, got.tensor(name));
    present.insert(name);
  }
  Criteria criteria(got, std::move(present));
  for (const Criterion& criterion : criteria_) criterion(criteria);
  return criteria.worst();
}

Deviation Expectation::compare(const Run& run, const Selection& selection) const {
  Deviation result;
  for (const auto& [name, stored] : run.outputs) {
    const Wanted& wanted = of(name);
    const Worst worst = find_worst(name, stored, wanted, selection);
    if (worst.used <= result.budget_used) continue;
    result.budget_used = worst.used;
    if (worst.wrong == 0) continue;
    result.message = wrong_element(name, stored, worst.index, wanted.values.values[worst.index],
                                   wanted.allowed.values[worst.index], worst.wrong);
  }
  if (criteria_.empty() || selection || !result.message.empty()) return result;
  const Deviation whole = apply_criteria([&](const std::string& name, Tensor& values) {
    const Stored& stored = run.outputs.at(name);
    decode(stored.type, stored.bytes.data(), values.values);
  });
  return whole.budget_used > result.budget_used ? whole : result;
}

std::optional<double> Expectation::sharpness() const {
  // Outputs that are judged as a whole have no bound of their own to quote.
  if (!criteria_.empty()) return std::nullopt;
  std::optional<double> bluntest;
  for (const auto& [name, wanted] : outputs_) {
    double least = kInfinity;
    for (Size index = 0; index < wanted.values.size(); ++index) {
      const double size = std::abs(wanted.values.values[index]);
      const double allowed = wanted.allowed.values[index];
      if (allowed < least * size && size > wanted.underflow && size < wanted.overflow &&
          allowed < Budget::kAnyNumber)
        least = std::min(least, allowed / size);
    }
    if (least < kInfinity) bluntest = std::max(bluntest.value_or(0), least);
  }
  return bluntest;
}

CaseEvidence Expectation::evidence() const {
  // A result that is zero in truth comes out of f64 as noise, some 2^-29 of an f32's budget.
  constexpr double kNoise = 0x1p-24;
  const bool criteria_refuse_zeros =
      !criteria_.empty() && apply_criteria([](const std::string&, Tensor&) {}).budget_used > 1;
  CaseEvidence found;
  for (const auto& [name, wanted] : outputs_) {
    bool is_judged = criteria_refuse_zeros;
    bool is_nonzero = false;
    for (Size index = 0; index < wanted.values.size() && !is_judged; ++index) {
      const double size = std::abs(wanted.values.values[index]);
      const double allowed = wanted.allowed.values[index];
      is_judged = wanted.used(index, 0) > 1;
      is_nonzero =
          is_nonzero ||
          (size > wanted.underflow &&
           (allowed >= Budget::kAnyNumber ? wanted.is_specified(index) : size > kNoise * allowed));
    }
    if (is_judged || is_nonzero) found[name] = is_judged;
  }
  return found;
}

}  // namespace kassay
