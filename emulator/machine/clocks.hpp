// What warps and blocks remember for check/order.hpp.
#pragma once

#include <memory>
#include <vector>

#include "machine/knowledge.hpp"

namespace kassay::emulator {

// Time, block, thread and two flags in one word. Zero is before everything.
struct Stamp {
  static constexpr u64 kStrong = 1;  // as in Semantics
  static constexpr u64 kSilent = 2;  // a store that no load can race with
  static constexpr unsigned kThreadShift = 2;
  static constexpr u32 kBlockMask = (1 << 20) - 1;
  u64 bits = 0;

  static Stamp of(Time time, u64 block, u32 thread) {
    return {u64{time} << 32 | (block & kBlockMask) << 12 | thread << kThreadShift};
  }
  [[nodiscard]] Time time() const { return bits >> 32; }
  [[nodiscard]] u32 block() const { return bits >> 12 & kBlockMask; }
  [[nodiscard]] u32 thread() const { return bits >> kThreadShift & 1023; }
  [[nodiscard]] bool same_block(Stamp other) const { return same_above(other, 12); }
  [[nodiscard]] bool same_warp(Stamp other) const { return same_above(other, 7); }
  [[nodiscard]] bool same_thread(Stamp other) const { return same_above(other, kThreadShift); }

 private:
  [[nodiscard]] bool same_above(Stamp other, unsigned bit) const {
    return static_cast<u32>(bits ^ other.bits) >> bit == 0;
  }
};

// What some lanes of a warp did at one time.
struct WarpEvent {
  Stamp stamp;  // of lane 0
  Mask lanes = 0;

  static WarpEvent of(Stamp access) {
    return {Stamp::of(access.time(), access.block(), access.thread() / kLanes * kLanes),
            lane_bit(access.thread() % kLanes)};
  }
  [[nodiscard]] u32 warp() const { return stamp.thread() / kLanes; }
  [[nodiscard]] Stamp first() const {
    return {stamp.bits + (first_lane(lanes) << Stamp::kThreadShift)};
  }
};

// How many times a warp has met. Unlike times, these are the same when a launch is run again.
struct Meetings {
  u32 barriers = 0;
  u32 syncwarps = 0;
  u32 collectives = 0;
};

// What a warp knows of its block. The tables are shared with earlier copies, and never altered.
struct WarpOrder {
  Time syncwarp = 0;    // the last time that all its lanes ordered their memory
  Time collective = 0;  // the last time that any of them waited for each other
  // Through barriers for part of the block, mbarriers and the cluster's barrier. Some lanes may
  // know more, until they next meet the others.
  std::shared_ptr<const Knowledge> known;
  std::shared_ptr<const Knowledge> ahead;
  Mask lanes_ahead = 0;
  Time ahead_since = 0;
  // [a][b]: lane a has seen lane b up to this time, through barriers for part of the warp.
  std::shared_ptr<const PerLane<PerLane<Time>>> pairs;
  Meetings meetings;

  [[nodiscard]] const Knowledge* known_to(Mask lanes) const {
    return ahead && ((lanes & lanes_ahead) != 0 || collective > ahead_since) ? ahead.get()
                                                                             : known.get();
  }
};

struct BlockOrder {
  Time barrier = 0;  // the last one that all warps took part in, or else the block's start
  // Older accesses to shared memory are forgotten. It stays at the start where more than the
  // block's threads use that memory.
  Time horizon = 0;
  bool has_learnt = false;          // some warp has Knowledge
  std::vector<Knowledge> arrivals;  // at each barrier
  // What fences have released, for relaxed arrivals: within the block, and beyond it.
  std::array<Knowledge, 2> fenced;
};

}  // namespace kassay::emulator
