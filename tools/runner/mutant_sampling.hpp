#pragma once

#include "fuzz/mutate/sample.hpp"
#include "tools/runner/following.hpp"

namespace kassay {

// From every kernel that counts as a candidate's, reached or not. Throws an InputError for a
// candidate whose launcher does not get through the suite.
MutantSample sample_mutants(const Session& session, const std::vector<Followed>& followed);

}  // namespace kassay
