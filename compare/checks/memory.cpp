// The part of `memory` that takes a second run: nothing may depend on what outputs, workspace and
// gaps held before.
#include <fmt/format.h>

#include "compare/checks/trial.hpp"

namespace kassay {
namespace {

bool holds_fill(const Stored& stored, Size index, std::byte fill) {
  return std::ranges::all_of(stored.element(index), [&](std::byte byte) { return byte == fill; });
}

}  // namespace

void check_fills(Trial& trial) {
  const std::optional<Run> run = trial.rerun(Check::memory, trial.stage, {.fill = kNanFill});
  if (!run) return;
  const Selection specified = [&](const std::string& output, Size index) {
    return trial.expectation().of(output).is_specified(index);
  };
  const Selection unwritten = [&](const std::string& output, Size index) {
    return specified(output, index) &&
           holds_fill(trial.first.outputs.at(output), index, kFiniteFill) &&
           holds_fill(run->outputs.at(output), index, kNanFill);
  };
  if (const auto element = first_difference(*run, trial.first, unwritten)) {
    trial.verdict.fail(Check::memory, element->name + " was never written");
    return;
  }
  trial.expect_no_effect(Check::memory, *run, "NaN in the old outputs, workspace and gaps",
                         specified);
}

}  // namespace kassay
