// Runs the dispatch sweep of each kernel in a worker, on the emulator whatever the run's device.
#pragma once

#include "tools/runner/session.hpp"

namespace kassay {

// A launcher may wait for a kernel's flag, which no dry run sets.
inline constexpr std::chrono::duration<double> kLongestDryRun{10};

struct Followed {
  std::vector<CaseSpec> specs;  // to add to the suite; none where the emulator cannot load the code
  std::vector<CaseSpec> too_large;  // the least of each path that has no other case
  std::vector<CaseSpec> failing;    // in a dry run, and too large as well
  std::string why_cut_short;        // empty if the sweep came to its end
  bool asks_about_device = false;
};

// One for each candidate.
std::vector<Followed> follow_launchers(const Session& session);

// Adds what no case could reach to the report's scope and gaps.
void note_unfollowed(const Candidate& candidate, const Followed& followed, Report& report);

}  // namespace kassay
