// Preconditions that a binding could declare, and that would excuse a failing case. A finding shows
// one only if it excuses every case that failed in that way.
#pragma once

#include "compare/checks/trial.hpp"

namespace kassay {

// From the case's sizes and layout alone, so that they also serve for a crash.
std::vector<std::string> hints_from_layout(const Candidate& candidate, const Recipe& recipe,
                                           const Outcome& failure);
// From its values, and the first run's results.
std::vector<std::string> hints_from_values(Trial& trial);

}  // namespace kassay
