// `isolation`: NaN in other items, in masked positions and in ignored regions changes no result.
#include <fmt/format.h>

#include <limits>

#include "compare/case/evaluate.hpp"
#include "compare/checks/items.hpp"
#include "compare/checks/trial.hpp"

namespace kassay {
namespace {

void run_poisoned(Trial& trial, const Case& poisoned, const std::string& where,
                  const Selection& kept) {
  const auto run = trial.rerun(Check::isolation, trial.stage, {.values = &poisoned});
  if (run) trial.expect_no_effect(Check::isolation, *run, "NaN in " + where, kept);
}

// Every other item is poisoned, so each boundary between items has NaN on one side.
void poison_neighbours(Trial& trial, const Independence& independence) {
  const Items items(trial.subject, independence);
  if (items.count() < 2) return;
  const Size parity = static_cast<Size>(trial.subject.seed % 2);
  const auto is_poisoned = [&](const ItemAxis& axis, Size index) {
    return axis.item_of(index) % 2 == parity;
  };

  Case poisoned = trial.subject;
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
  for (const auto& [name, stored] : trial.first.outputs) {
    const auto axis = items.axis_of(name);
    if (axis && !stored.bytes.empty()) compared[name] = *axis;
  }
  if (!has_poison || compared.empty()) return;
  run_poisoned(
      trial, poisoned,
      independence.segment.empty() ? "the other " + independence.dimension : "the other segments",
      [&](const std::string& output, Size index) {
        const auto axis = compared.find(output);
        return axis != compared.end() && !is_poisoned(axis->second, index);
      });
}

void poison_ignored(Trial& trial) {
  Case poisoned = trial.subject;
  Values<double> values = gather<double>(*poisoned.contract, poisoned);
  poisoned.contract->poison_ignored(values);
  // An input that a sum accumulates over is not ignored: it is the old value.
  for (const auto& [name, slot] : poisoned.slots) {
    if (poisoned.accumulates() && !slot.over.empty())
      poisoned.tensors.at(slot.over) = trial.subject.tensors.at(slot.over);
  }
  const bool has_any = std::ranges::any_of(poisoned.tensors, [&](const auto& entry) {
    return entry.second.values != trial.subject.tensors.at(entry.first).values;
  });
  // An output that is written in place may keep the NaN wherever it is unspecified.
  const Selection counts = [&](const std::string& output, Size index) {
    return poisoned.slots.at(output).over.empty() ||
           trial.expectation().of(output).is_specified(index);
  };
  if (has_any) run_poisoned(trial, poisoned, "the positions that the op ignores", counts);
}

}  // namespace

void check_isolation(Trial& trial) {
  for (const Independence& independence : trial.subject.contract->independent)
    poison_neighbours(trial, independence);
  if (trial.subject.contract->poison_ignored) poison_ignored(trial);
}

}  // namespace kassay
