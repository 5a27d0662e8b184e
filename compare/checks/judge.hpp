// Judges one candidate on one case.
#pragma once

#include <vector>

#include "compare/candidate/rig.hpp"
#include "compare/checks/verdict.hpp"

namespace kassay {

class Trial;

// Up to this much work a case gets every check; beyond, only those that need few runs.
inline constexpr Size kThoroughWork = 40000;
inline bool is_thorough(const Recipe& recipe) { return recipe.work() <= kThoroughWork; }

// The layout that `layout_invariant` compares the case with; none if that check does not run.
std::optional<Recipe> other_layout(const Candidate& candidate, const Recipe& recipe);

// The checks that a report lists for the candidate, in order.
std::vector<Check> checks_for(const Candidate& candidate);

// Runs every check that applies.
Verdict judge(const Contender& contender, const Case& subject);

// Only the checks that one run settles. False when that run did not complete.
bool judge_first_run(Trial& trial);
// The others, after a first run that completed.
void judge_further_runs(Trial& trial);

// For a case that gave no results, with `status` saying why.
Verdict verdict_without_run(const Candidate& candidate, const Outcome& status);

}  // namespace kassay
