#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay {

// Draws a recipe's values, within what the candidate assumes and can compute with.
Case realise(const Recipe& recipe, const Candidate& candidate);

}  // namespace kassay
