// Order within a block. One clock ticks at every event, so a barrier need only remember when it
// last completed, and an event what its warp knew.
#pragma once

#include "machine/state.hpp"

namespace kassay::emulator {

// Some lanes of a warp, at one time.
struct Position {
  u32 block = 0;  // as a Stamp has it
  u32 warp = 0;
  Mask lanes = 0;
  Time at = 0;
  Time barrier = 0;
  WarpOrder known;

  static Position of(const Warp& warp, Mask lanes, Time at) {
    return {static_cast<u32>(warp.block->index & Stamp::kBlockMask),
            warp.index,
            lanes,
            at,
            warp.block->order.barrier,
            warp.order};
  }

  [[nodiscard]] WarpEvent event() const { return {Stamp::of(at, block, warp * kLanes), lanes}; }

  // Whether an access happens before what one of `own` does here.
  [[nodiscard]] bool follows(Stamp access, Mask own) const {
    if (access.time() >= at) return false;
    if (access.block() == block && access.time() < barrier) return true;
    const unsigned lane = access.thread() % kLanes;
    if (has_lane(learnt(WarpEvent::of(access), own, Strength::stores), lane)) return true;
    if (access.block() != block || access.thread() / kLanes != warp) return false;
    if (has_lane(own, lane) || access.time() < known.syncwarp) return true;
    for (const unsigned each : Lanes{known.pairs ? own : 0}) {
      if (access.time() < (*known.pairs)[each][lane]) return true;
    }
    return false;
  }

  // The lanes of a fence, or of a look at a flag, that are over before one of `own` gets here.
  // Their effect is already in the caches, so any collective passes it on, even a shuffle.
  [[nodiscard]] Mask lanes_before(const Position& earlier, Mask own) const {
    if (earlier.at >= at) return 0;
    if (earlier.at < barrier) return earlier.lanes;
    const Mask lanes_seen = learnt(earlier.event(), own, Strength::steps);
    if (earlier.warp != warp) return lanes_seen;
    return earlier.at < known.collective ? earlier.lanes : lanes_seen | (earlier.lanes & own);
  }

 private:
  [[nodiscard]] Mask learnt(const WarpEvent& event, Mask own, Strength strength) const {
    const Knowledge* const knowledge = known.known_to(own);
    if (knowledge == nullptr) return 0;
    return event.lanes &
           knowledge->lanes_past(event.stamp.block(), event.warp(), event.stamp.time(), strength);
  }
};

}  // namespace kassay::emulator
