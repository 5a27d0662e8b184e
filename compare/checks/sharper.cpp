#include "compare/checks/sharper.hpp"

#include "compare/checks/expectation.hpp"
#include "compare/checks/hints.hpp"
#include "compare/checks/judge.hpp"
#include "compare/checks/parts.hpp"
#include "compare/values/spiked.hpp"
#include "compare/values/values.hpp"

namespace kassay {

std::optional<Case> sharper_case(const CaseSpec& spec, const Candidate& candidate,
                                 CaseEvidence& known) {
  if (!lacks_any(known) || spec.work() > kLargestWholeWork) return std::nullopt;
  for (const Data data :
       {Data::spikes, Data::integers, Data::normal, Data::positive, Data::sparse, Data::small}) {
    if (data == spec.data) continue;
    CaseSpec other = spec;
    other.data = data;
    Case subject = draw_values(other, candidate);
    bool gains = false;
    for (const auto& [output, judged] :
         Expectation(subject, candidate.precision(other)).evidence()) {
      if (judged && known.contains(output) && !std::exchange(known.at(output), true)) gains = true;
    }
    if (gains) return subject;
  }
  return std::nullopt;
}

void follow_up(const LoadedCandidate& loaded, const CaseSpec& spec, Verdict& verdict) {
  const auto may_go_on = [&] {
    return verdict.symptoms().empty() && verdict.passed(Check::status) && loaded.device.usable();
  };
  const auto attempt = [&](const Case& subject) {
    CaseRun case_run(loaded, subject);
    AccuracyMeter meter(AccuracyMeter::Measures::sharpness);
    const Verdict& other = case_run.verdict;
    if (!judge_first_run(case_run, &meter) || !other.symptoms().empty()) {
      case_run.verdict.hints = hints_from_values(case_run);
      const Accuracy accuracy = verdict.accuracy;
      verdict = other;
      std::tie(verdict.other_data, verdict.accuracy) = std::tie(subject.data, accuracy);
      return;
    }
    if (other.passed(Check::value)) verdict.pass(Check::value);
    for (auto& [output, judged] : verdict.evidence)
      judged = judged || (other.evidence.contains(output) && other.evidence.at(output));
    verdict.budget_used = std::max(verdict.budget_used, other.budget_used);
    verdict.accuracy.sharpness.add(meter.sharpness());
  };
  if (may_go_on() && spec.data != Data::spikes && has_long_sum(spec)) {
    CaseSpec spiked = spec;
    spiked.data = Data::spikes;
    attempt(draw_values(spiked, loaded.candidate));
  }
  while (may_go_on()) {
    const std::optional<Case> sharper = sharper_case(spec, loaded.candidate, verdict.evidence);
    if (!sharper) return;
    attempt(*sharper);
  }
}

}  // namespace kassay
