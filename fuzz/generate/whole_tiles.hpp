// Kernels drop their masks where sizes are whole tiles, as real models' are. That is other code,
// and often a branch that no dry run sees, so it gets sizes that differ, other layouts and hard
// values.
#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay {

// The first of the candidate's dtypes gets all of them, and the others a few.
std::vector<CaseSpec> whole_tile_cases(const Candidate& candidate, DType dtype, std::uint64_t seed);

}  // namespace kassay
