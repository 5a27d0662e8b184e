// Each kind of run. All throw an InputError, before any case runs, for a candidate that cannot be
// loaded.
#pragma once

#include "tools/runner/following.hpp"

namespace kassay {

Report run_suite(const Session& session);
// The same, with each failing case left as it was drawn, and none saved.
Report summarise_suite(const Session& session, const std::vector<Followed>& followed);
Report run_fuzzing(const Session& session);
Report run_mutation(const Session& session);
Report run_timings(Session session);
// These two select the ops from what the plan's files hold.
Report replay_cases(Plan plan, const Observer& observer);
Report replay_tensors(Plan plan, const Observer& observer);

}  // namespace kassay
