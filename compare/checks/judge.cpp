#include "compare/checks/judge.hpp"

#include "compare/checks/trial.hpp"

namespace kassay {
namespace {

constexpr const char* kNoCompletedCase = "the candidate did not complete a case";

// The checks that the first run settles by ending without a finding.
void pass_watched_checks(Trial& trial) {
  Verdict& verdict = trial.verdict;
  verdict.pass(Check::status);
  verdict.pass(Check::memory);
  if (trial.on(Device::Kind::emulator)) {
    verdict.pass(Check::race);
    verdict.pass(Check::stream);
  } else {
    verdict.skip(Check::race, "on a GPU it needs --sanitize");
  }
}

void check_value(Trial& trial) {
  const Deviation deviation = trial.expectation().compare(trial.first);
  trial.verdict.budget_used = deviation.budget_used;
  if (!deviation.message.empty()) {
    trial.verdict.fail(Check::value, deviation.message, {},
                       std::isinf(deviation.budget_used) ? "not finite" : "inaccurate");
  } else if (trial.expectation().is_evidence()) {
    trial.verdict.pass(Check::value);
  } else {
    trial.verdict.skip(Check::value,
                       "an output of all zeros would pass too; for a long sum, declare `chain`");
  }
}

}  // namespace

std::vector<Check> checks_for(const Candidate& candidate) {
  const Contract& contract = *candidate.contract;
  std::vector<Check> checks{Check::value, Check::memory, Check::status};
  if (!std::holds_alternative<CpuCode>(candidate.code)) checks.push_back(Check::race);
  if (candidate.takes_stream()) checks.push_back(Check::stream);
  if (contract.forward != nullptr) checks.push_back(Check::gradient);
  if (!contract.independent.empty() || contract.poison_ignored) checks.push_back(Check::isolation);
  checks.insert(checks.end(), candidate.claims.begin(), candidate.claims.end());
  std::ranges::sort(checks);
  return checks;
}

bool judge_first_run(Trial& trial) {
  if (trial.first.execution.succeeded()) {
    pass_watched_checks(trial);
    check_value(trial);
    return true;
  }
  trial.verdict.skip(Check::status, kNoCompletedCase);
  const Verdict rest =
      verdict_without_run(trial.contender.candidate, trial.verdict.outcomes.at(Check::status));
  for (const auto& [check, outcome] : rest.outcomes) trial.verdict.note(check, outcome);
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

void judge_further_runs(Trial& trial) {
  check_repeatable(trial);
  check_batch_invariant(trial);
  if (is_thorough(trial.subject)) {
    check_fills(trial);
    check_stream(trial);
    check_isolation(trial);
    check_gradient(trial);
    check_layout_invariant(trial);
    check_graph_safe(trial);
    check_equivalent(trial);
    check_refusals(trial);
  }
}

Verdict judge(const Contender& contender, const Case& subject) {
  Trial trial(contender, subject);
  if (judge_first_run(trial)) judge_further_runs(trial);
  return trial.verdict;
}

}  // namespace kassay
