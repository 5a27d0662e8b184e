// Two accesses that nothing orders, and how a finding explains them.
#pragma once

#include <optional>

#include "check/findings.hpp"

namespace kassay::emulator {

// The rule that a race breaks.
enum class Rule : u8 {
  lanes,         // of one warp
  collective,    // the same, with only a shuffle or a vote between
  volatiles,     // the same, and both are volatile
  warps,         // of one block
  cluster,       // blocks of one cluster
  blocks,        // of one launch
  acquire,       // a flag lies between, but was not acquired
  scope,         // both are atomic, and one only within its block
  atomic,        // a plain load that is only a test, and an atomic
  non_coherent,  // ld.global.nc after a store
};

// The access that a finding is not located at.
struct OtherAccess {
  bool is_store = true;
  u64 block = 0;
  u32 thread = 0;
  std::optional<u32> pc;  // unless it was too long ago
};

Finding describe_race(Site site, const Access& access, unsigned lane, const OtherAccess& other,
                      Rule rule);

}  // namespace kassay::emulator
