// What becomes of a failing case: it is shrunk, saved and put into words.
#pragma once

#include "fuzz/crew.hpp"

namespace kassay {

// Replaces each witness by the simplest case found that fails in the same way: first its sizes and
// options, then its values. A case that came from a file stays as it is.
void shrink_failures(std::vector<Tally>& tallies, Crew& crew, const CampaignOptions& options);

// Saves the case too. A finding is reported even when that fails.
Failure explain(const Candidate& candidate, Check check, const Witness& witness,
                const CampaignOptions& options);

}  // namespace kassay
