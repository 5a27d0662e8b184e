// What blocks and warps keep of mbarriers, bulk copies and wgmma.
//
// An asynchronous access moves its data when it is issued. For the checkers it lasts until a
// counter reaches a number: the phases of an mbarrier, or the groups that a wait has let through.
// Only a thread that has seen that count, or is ordered after one that has, knows it to be over.
#pragma once

#include <map>

#include "machine/clocks.hpp"

namespace kassay::emulator {

struct Instruction;

// An index into the launch's counters. 0 is none yet.
using Counter = u32;

struct Completion {
  Counter counter = 0;
  u32 count = 0;
};

// An expect_tx that no arrival is known to follow. It is in time only if the copies that follow it
// bring bytes that were expected before, since those keep the phase open.
struct LateExpectation {
  WarpEvent event;
  const Instruction* at = nullptr;
  s64 surplus = 0;  // of bytes that were sent, over those expected, from it onwards
};

struct Mbarrier {
  u32 expected = 0;  // arrivals in each phase
  u32 pending = 0;
  u32 phases = 0;  // that are complete
  s64 expected_bytes = 0;
  s64 bytes_in_flight = 0;
  const Instruction* last_copy = nullptr;  // that is in flight
  bool was_asked = false;                  // since the phase could have been completed
  Counter counter = 0;
  WarpEvent initialised;
  std::vector<LateExpectation> late_expectations;
  Knowledge arrivals;
  std::shared_ptr<const Knowledge> completed;  // `arrivals`, when the last phase was
};

// One thread's bulk async-groups.
struct BulkGroups {
  u32 committed = 0;
  Counter read = 0;
  Counter written = 0;
};

struct Warpgroup {
  Counter counter = 0;
  std::map<u32, Knowledge> groups;  // where its warps were when they committed each
};

// A warp's wgmma, and the registers that they hold.
struct Products {
  enum class Use : u8 { sums, copy_of_sums, factors };
  struct HeldRow {
    u32 group = 0;  // counted from 1
    Use use = Use::sums;
    const Instruction* by = nullptr;
  };

  [[nodiscard]] bool are_in_flight() const { return issued > completed; }

  u32 issued = 0;  // the group of the last one
  u32 committed = 0;
  u32 completed = 0;
  std::vector<HeldRow> rows;
};

// A wait that has failed in this turn, and that only the warp's own cluster can end.
struct Blocked {
  enum class On : u8 { mbarrier, warpgroup, registers };
  const Instruction* at = nullptr;
  On on = On::mbarrier;
  u32 offset = 0;  // of the mbarrier
  unsigned lane = 0;
};

// The last access by a warp of another block.
struct Visit {
  WarpEvent event;
  const Instruction* at = nullptr;
};

struct BlockAsynchrony {
  std::map<u32, Mbarrier> mbarriers;      // by offset
  std::map<u32, BulkGroups> bulk_groups;  // by thread
  std::map<u32, Warpgroup> warpgroups;
  std::map<Counter, u32> last_sources;  // the copies that read its shared memory
  std::map<u32, Visit> visits;          // by rank and warp
};

}  // namespace kassay::emulator
