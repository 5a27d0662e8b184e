// The part of `value` that only a function gets, since it can keep a result from one call to the
// next: other values in the same memory give their own results.
#include "compare/checks/further_checks.hpp"
#include "compare/values/values.hpp"

namespace kassay {

void check_second_call(CaseRun& case_run) {
  const Candidate& candidate = case_run.loaded.candidate;
  if (!candidate.is_function() || !case_run.verdict.passed(Check::value) ||
      !case_run.verdict.symptoms().empty() || candidate.expects(Check::value, case_run.subject) ||
      !case_run.loaded.device.usable())
    return;
  CaseSpec spec = case_run.subject;
  ++spec.seed;
  const Case other = draw_values(spec, candidate);
  const Run run = case_run.buffers.run({.values = &other});
  if (!run.execution.succeeded()) return;
  const Expectation expectation = expectation_for(run, other, candidate.precision(other));
  const std::string complaint = expectation.compare(run).message;
  if (complaint.empty()) return;
  // Results that are wrong in new memory too are left to the cases that draw such values.
  const Case moved{case_run.subject, other.tensors};
  const Run fresh = DeviceBuffers(case_run.loaded, moved).run();
  if (first_difference(run, case_run.first) &&
      (!fresh.execution.succeeded() || !expectation.compare(fresh).message.empty()))
    return;
  case_run.verdict.fail(Check::value,
                        "on a second call, with other values in the same memory, " + complaint, {},
                        "stale");
}

}  // namespace kassay
