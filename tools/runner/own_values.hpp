// What the values of an op of one's own need beyond the usual draws.
#pragma once

#include "contracts/contract/contract.hpp"

namespace kassay {

// Whole numbers fill their range, and masked logits leave something to choose.
void shape_values(Contract& contract);

// A parameter of a traced backward. Where it is `summed`, the incoming gradients are ones, and
// where it is `y_unused`, that of y is zeros.
inline constexpr const char* kAutograd = "autograd";
void arrange_for_autograd(Contract& backward);

// For a budget that counts the terms of its sums itself, so that spikes are fair anywhere: they go
// along each case's longest dimension.
void put_spikes_along_longest(Contract& contract);

}  // namespace kassay
