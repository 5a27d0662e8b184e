// Moves the data of one bulk copy, in pieces of up to 16 bytes, and tells the checkers.
#pragma once

#include "isa/atomics.hpp"

namespace kassay::emulator {

// What a reduction does to each element of its target.
struct Reduction {
  Update update = nullptr;  // none for a plain copy
  u32 size = 0;
};

class BulkTransfer {
 public:
  // One end of it: a space, and the number of its asynchronous access.
  struct End {
    Space space;
    u32 number;
  };

  BulkTransfer(Site site, unsigned lane, End from, End to, Reduction reduction = {})
      : site_(site), lane_(lane), from_(from), to_(to), reduction_(reduction) {}

  // Pieces are aligned to their size, a power of two.
  void copy(u64 from, u64 to, u32 size);
  void put(std::span<const u8> bytes, u64 to);
  void put(std::span<const Word> words, u64 to);
  void finish();

  bool rounds_to_tf32 = false;

 private:
  unsigned add(u64 to, u32 size);
  void read();
  void write();

  Site site_;
  unsigned lane_;
  End from_;
  End to_;
  Reduction reduction_;
  // The pieces that wait, as if each were a lane's.
  u32 size_ = 0;
  Mask pieces_ = 0;
  Mask copied_ = 0;
  Mask spoiled_ = 0;
  Addresses sources_{};
  Addresses targets_{};
  PerLane<std::array<u8, 16>> data_;
  PerLane<std::array<Word, 4>> unwritten_;
};

}  // namespace kassay::emulator
