// Finds threads that complete one __syncthreads from different places.
#pragma once

#include "check/findings.hpp"

namespace kassay::emulator {

// In the `mode` of a barrier instruction: all lanes of a warp must run this very instruction.
inline constexpr u32 kAlignedBarrier = 1;

// Call when a barrier is complete, before its threads go on.
void check_barrier(Findings& findings, Block& block, unsigned barrier);

}  // namespace kassay::emulator
