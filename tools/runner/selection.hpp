// From a plan to candidates.
#pragma once

#include "compare/candidate/worker_context.hpp"
#include "report/report.hpp"
#include "tools/runner/plan.hpp"

namespace kassay {

// The library of our kernels. A build may have left it out, which is bad input.
std::filesystem::path own_kernels(const std::filesystem::path& installation);

// Never empty: a selection of nothing is an InputError.
std::vector<Candidate> select_candidates(const Plan& plan);

// "softmax is also a family, ...", for each op that was named in place of its family.
std::vector<std::string> notes_on_families(const Plan& plan);

// A build from before an op was added is still judged on those that it has. An op that was asked
// for by name stays, as do all when there would be none left. Returns how many were dropped.
std::size_t drop_ops_that_the_library_lacks(const Plan& plan, const Platform& platform,
                                            std::vector<Candidate>& candidates);

}  // namespace kassay
