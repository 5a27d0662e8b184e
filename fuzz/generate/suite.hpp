#pragma once

#include <vector>

#include "compare/candidate/candidate.hpp"

namespace kassay {

// The fixed suite of `kassay check`: a pure function of its arguments.
std::vector<CaseSpec> suite(const Candidate& candidate, DType dtype, std::uint64_t seed);

// A case of `kassay fuzz`, also a pure function of its arguments. None when the candidate's
// conditions ruled it out.
std::optional<CaseSpec> random_spec(const Candidate& candidate, std::uint64_t seed,
                                    std::uint64_t index);

// Whether rows lie along the dimension, so that kernels load it in vectors.
bool is_a_width(const Contract& contract, const Dimension& dimension);

}  // namespace kassay
