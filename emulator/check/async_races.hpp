// Races of bulk copies and wgmma: with each other, with threads, and across the proxies.
#pragma once

#include <unordered_map>

#include "check/races.hpp"

namespace kassay::emulator {

// One side of an asynchronous instruction: all that it reads, or all that it writes.
struct AsyncAccess {
  enum class Agent : u8 {
    load,     // a bulk copy that signals an mbarrier
    store,    // one of a bulk async-group
    product,  // wgmma
    thread,   // st.async, red.async or cp.async, which need no proxy fence
  };
  Agent agent = Agent::load;
  Completion done;
  Completion or_done;
  bool reduces = false;
  Stamp issued;
  u32 pc = 0;
};

// The memory that a fence.proxy.async is for.
inline constexpr u32 kFencesShared = 1;
inline constexpr u32 kFencesGlobal = 2;

class AsyncRaces {
 public:
  AsyncRaces(Findings& findings, Order& order, RaceChecker& races)
      : findings_(findings), order_(order), races_(races) {}

  void start_launch();
  // The number of the next access. They go on rising from launch to launch.
  [[nodiscard]] u32 next_access() const { return first_ + accesses_.size(); }
  [[nodiscard]] const AsyncAccess& operator[](u32 number) const {
    return accesses_[number - first_];
  }
  // Whether any thread had seen it end by then.
  [[nodiscard]] bool was_over(const AsyncAccess& access, Time time) const;

  Counter made(Counter& counter);
  void saw(Completion completion, const Warp& warp, Mask lanes);
  // Those of `lanes` that know it to be over. Stores to global memory need `Strength::stores`.
  Mask lanes_after(Completion completion, Time since, const Warp& warp, Mask lanes,
                   Strength strength);

  u32 issue(Site site, unsigned lane, AsyncAccess access);
  // The lanes of `part` are pieces of that access.
  void check(Site site, u32 number, Access& part);
  // A thread's own access. Sets the `racing` lanes of a load.
  void check(Site site, Access& access);
  // A cp.async has landed, and is over only for those who see `number` end.
  void landed(Site site, u32 number, const Access& access);

  void fence_proxy(const Warp& warp, Mask lanes, u32 spaces);
  void release_maps(const Warp& warp);
  void acquire_map(const Warp& warp, unsigned lane, u64 address);
  void check_map(Site site, unsigned lane, Region& region, u64 offset);

  // Finds copies that outlast the block's shared memory.
  void end_block(Block& block);

 private:
  class Comparison;
  struct Sighting {
    WarpEvent event;
    u32 count = 0;
  };
  struct ProxyFence {
    Position where;
    u32 spaces = 0;
  };

  [[nodiscard]] std::span<const Sighting> sightings_after(Counter counter, Time time) const;
  [[nodiscard]] u32 first_in(const Region& region) const;
  Mask lanes_after(u32 number, const Region& region, bool writes, const Warp& warp, Mask lanes);
  [[nodiscard]] std::string describe_rival(const Launch& launch, u32 number, bool writes) const;

  Findings& findings_;
  Order& order_;
  RaceChecker& races_;
  u32 first_ = 1;
  std::vector<AsyncAccess> accesses_;
  std::vector<std::vector<Sighting>> sightings_{1};                // by counter, in order of time
  std::unordered_map<u32, std::vector<ProxyFence>> fences_;        // by block, in order of time
  std::unordered_map<u32, std::vector<Time>> maps_released_;       // by block, in order
  std::unordered_map<u64, std::vector<WarpEvent>> maps_acquired_;  // by address
};

}  // namespace kassay::emulator
