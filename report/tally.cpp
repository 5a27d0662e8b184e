#include "report/tally.hpp"

#include <fmt/format.h>

#include "compare/checks/hints.hpp"
#include "compare/checks/judge.hpp"

namespace kassay {

Tally::Tally(const Candidate& candidate, const std::set<Check>& required)
    : candidate_(candidate), checks_(checks_for(candidate)), known_(candidate.expect.size()) {
  for (const Check check : required) {
    if (contains(candidate.contract->claims(), check) && !contains(checks_, check))
      checks_.push_back(check);
  }
}

void Tally::expect_dtype(DType dtype, const std::string& reason) {
  reasons_[dtype] = reason;
  for (const Check check : checks_) entries_[{dtype, check}];
}

void Tally::add(const CaseRecord& about, const Verdict& verdict) {
  CaseRecord with_outcome = about;
  with_outcome.symptoms = verdict.symptoms();
  for (const auto& [check, outcome] : verdict.outcomes) {
    if (!contains(checks_, check)) continue;
    with_outcome.outcome = outcome;
    add(with_outcome, check, verdict);
  }
  Entry& value = entries_.at({about.spec.dtype, Check::value});
  value.budget_used = std::max(value.budget_used, verdict.budget_used);
  value.accuracy.add(about.is_extra ? verdict.accuracy.as_extra() : verdict.accuracy);
  value.evidence.add(about.spec, verdict.evidence);
}

void Tally::share_known_failures(const Tally& other) {
  for (std::size_t own = 0; own < known_.size(); ++own) {
    for (std::size_t index = 0; index < other.known_.size(); ++index) {
      if (other.known_[index].failed &&
          other.candidate_.expect[index].reason == candidate_.expect[own].reason)
        known_[own].failed = true;
    }
  }
}

void Tally::cut_short(const std::string& reason) {
  for (auto& [dtype, kept] : reasons_) kept = reason;
}

void Tally::add(const CaseRecord& about, Check check, const Verdict& verdict) {
  Entry& entry = entries_.at({about.spec.dtype, check});
  const Outcome::Kind kind = about.outcome.kind;
  if (kind == Outcome::Kind::not_run || kind == Outcome::Kind::unsupported) {
    const auto rank = [](const CaseRecord& one) {
      return std::pair(one.outcome.kind != Outcome::Kind::unsupported, one.order);
    };
    if (!entry.unrun || rank(about) < rank(*entry.unrun)) entry.unrun = about;
    if (kind == Outcome::Kind::unsupported) ++entry.refused;
    return;
  }
  const bool failed = kind == Outcome::Kind::failed;
  ++(failed ? entry.failed : entry.passed);
  bool is_known = false;
  for (std::size_t index = 0; index < known_.size(); ++index) {
    const KnownFailure& known = candidate_.expect[index];
    if (known.check != check || !known.covers(about.spec)) continue;
    if (failed) {
      known_[index].failed = is_known = true;
      entry.excuses[index].add({known.reason, 1, about.outcome.message, about.rank()});
    } else {
      known_[index].passed_in.insert(about.spec.dtype);
    }
  }
  if (!failed || is_known) return;
  auto cause = std::ranges::find(entry.causes, about.outcome.symptom(check), [&](const Cause& one) {
    return one.record.outcome.symptom(check);
  });
  std::vector<Hint> hints = hints_from_layout(candidate_, about.spec, about.outcome);
  std::ranges::copy_if(verdict.hints, std::back_inserter(hints), [&](const Hint& hint) {
    return check == Check::value || hint.kind == Hint::Kind::assume;
  });
  const Size band = band_of(about.spec);
  if (cause == entry.causes.end()) cause = entry.causes.insert(cause, {about, 0, hints, band});
  std::erase_if(cause->hints, [&](const Hint& hint) { return !contains(hints, hint); });
  cause->least_band = std::min(cause->least_band, band);
  if (about.rank() < cause->record.rank()) cause->record = about;
  ++cause->cases;
}

std::vector<std::pair<Check, CaseRecord*>> Tally::failing_cases() {
  // Each costs a search, and a kernel with more faults than this needs another run anyway.
  constexpr std::size_t kMostCauses = 8;
  std::vector<std::pair<Check, CaseRecord*>> found;
  for (auto& [key, entry] : entries_) {
    std::ranges::sort(entry.causes, {}, [](const Cause& cause) { return cause.record.rank(); });
    entry.causes.resize(std::min(entry.causes.size(), kMostCauses));
    for (Cause& cause : entry.causes) found.emplace_back(key.second, &cause.record);
  }
  return found;
}

std::vector<Result> Tally::results(bool whole_suite, const Explain& explain) const {
  std::vector<Result> results;
  for (const auto& [key, entry] : entries_) {
    const auto [dtype, check] = key;
    Result result{candidate_.contract->name,   candidate_.name, dtype, check, Status::passed,
                  entry.passed + entry.failed, entry.failed};
    if (check == Check::value && result.cases > 0) result.budget_used = entry.budget_used;
    if (!entry.accuracy.bands.empty()) result.accuracy = entry.accuracy;

    result.evidence = entry.evidence;
    for (const auto& [index, excuse] : entry.excuses) result.excuses.push_back(excuse);
    if (entry.refused > 0) result.refusal = {entry.refused, entry.unrun->outcome.message};

    for (const Cause& cause : entry.causes) {
      const CaseRecord& record = cause.record;
      Failure failure{.message = record.outcome.message,
                      .source = record.outcome.source,
                      .smallest_case = record.spec.describe(),
                      .replays_alone = record.replays_alone,
                      .cases = cause.cases,
                      .found_in = record.rank(),
                      .map = record.outcome.map,
                      .symptom = record.outcome.symptom(check),
                      .symptoms = record.symptoms};
      explain(result, cause, failure);
      result.failures.push_back(std::move(failure));
    }
    if (!entry.causes.empty()) {
      result.status = Status::failed;
    } else if (!result.excuses.empty()) {
      result.status = Status::expected;
      result.reason = result.excuses.front().reason;
    } else if (result.cases == 0 || result.refusal) {
      result.status = Status::not_run;
      result.reason = entry.unrun ? entry.unrun->outcome.message : reasons_.at(dtype);
      if (is_claim(check) && !contains(candidate_.claims, check)) result.reason = kNotClaimed;
    }
    for (std::size_t index = 0; whole_suite && result.failures.empty() && index < known_.size();
         ++index) {
      const KnownFailure& known = candidate_.expect[index];
      if (known.check != check || known_[index].failed || !known_[index].passed_in.contains(dtype))
        continue;
      result.status = Status::failed;
      result.failures.push_back(
          {.message =
               fmt::format("a known failure no longer shows, so remove it from `expect` at {}: {}",
                           candidate_.origin, known.reason),
           .symptom = {check, known.reason}});
    }
    results.push_back(result);
  }
  return results;
}

}  // namespace kassay
