// Worker processes that run candidates.
#pragma once

#include <deque>
#include <span>

#include "compare/base/error.hpp"
#include "compare/device/workers.hpp"
#include "compare/report/tally.hpp"

#include "fuzz/options.hpp"

namespace kassay {

// A candidate that hangs on everything would otherwise take the timeout for every case.
inline constexpr int kMostTimeouts = 3;

// One case for one candidate.
struct Job {
  std::size_t candidate = 0;
  Witness about;
  Verdict verdict;  // empty until it is judged
};

class Crew {
 public:
  // Throws an InputError for a candidate that cannot be loaded.
  Crew(const std::vector<Candidate>& candidates, const CampaignOptions& options);

  // Has the case judged. A worker that is lost gives a verdict too.
  Workers::Request request(std::size_t candidate, const Witness& about,
                           const std::function<void(const Verdict&)>& then);
  // Has the threads of one worker judge the jobs side by side. Those that a lost worker or context
  // leaves without a verdict must be asked for one by one, which finds the case to blame.
  void judge_together(std::span<Job> jobs);
  void run(const Workers::Source& source) { workers_.run(source); }
  [[nodiscard]] int timeouts(std::size_t candidate) const { return timeouts_.at(candidate); }

 private:
  nlohmann::json serve(const nlohmann::json& request, bool& retire);
  nlohmann::json serve_together(const nlohmann::json& requests, bool& retire);
  nlohmann::json judge_on(Rig& rig, const nlohmann::json& request) const;
  [[nodiscard]] bool has_served_enough() const;

  const std::vector<Candidate>& candidates_;
  // Used by workers only, each in its own copy.
  std::deque<Rig> rigs_;  // one for each thread
  std::size_t cases_served_ = 0;

  Workers workers_;
  std::vector<int> timeouts_;
};

// The verdict on a case whose worker was lost.
Verdict verdict_on(const Loss& loss, const Candidate& candidate);

// One answer for each candidate, from a process that loads no other, since libraries may have
// kernels of one name. It is null when that process was lost, or the run interrupted.
std::vector<nlohmann::json> ask_each(
    const std::vector<Candidate>& candidates, const CampaignOptions& options,
    const std::string& doing,
    const std::function<nlohmann::json(std::size_t candidate, Rig&)>& question);

// Names the binding in a complaint about it.
template <class Body>
auto on_behalf_of(const Candidate& candidate, Body body) {
  try {
    return body();
  } catch (const InputError& error) {
    if (candidate.origin.empty()) throw;
    throw InputError(candidate.origin + ": " + error.what());
  }
}

}  // namespace kassay
