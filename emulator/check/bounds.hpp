// Turns addresses into regions and offsets. No access reaches host memory except through here.
#pragma once

#include "check/findings.hpp"

namespace kassay::emulator {

// Fills in the region and place for those of `lanes` that share a region with the first, and
// sets `access.lanes` to them. Stops the launch when one is out of bounds or misaligned.
void locate(Findings& findings, Site site, Space space, const Addresses& addresses, Mask lanes,
            Access& access);

// Stops a swap that changes the part of its word that is out of bounds.
void check_overhang(Findings& findings, Site site, const Access& access, unsigned lane,
                    u32 changed_bits);

}  // namespace kassay::emulator
