// Cases that follow the launcher. Dry runs go along each dimension, and wherever what would be
// launched changes, both sides get a real case.
#pragma once

#include "fuzz/generate/line.hpp"

namespace kassay {

// What `dry_run` throws in place of a crash on a case that is too large to run. No real case will
// fail for it, so the rest of the sweep must go on.
struct CrashPastLimit {};

// Calls `found` on each case that `known`, the suite, lacks. One that passes kMostFollowedWork is
// for the scope, and must not run.
void sweep_dispatch(const Candidate& candidate, const std::vector<CaseSpec>& known,
                    std::uint64_t seed, const DryRun& dry_run,
                    const std::function<void(const CaseSpec&)>& found);

}  // namespace kassay
