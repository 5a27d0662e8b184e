// The long cases that a binding's own sizes make too large to run.
#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay {

// In words for the scope. `specs` are the candidate's suite in one dtype.
std::vector<std::string> left_out_for_size(const Candidate& candidate,
                                           const std::vector<CaseSpec>& specs, std::uint64_t seed);

// As `--workload` takes them.
std::string sizes_of_least(const std::vector<CaseSpec>& specs);

// The line for cases that follow the launcher, and are too large to run.
std::string paths_left_out(const std::vector<CaseSpec>& specs);

}  // namespace kassay
