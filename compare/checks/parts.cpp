#include "compare/checks/parts.hpp"

#include <numeric>

#include "compare/values/items.hpp"

namespace kassay {
namespace {

constexpr Size kWorkOfAPart = Size{1} << 19U;

std::optional<Items> parts_of(const CaseRun& case_run) {
  const Case& subject = case_run.subject;
  const Contract& contract = *subject.contract;
  if (subject.work() <= kLargestWholeWork || contract.independent.empty() ||
      contract.is_probed(subject.settings))
    return std::nullopt;
  const Independence& batch = contract.independent.front();
  const Items items(subject, batch);
  if (items.has_offsets() || !batch.movable.holds(subject.settings)) return std::nullopt;

  // Where an operand has an entry for each segment, a part has whole segments.
  Size unit = 1;
  // Each part copies what the items share, such as weights or a cache, and must repay that.
  Size work_of_a_part = kWorkOfAPart;
  for (const auto& [name, slot] : subject.slots) {
    const auto axis = items.axis_of(name);
    if (axis && axis->size > 1) unit = std::lcm(unit, axis->shared);
    if (!axis) work_of_a_part = std::max(work_of_a_part, 16 * element_count(subject.shape(name)));
  }
  if (work_of_a_part > subject.work()) return std::nullopt;
  const Size together =
      std::max<Size>(items.count() / (subject.work() / work_of_a_part) / unit, 1) * unit;
  Items parts(subject, batch, together);
  const auto comes_apart = [&](const auto& output) {
    const auto axis = parts.axis_of(output.first);
    return axis && axis->size * axis->stride == element_count(output.second.shape);
  };
  if (parts.count() < 2 || !std::ranges::all_of(case_run.first.outputs, comes_apart))
    return std::nullopt;
  for (const Size part : {Size{0}, parts.count() - 1}) {
    const Case own = parts.alone(case_run.loaded.candidate, part);
    const auto fits = [](const auto& entry) {
      return entry.second.size() == element_count(entry.second.shape);
    };
    if (own.flaw() || !std::ranges::all_of(own.tensors, fits)) return std::nullopt;
  }
  return parts;
}

}  // namespace

void for_each_part(CaseRun& case_run, const std::function<void(const Part&)>& body) {
  const std::optional<Items> parts = parts_of(case_run);
  if (!parts) return body({case_run.expectation(), case_run.first});
  const Candidate& candidate = case_run.loaded.candidate;
  for (Size index = 0; index < parts->count(); ++index) {
    const Case part = parts->alone(candidate, index);
    Run run;
    ByName<Size> first;
    for (const auto& [name, stored] : case_run.first.outputs) {
      const ItemAxis axis = *parts->axis_of(name);
      run.outputs[name] = {
          stored.type, part.shape(name),
          parts->slice(axis, stored.bytes, index, static_cast<Size>(info(stored.type).bytes))};
      first[name] = axis.run_of(index).first * axis.stride;
    }
    body({expectation_for(run, part, candidate.precision(case_run.subject)), run, first});
  }
}

}  // namespace kassay
