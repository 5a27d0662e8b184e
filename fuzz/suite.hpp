#pragma once

#include <vector>

#include "compare/candidate/candidate.hpp"

namespace kassay {

// The fixed suite of `kassay check`: a pure function of its arguments.
std::vector<Recipe> suite(const Candidate& candidate, DType dtype, std::uint64_t seed);

}  // namespace kassay
