// Takes cases for candidates, has them judged, and gathers the verdicts into a report.
#pragma once

#include "compare/workers/worker_pool.hpp"
#include "report/tally.hpp"
#include "tools/runner/coverage_log.hpp"
#include "tools/runner/session.hpp"

namespace kassay {

class Campaign {
 public:
  // The session must outlive it.
  explicit Campaign(const Session& session);

  Tally& tally(std::size_t candidate) { return tallies_.at(candidate); }
  CoverageLog& coverage() { return coverage_; }

  void add(std::size_t candidate, const CaseRecord& about) { jobs_.push_back({candidate, about}); }
  // Gives a saved case to each candidate that can take it. Returns the reasons if none can.
  std::optional<std::string> offer(const std::filesystem::path& file);

  // Says whether to begin the job at a position among those waiting, and shows the progress.
  using Proceed =
      std::function<bool(std::size_t position, std::size_t waiting, const std::string& doing)>;
  using Heard = std::function<void(const Job&)>;
  // Judges the waiting jobs; without `proceed`, all unless interrupted. `heard` gets them in order.
  void judge_added(const Proceed& proceed = {}, const Heard& heard = {});
  [[nodiscard]] bool has_given_up(std::size_t candidate) const {
    return pool_.has_hung_enough(candidate);
  }
  // Chance may have given a range of sizes only cases in which zeros would pass. That is no gap
  // until cases made for the range have shown the same.
  void judge_holes(std::size_t order);
  void judge_large();

  // Shrinks and saves what has failed so far.
  Report finish(bool whole_suite);
  // The same, with each failing case as it was drawn, and none saved.
  [[nodiscard]] Report summary();

 private:
  void record_all(std::vector<Job> jobs, const Heard& heard);
  void record(const Job& job);

  const Session& session_;
  const std::vector<Candidate>& candidates_;
  const WorkerOptions& options_;
  WorkerPool pool_;
  std::vector<Tally> tallies_;
  CoverageLog coverage_;
  std::vector<Job> jobs_;  // those not yet judged
};

}  // namespace kassay
