// Turns addresses into regions and offsets. No access reaches host memory except through here.
#pragma once

#include "check/findings.hpp"

namespace kassay::emulator {

// Fills in the region and place for those of `lanes` that share a region with the first, and
// sets `access.lanes` to them. Stops the launch when one is out of bounds or misaligned.
void locate(Findings& findings, Site site, Space space, const Addresses& addresses, Mask lanes,
            Access& access);

}  // namespace kassay::emulator
