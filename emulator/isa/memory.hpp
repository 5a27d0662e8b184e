// What the instructions that touch memory share.
#pragma once

#include "check/monitor.hpp"
#include "isa/form.hpp"

namespace kassay::emulator {

// In the `mode` of a memory instruction, above the bytes that each lane moves.
inline constexpr u32 kSizeBits = 0xff;
inline constexpr u32 kPolls = 0x10000;            // a loop around the load lets other threads run
inline constexpr u32 kReadsAtomically = 0x20000;  // a relaxed load, or an atomic that adds nothing

// Inputs `first` and the next hold the address, and `offset` is added.
inline Addresses addresses_of(const Instruction& instruction, const Warp& warp,
                              unsigned first = 0) {
  Addresses addresses;
  const Row& low = warp[instruction.in[first]];
  const Row& high = warp[instruction.in[first + 1]];
  const auto low_offset = static_cast<u32>(instruction.offset);
  const auto high_offset = static_cast<u32>(instruction.offset >> 32);
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    addresses.low[lane] = low[lane] + low_offset;
    addresses.high[lane] = high[lane] + high_offset + (addresses.low[lane] < low_offset);
  }
  return addresses;
}

// Leaves the place for locate() to fill in.
inline Access access_of(Access::Kind kind, u32 mode) {
  Access access;
  access.kind = kind;
  access.semantics = mode >> kSemanticsShift;
  access.size = mode & kSizeBits;
  return access;
}

// Takes .volatile, .relaxed, .acquire, .release, .acq_rel and a scope.
Semantics take_ordering(Form& form);
// The same for an arrival, which releases to `scope` unless it says otherwise.
Semantics take_arrival_ordering(Form& form, Semantics scope);
// Hints change no result. Returns whether a cache policy follows as an operand.
bool take_cache_hints(Form& form);
Instruction& emit_access(Form& form, Handler handler, const Location& address, u32 mode);
// The steps of a plain ld and st.
Value emit_load_of_word(Form& form, const Location& address);
void emit_store(Form& form, const Location& address, u32 size, Value value);
void emit_release_of_maps(Form& form);

// Where one lane's bytes are. It checks their bounds and alignment, and tells no other checker.
Access locate_one(Site site, unsigned lane, Space space, u64 address, u32 size);
// For an instruction that all its inputs steer, and not only its address.
void require_written(Site site, Mask lanes, const char* what);

// Of two accesses, as the text has them: the same base register and offset.
inline bool name_one_address(const Instruction& one, const Instruction& other) {
  return one.in[0] == other.in[0] && one.offset == other.offset;
}

}  // namespace kassay::emulator
