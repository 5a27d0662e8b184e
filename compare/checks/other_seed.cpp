// The part of `value` for a kernel that draws its own random numbers: another seed gives others.
#include <fmt/format.h>

#include "compare/checks/further_checks.hpp"
#include "compare/checks/parts.hpp"

namespace kassay {

void check_other_seed(CaseRun& case_run) {
  if (!case_run.verdict.passed(Check::value) || !case_run.verdict.symptoms().empty() ||
      !case_run.loaded.device.usable() || case_run.subject.work() > kLargestWholeWork)
    return;
  const std::string& name = case_run.expectation().seed();
  if (name.empty()) return;
  const Candidate& candidate = case_run.loaded.candidate;
  if (case_run.loaded.instrumentation != nullptr &&
      (candidate.defaulted.contains(name) || candidate.fixed.contains(name))) {
    case_run.loaded.instrumentation->coverage.unchecked.insert(
        fmt::format("is given no other {}, so its draws may be the same in every call", name));
  }
  Case other = case_run.subject;
  other.settings[name] = other.integer(name) ^ 1;
  if (other.flaw() || candidate.unsupported_reason(other)) return;
  DeviceBuffers buffers(case_run.loaded, other);
  const std::optional<Run> run = case_run.rerun(Check::value, buffers);
  if (!run || first_difference(*run, case_run.first)) return;
  case_run.verdict.fail(
      Check::value, fmt::format("with {}={}, every result is the same", name, other.integer(name)),
      {}, "ignores its seed");
}

}  // namespace kassay
