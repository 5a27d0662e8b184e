#include "compare/checks/judge.hpp"

#include "compare/checks/further_checks.hpp"
#include "compare/checks/hints.hpp"
#include "compare/checks/parts.hpp"

namespace kassay {
namespace {

constexpr const char* kNoCompletedCase = "the candidate did not complete a case";

// The checks that the first run settles by ending without a finding.
void pass_watched_checks(CaseRun& case_run) {
  Verdict& verdict = case_run.verdict;
  verdict.pass(Check::status);
  verdict.pass(Check::memory);
  if (case_run.on(Device::Kind::emulator)) {
    verdict.pass(Check::race);
    verdict.pass(Check::stream);
  } else {
    verdict.skip(Check::race, "on a GPU it needs --sanitize");
  }
}

bool takes(const FurtherCheck& further, const CaseSpec& spec, CheckSampling sampling) {
  using enum FurtherCheck::Cases;
  constexpr std::uint64_t kOneIn = 4;
  const auto cases = further.cases;
  if ((cases == thorough || cases == sampled || cases == a_quarter) && !is_thorough(spec))
    return false;
  // Different checks take different quarters.
  return cases == all || cases == thorough || sampling == CheckSampling::full ||
         (cases != a_quarter && spec.work() <= kEveryCheckWork) ||
         (spec.seed + static_cast<std::uint64_t>(further.check)) % kOneIn == 0;
}

}  // namespace

std::vector<Check> checks_for(const Candidate& candidate) {
  std::vector<Check> checks;
  for (const CheckInfo& row : kChecks) {
    const bool suits_code = row.needs_code == CheckInfo::Code::any ||
                            (row.needs_code == CheckInfo::Code::kernel ? !candidate.runs_on_host()
                                                                       : candidate.takes_stream());
    if (row.is_claim ? contains(candidate.claims, row.check)
                     : suits_code && candidate.contract->admits(row.check))
      checks.push_back(row.check);
  }
  return checks;
}

bool judge_first_run(CaseRun& case_run, AccuracyMeter* meter) {
  if (case_run.first.execution.succeeded()) {
    pass_watched_checks(case_run);
    check_value(case_run, meter);
    return true;
  }
  case_run.verdict.skip(Check::status, kNoCompletedCase);
  const Verdict rest =
      verdict_without_run(case_run.loaded.candidate, case_run.verdict.outcomes.at(Check::status));
  for (const auto& [check, outcome] : rest.outcomes) case_run.verdict.note(check, outcome);
  return false;
}

Verdict verdict_without_run(const Candidate& candidate, const Outcome& status) {
  Verdict verdict;
  for (const Check check : checks_for(candidate)) {
    const bool shares_cause = check == Check::status || status.kind == Outcome::Kind::unsupported;
    verdict.note(check, shares_cause ? status : Outcome{Outcome::Kind::not_run, kNoCompletedCase});
  }
  return verdict;
}

bool is_sampled(Check check, const CaseSpec& spec, CheckSampling sampling) {
  return takes(*std::ranges::find(kFurtherChecks, check, &FurtherCheck::check), spec, sampling);
}

void judge_further_runs(CaseRun& case_run, CheckSampling sampling) {
  for (const FurtherCheck& further : kFurtherChecks) {
    if ((further.cases == FurtherCheck::Cases::sampled_at_any_size &&
         case_run.on(Device::Kind::gpu)) ||
        takes(further, case_run.subject, sampling))
      further.run(case_run);
  }
}

Verdict judge(const LoadedCandidate& loaded, const Case& subject, CheckSampling sampling) {
  CaseRun case_run(loaded, subject);
  if (AccuracyMeter meter; judge_first_run(case_run, &meter)) {
    case_run.verdict.accuracy = meter.finish(case_run);
    judge_further_runs(case_run, sampling);
  }
  case_run.verdict.hints = hints_from_values(case_run);
  return case_run.verdict;
}

}  // namespace kassay
