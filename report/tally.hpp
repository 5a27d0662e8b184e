// Folds the verdicts on one candidate's cases into results. The order of arrival does not matter.
#pragma once

#include <map>
#include <memory>

#include "compare/candidate/candidate.hpp"
#include "compare/checks/verdict.hpp"
#include "report/report.hpp"

namespace kassay {

class Tally {
 public:
  // Required claims that the candidate does not make are listed as not run.
  Tally(const Candidate& candidate, const std::set<Check>& required);

  [[nodiscard]] const Candidate& candidate() const { return candidate_; }

  // Lists the dtype even if no case of it follows; `reason` then says why.
  void expect_dtype(DType dtype, const std::string& reason);
  void add(const CaseRecord& about, const Verdict& verdict);
  // For a function's forward and backward: a known failure still shows if it does in either.
  void share_known_failures(const Tally& other);
  // Gives the reason for every check that has had no case by now.
  void cut_short(const std::string& reason);

  // The smallest failing case of each way in which a check failed, which
  // the caller may replace by a smaller one.
  std::vector<std::pair<Check, CaseRecord*>> failing_cases();

  // The cases that failed in one way.
  struct Cause {
    CaseRecord record;
    Size cases = 0;
    std::vector<Hint> hints;  // that hold for all of them
    Size least_band = 0;      // of their SizeBands
  };
  // Puts one into words, beginning with what the tally knows.
  using Explain = std::function<void(const Result&, const Cause&, Failure&)>;
  // With `whole_suite`, a known failure that had its chance and did not show is a finding.
  [[nodiscard]] std::vector<Result> results(bool whole_suite, const Explain& explain) const;

 private:
  struct Entry {
    Size passed = 0;
    Size failed = 0;
    double budget_used = 0;
    Accuracy accuracy;
    std::vector<Cause> causes;
    Evidence evidence;
    std::map<std::size_t, Excuse> excuses;  // by entry of `expect`
    std::optional<CaseRecord> unrun;        // the weightiest reason why it did not run on some case
    Size refused = 0;
  };
  struct Chances {
    std::set<DType> passed_in;
    bool failed = false;
  };

  void add(const CaseRecord& about, Check check, const Verdict& verdict);

  const Candidate& candidate_;
  std::vector<Check> checks_;
  std::map<DType, std::string> reasons_;
  std::map<std::pair<DType, Check>, Entry> entries_;
  std::vector<Chances> known_;  // for each entry of `expect`
};

}  // namespace kassay
