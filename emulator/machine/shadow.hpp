// Which bits of a warp's registers hold unwritten data.
#pragma once

#include <cstring>
#include <vector>

#include "machine/program.hpp"

namespace kassay::emulator {

// Where an unwritten value came from: an index into the checker's list, or 0 for a register that
// nothing wrote.
using Source = u32;

// One lane of one row, on its way somewhere.
struct Word {
  u32 value = 0;
  u32 unwritten = 0;
  Source source = 0;
};

// Nearly every row is clean, so a row's summary is a mask of lanes, and the bits are only looked
// at for lanes that are partly unwritten.
class RegisterShadow {
 public:
  void reset(const std::vector<Mask>& unwritten) {
    any_ = unwritten;
    has_spread_ = false;
    detail_.resize(any_.size());
    std::memset(static_cast<void*>(detail_.data()), 0, detail_.size() * sizeof(Detail));
  }

  // Whether any row may have become unwritten that did not start so.
  [[nodiscard]] bool has_spread() const { return has_spread_; }
  void look_at_every_instruction() { has_spread_ = true; }
  [[nodiscard]] Mask lanes(RowIndex row) const { return any_[row]; }
  [[nodiscard]] Source source(RowIndex row) const { return detail_[row].source; }
  [[nodiscard]] u32 bits(RowIndex row, unsigned lane) const {
    if (!has_lane(any_[row], lane)) return 0;
    return has_lane(detail_[row].partial, lane) ? partial_bits_[row][lane] : ~0U;
  }

  // Zero in the other lanes.
  [[nodiscard]] Row bits_of_lanes(RowIndex row, Mask lanes) const {
    Row all;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      all[lane] = predicate_of(any_[row] & lanes, lane);
    for (const unsigned lane : Lanes{any_[row] & lanes & detail_[row].partial})
      all[lane] = partial_bits_[row][lane];
    return all;
  }

  void clear(RowIndex row, Mask lanes) { any_[row] &= ~lanes; }
  void spoil(RowIndex row, Mask lanes, Source source) {
    if (lanes == 0) return;
    has_spread_ = true;
    any_[row] |= lanes;
    detail_[row] = {detail_[row].partial & ~lanes, source};
  }
  void set(RowIndex row, unsigned lane, u32 bits, Source source) {
    if (bits == 0) return clear(row, lane_bit(lane));
    spoil(row, lane_bit(lane), source);
    if (bits == ~0U) return;
    if (partial_bits_.size() <= row) partial_bits_.resize(any_.size());
    detail_[row].partial |= lane_bit(lane);
    partial_bits_[row][lane] = bits;
  }
  void set_lanes(RowIndex row, Mask lanes, const Row& bits, Source source) {
    const Mask clean = lanes & lanes_equal_to(bits, 0);
    const Mask whole = lanes & lanes_equal_to(bits, ~0U);
    clear(row, clean);
    spoil(row, whole, source);
    for (const unsigned lane : Lanes{lanes & ~clean & ~whole}) set(row, lane, bits[lane], source);
  }
  void copy(RowIndex to, RowIndex from, Mask lanes) {
    const Mask spoiled = any_[from] & lanes;
    const Mask partial = spoiled & detail_[from].partial;
    for (const unsigned lane : Lanes{partial}) set(to, lane, bits(from, lane), source(from));
    spoil(to, spoiled & ~partial, source(from));
    clear(to, lanes & ~spoiled);
  }

 private:
  struct Detail {
    Mask partial = 0;
    Source source = 0;
  };
  std::vector<Mask> any_;
  std::vector<Detail> detail_;
  std::vector<Row> partial_bits_;
  bool has_spread_ = false;
};

}  // namespace kassay::emulator
