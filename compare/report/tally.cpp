#include "compare/report/tally.hpp"

#include <fmt/format.h>

#include "compare/checks/judge.hpp"

namespace kassay {

Tally::Tally(const Candidate& candidate, const std::vector<Check>& required)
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

void Tally::add(const Witness& about, const Verdict& verdict) {
  Witness with_outcome = about;
  for (const auto& [check, outcome] : verdict.outcomes) {
    if (!contains(checks_, check)) continue;
    with_outcome.outcome = outcome;
    add(with_outcome, check);
  }
  double& budget_used = entries_.at({about.recipe.dtype, Check::value}).budget_used;
  budget_used = std::max(budget_used, verdict.budget_used);
}

void Tally::add(const Witness& about, Check check) {
  Entry& entry = entries_.at({about.recipe.dtype, check});
  const Outcome::Kind kind = about.outcome.kind;
  if (kind == Outcome::Kind::not_run || kind == Outcome::Kind::unsupported) {
    const auto rank = [](const Witness& gap) {
      return std::pair(gap.outcome.kind != Outcome::Kind::unsupported, gap.order);
    };
    if (!entry.gap || rank(about) < rank(*entry.gap)) entry.gap = about;
    return;
  }
  const bool failed = kind == Outcome::Kind::failed;
  ++(failed ? entry.failed : entry.passed);
  bool is_known = false;
  for (std::size_t index = 0; index < known_.size(); ++index) {
    const KnownFailure& known = candidate_.expect[index];
    if (known.check != check || !known.covers(about.recipe)) continue;
    if (failed) {
      known_[index].failed = is_known = true;
      entry.known = std::min(entry.known.value_or(index), index);
    } else {
      known_[index].passed_in.insert(about.recipe.dtype);
    }
  }
  if (failed && !is_known && (!entry.witness || about.rank() < entry.witness->rank()))
    entry.witness = about;
}

std::vector<std::pair<Check, Witness*>> Tally::witnesses() {
  std::vector<std::pair<Check, Witness*>> found;
  for (auto& [key, entry] : entries_) {
    if (entry.witness) found.emplace_back(key.second, &*entry.witness);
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

    if (entry.witness) {
      result.failure = explain(check, *entry.witness);
    } else if (entry.known) {
      result.status = Status::expected;
      result.reason = candidate_.expect[*entry.known].reason;
    } else if (result.cases == 0 ||
               (entry.gap && entry.gap->outcome.kind == Outcome::Kind::unsupported)) {
      result.status = Status::not_run;
      result.reason = entry.gap ? entry.gap->outcome.message : reasons_.at(dtype);
      if (is_claim(check) && !contains(candidate_.claims, check))
        result.reason = "the candidate does not claim it";
    }
    for (std::size_t index = 0; whole_suite && !result.failure && index < known_.size(); ++index) {
      const KnownFailure& known = candidate_.expect[index];
      if (known.check != check || known_[index].failed || !known_[index].passed_in.contains(dtype))
        continue;
      result.failure = {
          fmt::format("a known failure no longer shows, so remove it from `expect` at {}: {}",
                      candidate_.origin, known.reason)};
    }
    if (result.failure) result.status = Status::failed;
    results.push_back(result);
  }
  return results;
}

}  // namespace kassay
