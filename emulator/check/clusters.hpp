// Finds a block's shared memory in use by others before it starts or after it exits, and explains
// waits that nothing can end.
#pragma once

#include "check/findings.hpp"
#include "check/order.hpp"

namespace kassay::emulator {

// Call for each use of another block's shared memory. An asynchronous one is held to its mbarrier
// instead of being remembered.
void check_visit(Findings& findings, Order& order, Site site, Mask lanes, Block& owner,
                 bool is_asynchronous = false);
void check_exit(Findings& findings, Order& order, Block& block);

// Stops the launch if some warp is blocked.
void stop_at_blocked_wait(Findings& findings, Cluster& cluster);

}  // namespace kassay::emulator
