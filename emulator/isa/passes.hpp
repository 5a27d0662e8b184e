// Rewrites of a decoded program.
#pragma once

#include <algorithm>

#include "machine/program.hpp"

namespace kassay::emulator {

// The rows that calls and returns move arguments and results through.
template <class Visit>
void for_each_slot_row(Program& program, Visit visit) {
  const auto visit_slots = [&](std::vector<Slot>& slots) {
    for (Slot& slot : slots) std::ranges::for_each(slot.rows, visit);
  };
  for (Callee& callee : program.functions) {
    visit_slots(callee.parameters);
    visit_slots(callee.results);
  }
  for (CallSite& call : program.calls) {
    visit_slots(call.arguments);
    visit_slots(call.results);
  }
}

// For each instruction, the number of the straight run of code that it is in.
std::vector<u32> number_basic_blocks(const Program& program);

// Contracts a mul and an add that name no rounding into an fma, where ptxas would.
void fuse_products(Program& program);

// A strong load that decides whether a loop goes on is a look at a flag. It yields to other
// threads, and may race with a volatile store even within a warp.
void find_polling_loads(Program& program);

// Sets `is_tested`, and marks the strong loads that are of data. It reads the roles that
// fuse_products drops.
void tell_flags_from_data(Program& program);

// A loop around a compare-and-swap ends whatever the unwritten bits of its word hold, since it
// expects what it has read. Marks the comparisons that end such loops.
void find_tests_of_swaps(Program& program);

// Compilers update a byte or a half atomically by loading its aligned word and swapping that. Marks
// such pairs, since the rest of the word may lie outside the operand.
void find_swaps_within_words(Program& program);

// Compilers give every value a register of its own. Letting short-lived ones share rows keeps a
// block's registers in the processor's cache.
void share_rows(Program& program);

// Only rows that a thread might read before writing them start out unwritten, so
// the checker can pass over all other instructions until a warp meets unwritten data.
void find_unwritten_rows(Program& program);

}  // namespace kassay::emulator
