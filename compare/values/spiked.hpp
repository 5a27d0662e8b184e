// The values of a case of `spikes`: see contracts/contract/spikes.hpp.
#pragma once

#include "compare/case/case.hpp"

namespace kassay {

// Whether a sum of the case is so long that a lost term could hide in it.
bool has_long_sum(const CaseSpec& spec);

// The inputs of the op's sums.
std::vector<std::string> spiked_inputs(const CaseSpec& spec);

// Overwrites those. The spikes lie first, last, on both sides of a tile's
// edge and at random, in other places for each sum.
void plant_spikes(Case& subject);

}  // namespace kassay
