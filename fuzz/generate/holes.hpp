#pragma once

#include "compare/candidate/candidate.hpp"
#include "compare/checks/evidence.hpp"

namespace kassay {

// A few cases in each range of sizes where no case so far has judged an output. Their other sizes
// are short, since long sums blunt a budget, but not so short that a result cancels.
std::vector<CaseSpec> cases_for_holes(const Candidate& candidate, DType dtype,
                                      const Evidence& evidence, std::uint64_t seed);

}  // namespace kassay
