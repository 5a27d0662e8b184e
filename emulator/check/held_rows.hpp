// Finds registers that are touched while a wgmma holds them.
#pragma once

#include "check/findings.hpp"

namespace kassay::emulator {

// Call before each instruction while the warp has a wgmma in flight.
void check_held_rows(Findings& findings, Site site, Mask lanes);
// For a step of a wgmma. It may add to sums that are in flight, but not multiply them.
void hold_rows(Findings& findings, Site site, std::span<const RowIndex> rows, Products::Use use);

}  // namespace kassay::emulator
