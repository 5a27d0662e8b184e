// `isolation`: NaN in other items, in masked positions and in ignored regions changes no result.
#include <fmt/format.h>

#include <limits>

#include "compare/case/evaluate.hpp"
#include "compare/checks/further_checks.hpp"
#include "compare/values/items.hpp"
#include "compare/values/values.hpp"

namespace kassay {
namespace {

// A type with no NaN gets the far end of its range. Says whether there were any.
bool replace_nans(Case& poisoned, const Case& subject) {
  bool replaced = false;
  for (auto& [name, tensor] : poisoned.tensors) {
    const DType type = poisoned.slots.at(name).type;
    if (info(type).has_nan) continue;
    const double largest = info(type).largest;
    const Interval range = find_named(poisoned.contract->case_operands, name)
                               ->range.value_or(Interval{-largest, largest});
    const double low = std::ceil(std::max(range.low, -largest));
    const double high = std::floor(std::min(range.high, largest));
    for (Size index = 0; index < tensor.size(); ++index) {
      if (!std::isnan(tensor.values[index])) continue;
      const double old = subject.tensors.at(name).values[index];
      const double far_end = old > std::midpoint(low, high) ? low : high;
      // Inverting a packed element's bits changes every number in it.
      tensor.values[index] = is_packed(type) ? -1 - old : round_to(type, far_end);
      replaced = true;
    }
  }
  return replaced;
}

// Whether the candidate stopped of its own accord, as torch.multinomial does on NaN.
bool was_refused(const CaseRun& case_run, const Run& run) {
  Verdict own;
  note_faults(own, Check::isolation, run);
  return own.failed(Check::isolation) && own.symptoms().size() == 1 &&
         (case_run.loaded.device.usable() ||
          run.execution.error.find("device-side assert") != std::string::npos);
}

// Puts the values of another draw in the place of each NaN.
void redraw_nans(Case& poisoned, const Candidate& candidate) {
  CaseSpec spec = poisoned;
  ++spec.seed;
  spec.data = Data::normal;
  const Case other = draw_values(spec, candidate);
  for (auto& [name, tensor] : poisoned.tensors) {
    std::ranges::transform(tensor.values, other.tensors.at(name).values, tensor.values.begin(),
                           [](double own, double drawn) { return std::isnan(own) ? drawn : own; });
  }
}

// `may_refuse` where the NaN is outside the op's domain, and not in a place that the op ignores.
void run_poisoned(CaseRun& case_run, Case& poisoned, const std::string& where,
                  const Selection& kept, bool may_refuse) {
  if (!case_run.loaded.device.usable()) return;
  const char* poison = replace_nans(poisoned, case_run.subject) ? "other values in " : "NaN in ";
  std::optional<Run> run = case_run.buffers.run({.values = &poisoned});
  if (may_refuse && was_refused(case_run, *run)) {
    if (!case_run.loaded.device.usable())
      return case_run.verdict.skip(Check::isolation, "it asserts on NaN in " + where);
    poison = "other values in ";
    redraw_nans(poisoned, case_run.loaded.candidate);
    run.emplace(case_run.buffers.run({.values = &poisoned}));
  }
  const Verdict before{.outcomes = case_run.verdict.outcomes};
  note_faults(case_run.verdict, Check::isolation, *run);
  // The case's own values would not explain a bad access or a hang in this run.
  for (auto& [check, outcome] : case_run.verdict.outcomes) {
    if (outcome.kind == Outcome::Kind::failed && !before.failed(check))
      outcome.message = fmt::format("with {}{}, {}", poison, where, outcome.message);
  }
  if (run->execution.succeeded())
    case_run.expect_no_effect(Check::isolation, *run, poison + where, kept);
}

// Every other item is poisoned, so each boundary between items has NaN on one side.
void poison_neighbours(CaseRun& case_run, const Independence& independence) {
  const Items items(case_run.subject, independence);
  if (items.count() < 2) return;
  const Size parity = static_cast<Size>(case_run.subject.seed % 2);
  const auto is_poisoned = [&](const ItemAxis& axis, Size index) {
    return axis.item_of(index) % 2 == parity;
  };

  Case poisoned = case_run.subject;
  bool has_poison = false;
  for (auto& [name, tensor] : poisoned.tensors) {
    const auto axis = items.axis_of(name);
    if (!axis || find_named(poisoned.contract->case_operands, name)->holds_integers()) continue;
    has_poison = true;
    for (Size index = 0; index < tensor.size(); ++index) {
      if (is_poisoned(*axis, index))
        tensor.values[index] = std::numeric_limits<double>::quiet_NaN();
    }
  }
  ByName<ItemAxis> compared;
  for (const auto& [name, stored] : case_run.first.outputs) {
    const auto axis = items.axis_of(name);
    if (axis && !stored.bytes.empty()) compared[name] = *axis;
  }
  if (!has_poison || compared.empty()) return;
  run_poisoned(
      case_run, poisoned,
      independence.segment.empty() ? "the other " + independence.dimension : "the other segments",
      [&](const std::string& output, Size index) {
        const auto axis = compared.find(output);
        return axis != compared.end() && !is_poisoned(axis->second, index);
      },
      true);
}

void poison_ignored(CaseRun& case_run) {
  Case poisoned = case_run.subject;
  Values<double> values = gather<double>(*poisoned.contract, poisoned);
  poisoned.contract->poison_ignored(values);
  // An input that a sum accumulates over is not ignored: it is the old value.
  for (const auto& [name, slot] : poisoned.slots) {
    if (poisoned.accumulates() && !slot.over.empty())
      poisoned.tensors.at(slot.over) = case_run.subject.tensors.at(slot.over);
  }
  const bool has_any = std::ranges::any_of(poisoned.tensors, [&](const auto& entry) {
    return entry.second.values != case_run.subject.tensors.at(entry.first).values;
  });
  // An output that is written in place may keep the NaN wherever it is unspecified.
  const Selection counts = [&](const std::string& output, Size index) {
    return poisoned.slots.at(output).over.empty() ||
           case_run.expectation().of(output).is_specified(index);
  };
  if (has_any) run_poisoned(case_run, poisoned, "the positions that the op ignores", counts, false);
}

}  // namespace

void check_isolation(CaseRun& case_run) {
  for (const Independence& independence : case_run.subject.contract->independent)
    poison_neighbours(case_run, independence);
  if (case_run.subject.contract->poison_ignored) poison_ignored(case_run);
}

}  // namespace kassay
