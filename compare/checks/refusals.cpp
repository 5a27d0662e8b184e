// The part of `status` for candidates with our interface: a call with one bad operand is refused,
// by name, before anything is written.
#include <fmt/format.h>

#include "compare/base/random.hpp"
#include "compare/checks/trial.hpp"

namespace kassay {
namespace {

struct Damage {
  std::string words;
  std::function<void(Invocation&)> apply;
};

// Whether an operand before this one has already decided the size of its last axis.
bool last_axis_is_decided(const Recipe& recipe, const Operand& operand) {
  const std::string& axis = operand.axes(recipe.settings).back().text();
  for (const Operand* earlier : recipe.present()) {
    if (earlier == &operand) break;
    if (std::ranges::count(earlier->axes(recipe.settings), axis, &Expression::text) > 0)
      return true;
  }
  return false;
}

std::vector<Damage> damages_to(const Recipe& recipe, const Operand& operand) {
  const std::string& name = operand.name;
  const auto edit = [&](auto change) {
    return [=](Invocation& invocation) { change(invocation.operands.at(name)); };
  };
  std::vector<Damage> damages{
      {"as f64", edit([](Placement& placement) { placement.type = DType::f64; })},
      {"with an axis too many", edit([](Placement& placement) {
         placement.shape.push_back(1);
         placement.strides.push_back(1);
       })},
  };
  if (!operand.optional)
    damages.push_back(
        {"missing", [=](Invocation& invocation) { invocation.operands.erase(name); }});
  if (last_axis_is_decided(recipe, operand)) {
    damages.push_back(
        {"one too long", edit([](Placement& placement) { ++placement.shape.back(); })});
  }
  const Shape shape = recipe.shape(name);
  if (element_count(shape) > 0)
    damages.push_back(
        {"at a null pointer", edit([](Placement& placement) { placement.data = nullptr; })});
  if (element_count(shape) > 0 && shape.back() > 1) {
    damages.push_back({"with a gap between elements",
                       edit([](Placement& placement) { placement.strides.back() = 2; })});
  }
  return damages;
}

bool names(const std::string& message, const std::string& operand) {
  const auto is_letter = [&](std::size_t at) {
    return at < message.size() &&
           (std::isalnum(static_cast<unsigned char>(message[at])) != 0 || message[at] == '_');
  };
  for (std::size_t at = message.find(operand); at != std::string::npos;
       at = message.find(operand, at + 1)) {
    if (!is_letter(at - 1) && !is_letter(at + operand.size())) return true;
  }
  return false;
}

}  // namespace

void check_refusals(Trial& trial) {
  if (!std::holds_alternative<NativeCode>(trial.contender.candidate.code) ||
      !trial.contender.device.usable())
    return;
  Random random = Random(trial.subject.seed).branch("refusal");
  Invocation invocation = trial.stage.invocation();
  std::string name = "workspace";
  Damage damage{"one byte short", [](Invocation& damaged) { --damaged.workspace_bytes; }};
  if (invocation.workspace_bytes == 0 || random.chance(0.7)) {
    const Operand& operand = *random.pick(trial.subject.present());
    name = operand.name;
    damage = random.pick(damages_to(trial.subject, operand));
  }
  damage.apply(invocation);

  const Enqueue damaged = trial.contender.launcher.bind(invocation);
  const Run run = trial.stage.run({.instead = &damaged});
  std::string complaint;
  if (run.execution.error.empty() || !run.execution.observed.completed ||
      !trial.contender.device.usable()) {
    complaint = "the call was not refused";
  } else if (!names(run.execution.error, name)) {
    complaint = "the refusal does not name it: " + run.execution.error;
  } else {
    const Enqueue nothing = [](void*) { return std::string(); };
    const auto written = first_difference(run, trial.stage.run({.instead = &nothing}));
    if (written) complaint = fmt::format("the call was refused, but {} was written", written->name);
  }
  if (!complaint.empty())
    trial.verdict.fail(Check::status, fmt::format("with {} {}, {}", name, damage.words, complaint));
}

}  // namespace kassay
