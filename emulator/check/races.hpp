// Finds two accesses of one launch to the same bytes, one of them a store, that nothing orders.
// Two stores are a finding at once. A load is one only if its value is used.
#pragma once

#include "check/late_stores.hpp"
#include "check/order.hpp"
#include "check/unwritten.hpp"
#include "machine/dataflow.hpp"

namespace kassay::emulator {

class RaceChecker {
 public:
  RaceChecker(Findings& findings, Order& order, UnwrittenChecker& unwritten)
      : findings_(findings), order_(order), unwritten_(unwritten) {}

  // Sets the `racing` lanes of a load.
  void check(const Instruction& instruction, Warp& warp, Access& access);

  // Whether the launch must be run again to tell if its races matter.
  [[nodiscard]] bool needs_second_run() const {
    return !second_run_ && unjudged_ && !findings_.has(Fault::race);
  }
  void start_second_run();
  // A race that no second run has judged is a finding.
  void end_launch();

  // For the checkers of other kinds of race.
  // The instruction of an access, for which its stamp has no room.
  struct Logged {
    u32 pc;
    Semantics semantics;
  };
  [[nodiscard]] std::optional<Logged> logged(Stamp access) const;
  AccessHistory& current_history(const Warp& warp, Region& region);
  // Puts every access so far into the granules.
  static void enter_all(Region& region);
  // Has some bytes of a lane's load followed. `describe` gives the finding that their use will be.
  template <class Describe>
  void follow(Site site, Access& load, unsigned lane, u16 bytes, Describe describe) {
    if (load.racing == 0) load.race = unwritten_.racing_load(site, describe);
    if (!has_lane(load.racing, lane)) load.racing_bytes[lane] = 0;
    load.racing |= lane_bit(lane);
    load.racing_bytes[lane] |= bytes;
  }

 private:
  class Comparison;
  static constexpr unsigned kLoggedPcBits = 24;
  static constexpr Time kLogLength = 1 << 21;

  void compare(const Instruction& instruction, Warp& warp, Access& access, Time now);
  void follow_late_stores(const Instruction& instruction, Warp& warp, Access& load);
  void follow(Site site, Access& load, unsigned lane, u16 bytes, const OtherAccess& store,
              Rule rule);

  Findings& findings_;
  Order& order_;
  UnwrittenChecker& unwritten_;
  Buffer<u32> log_{kLogLength};  // packed, by time, as a ring
  LateStores late_stores_;
  Remembered<feeds_a_collective> feeds_a_collective_;
  Remembered<is_used_before_a_flag> is_used_before_a_flag_;
  std::optional<Finding> unjudged_;  // the first of them
  bool second_run_ = false;
};

}  // namespace kassay::emulator
