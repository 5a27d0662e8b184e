#pragma once

#include "machine/state.hpp"

namespace kassay::emulator {

// What some lanes of one instruction do to one region.
struct Access {
  enum class Kind : u8 { load, store, update };
  Kind kind = Kind::load;
  bool strong = false;  // atomic or volatile
  u32 size = 0;         // bytes for each lane: a power of two
  Region* region = nullptr;
  Mask lanes = 0;
  Mask changed = 0;  // lanes whose store altered memory
  PerLane<u64> offsets;

  [[nodiscard]] u8* data(unsigned lane) const { return region->data.get() + offsets[lane]; }
};

// Which registers hold the bytes of an access: `piece` bytes (1, 2 or 4) in each row.
struct Layout {
  std::span<const RowIndex> rows;
  unsigned piece = 4;
};

}  // namespace kassay::emulator
