// Functions such as tanhf branch on their argument, which is harmless in a lane whose result is
// thrown away. This recognises a guard that only chooses among ways to compute registers.
#pragma once

#include <optional>
#include <vector>

#include "machine/program.hpp"

namespace kassay::emulator {

struct PureChoice {
  u32 end = 0;                 // where the ways meet, which may be earlier in the text
  std::vector<RowIndex> rows;  // all that any of them writes
};

// None if a way from the guarded instruction at `pc` loops, or has an effect, before they meet.
std::optional<PureChoice> pure_choice_at(const Program& program, u32 pc);

}  // namespace kassay::emulator
