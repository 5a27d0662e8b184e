// What the matrix instructions share. In a fragment, lanes 4g to 4g + 3 hold row g (or, of B,
// column g), each a run of neighbouring elements.
#pragma once

#include "isa/form.hpp"

namespace kassay::emulator {

void require_whole_warp(const Instruction& instruction, Warp& warp, Mask lanes);
// Takes .sync and .aligned, which must be the last modifiers.
Instruction& emit_aligned(Form& form, Handler handler);
std::vector<ptx::Operand> fragment(Form& form, std::size_t operand, std::size_t registers);

}  // namespace kassay::emulator
