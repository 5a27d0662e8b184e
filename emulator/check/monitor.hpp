// The device and the interpreter report their events here, and the monitor passes each to the
// checkers that care.
#pragma once

#include "check/block_sample.hpp"
#include "check/bounds.hpp"
#include "check/dependent_launch.hpp"
#include "check/races.hpp"
#include "check/stream_races.hpp"
#include "check/undo_log.hpp"
#include "check/unwritten.hpp"

namespace kassay::emulator {

class Monitor {
 public:
  Monitor() = default;
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  void watch_began(Blocks blocks, u64 seed);
  void watch_ended(GlobalMemory& memory);
  // For a watch as long as a program. No later work may overlap any that has run.
  void forget_history(GlobalMemory& memory);
  // Before the region goes away.
  void released(const Region& region) { unwritten.forget(region); }
  [[nodiscard]] bool is_watching() const { return watching_; }
  // A kernel, copy, fill or free starts, and is ordered after these others. The host has waited
  // for those that are `finished`.
  void operation_started(const StreamOperation& operation, const StreamClock& after,
                         const StreamClock& finished) {
    if (!watching_) return;
    streams.start(operation, after);
    dependents.start_operation(operation.stream, operation.number, finished);
  }
  void operation_ended(GlobalMemory& memory);
  void transferred(Region& region, Interval bytes, StreamRaceChecker::Effect effect) {
    if (watching_) streams.transferred(region, bytes, effect);
  }
  void launch_started(const Launch& launch);
  // If a checker needs to see the finished launch again, undoes it and returns true.
  bool rewinds_launch();
  void launch_ended(const Launch& launch);
  void cluster_started(Cluster& cluster);
  void block_ended(Block& block);
  // A use of another block's shared memory that is not reported as an access.
  void visited(Site site, Mask lanes, Block& owner, bool is_asynchronous);

  // Calls `visit` once for each region that the lanes' addresses fall in.
  template <class Visit>
  void for_each_region(Site site, Space space, const Addresses& addresses, Mask lanes,
                       Access& access, Visit visit) {
    for (; lanes != 0; lanes &= ~access.lanes) {
      locate(findings, site, space, addresses, lanes, access);
      access.changed = access.racing = 0;
      access.fresh = false;
      if (access.kind != Access::Kind::load && access.region->space == Space::global && watching_) {
        undo_.before_store(access);
        access.region->last_store = &site.instruction;
      }
      visit();
    }
  }

  void loaded(Site site, Access& access, const Layout& layout) {
    accessed(site, access);
    unwritten.loaded(site, access, layout);
  }
  void stored(Site site, Access& access, const Layout& layout) {
    unwritten.stored(site, access, layout);
    accessed(site, access);
  }
  // For a load, this comes before asking which of its data is unwritten.
  void accessed(Site site, Access& access) {
    const Region& region = *access.region;
    if (region.space == Space::local) return;
    site.warp.launch->changes += access.changed != 0;
    if (!watching_) {
      if (sample.is_active()) sample.accessed(site, access);
      return;
    }
    if (has_other_agents_) [[unlikely]]
      check_against_other_agents(site, access);
    // A store to read-only memory is a finding already, so its loads need no history.
    if (region.writable) races.check(site.instruction, site.warp, access);
    if (region.address != 0) streams.accessed(site, access);
  }

  // The lanes of `part` are pieces of the asynchronous access of that number, which `lane` issued.
  void accessed_asynchronously(Site site, unsigned lane, u32 number, Access& part);
  // `first` is the first half of it.
  void read_tensor_map(Site site, unsigned lane, const Access& first);

  Findings findings;
  UnwrittenChecker unwritten{findings};
  Order order;
  std::set<std::string> unchecked;  // the limits that this watch has met, in words
  RaceChecker races{findings, order, unwritten};
  AsyncRaces asynchronous{findings, order, races};
  DependentLaunches dependents{findings, order, races, asynchronous, unchecked};
  StreamRaceChecker streams{findings, unchecked};
  BlockSample sample;
  u64 thread_instructions = 0;

 private:
  // How things stood when the launch started.
  struct Checkpoint {
    Findings findings;
    UnwrittenChecker::Checkpoint unwritten;
    u64 thread_instructions = 0;
  };

  void check_against_other_agents(Site site, Access& access);

  UndoLog undo_;
  Checkpoint checkpoint_;
  bool has_other_agents_ = false;  // than the threads of a block, in this launch
  bool watching_ = false;          // for races, which a sample of the blocks is not
};

}  // namespace kassay::emulator
