#pragma once

#include "machine/state.hpp"

namespace kassay::emulator {

struct Addresses {
  Row low;
  Row high;

  u64 operator[](unsigned lane) const { return u64{high[lane]} << 32 | low[lane]; }
  void set(unsigned lane, u64 address) {
    low[lane] = address;
    high[lane] = address >> 32;
  }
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
  Semantics semantics = 0;
  bool swaps = false;  // a compare-and-swap
  bool dense = false;  // all 32 lanes, one after another
  bool fresh = false;  // a store to bytes of which none was written before
  u32 size = 0;        // bytes for each lane: a power of two
  Region* region = nullptr;
  Mask lanes = 0;
  Mask changed = 0;  // lanes whose store altered memory
  Interval span;     // from the lowest byte to the highest
  Row distances;     // from span.start; those of idle lanes are in bounds too

  // Lanes whose load races. Their data is then followed as if it were unwritten.
  Mask racing = 0;
  Source race = 0;
  PerLane<u16> racing_bytes;  // a bit for each, in those lanes

  [[nodiscard]] bool is(Semantics flag) const { return (semantics & flag) != 0; }
  [[nodiscard]] u64 offset(unsigned lane) const { return span.start + distances[lane]; }
  [[nodiscard]] Parts parts() const { return Parts::of(span, region->size); }
  // A bit for each of the lane's bytes, among the aligned 16 that they lie in.
  [[nodiscard]] u16 bytes_of_sixteen(unsigned lane) const {
    return ((1U << size) - 1) << offset(lane) % 16;
  }
  [[nodiscard]] u8* data(unsigned lane) const { return region->data.get() + offset(lane); }
};

// Which registers hold the bytes of an access: `piece` bytes (1, 2 or 4) in each row.
struct Layout {
  std::span<const RowIndex> rows;
  unsigned piece = 4;
};

}  // namespace kassay::emulator
