// Happens-before within a launch: the clock, barriers of every width, and flags.
#pragma once

#include "check/access.hpp"
#include "check/flags.hpp"

namespace kassay::emulator {

class Order {
 public:
  void restart() { now_ = 1; }
  void start_launch(const LaunchShape& shape);
  void start_cluster(Cluster& cluster);

  // Lanes have waited for each other, which by itself orders no memory.
  void meet(Warp& warp) {
    warp.order.collective = tick();
    ++warp.order.meetings.collectives;
  }
  void synchronise_lanes(Warp& warp, Mask lanes);
  void synchronise_block(Block& block);
  void arrive(Warp& warp, unsigned barrier);  // without waiting
  void synchronise_warps(Block& block, unsigned barrier, Mask warps);
  void fence(Warp& warp, Mask lanes, Semantics semantics);
  // An arrival at an mbarrier or the cluster's barrier, for waiters that are `apart` from the warp.
  // Unless it releases that far, it passes on only what fences have released.
  void release(const Warp& warp, Mask lanes, Knowledge& into, Semantics semantics, Scope apart);
  void acquire(Warp& warp, Mask lanes, const Knowledge& learnt);
  // Any strong access may be to a flag.
  void strong_access(Warp& warp, const Access& access);

  Time tick() { return ++now_; }
  [[nodiscard]] Time now() const { return now_; }
  WarpEvent event(const Warp& warp, Mask lanes) {
    return {Stamp::of(tick(), warp.block->index, warp.thread(0)), lanes};
  }
  [[nodiscard]] bool is_running_out() const { return now_ > 0xe000'0000; }
  [[nodiscard]] Time launch_started() const { return launch_started_; }
  // Whether an access of this launch happens before what `lane` does now.
  bool precedes(Stamp earlier, const Warp& warp, unsigned lane, bool needs_acquire);
  bool precedes(Stamp earlier, const Position& here, bool needs_acquire);
  // Those of `lanes` that come after some lane of an event. Flags are slow to search.
  Mask lanes_after(const WarpEvent& event, const Warp& warp, Mask lanes, Strength strength,
                   bool through_flags = true);
  // The same for a load whose value has arrived before a barrier, which no fence need wait for.
  bool finished_load_precedes(Stamp load, const Warp& warp, unsigned lane);

 private:
  void pass_on(const Warp& warp, Mask lanes, Knowledge& into, Strength strength);

  Time now_ = 1;
  Time launch_started_ = 1;
  Flags flags_;
  Flags unfenced_flags_;  // those that one thread raises after a barrier, each taken as a release
};

}  // namespace kassay::emulator
