// Rewrites of a decoded program.
#pragma once

#include "machine/program.hpp"

namespace kassay::emulator {

// For each instruction, the number of the straight run of code that it is in.
std::vector<u32> number_basic_blocks(const Program& program);

// Contracts a mul and an add that name no rounding into an fma, where ptxas would.
void fuse_products(Program& program);

// Compilers give every value a register of its own. Letting short-lived ones share rows keeps a
// block's registers in the processor's cache.
void share_rows(Program& program);

}  // namespace kassay::emulator
