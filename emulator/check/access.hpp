#pragma once

#include "machine/state.hpp"

namespace kassay::emulator {

struct Addresses {
  Row low;
  Row high;
};

// What some lanes of one instruction do to one region.
struct Access {
  enum class Kind : u8 {
    load,
    store,
    update,
    landing,  // of an asynchronous copy, which was checked as a store when it was issued
  };
  Kind kind = Kind::load;
  bool strong = false;  // atomic or volatile
  bool swaps = false;   // a compare-and-swap
  bool dense = false;   // all 32 lanes, one after another
  bool fresh = false;   // a store to bytes of which none was written before
  u32 size = 0;         // bytes for each lane: a power of two
  Region* region = nullptr;
  Mask lanes = 0;
  Mask changed = 0;  // lanes whose store altered memory
  Interval span;     // from the lowest byte to the highest
  Row distances;     // from span.start; those of idle lanes are in bounds too

  [[nodiscard]] u64 offset(unsigned lane) const { return span.start + distances[lane]; }
  [[nodiscard]] u8* data(unsigned lane) const { return region->data.get() + offset(lane); }
};

// Which registers hold the bytes of an access: `piece` bytes (1, 2 or 4) in each row.
struct Layout {
  std::span<const RowIndex> rows;
  unsigned piece = 4;
};

}  // namespace kassay::emulator
