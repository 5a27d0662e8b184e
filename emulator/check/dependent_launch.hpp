// A dependent launch may start while the kernel before it on its stream still runs. Finds what it
// touches of that kernel's data before griddepcontrol.wait.
#pragma once

#include "check/async_races.hpp"
#include "check/stream_races.hpp"

namespace kassay::emulator {

class DependentLaunches {
 public:
  DependentLaunches(Findings& findings, Order& order, RaceChecker& races, AsyncRaces& asynchronous,
                    std::set<std::string>& unchecked)
      : findings_(findings),
        order_(order),
        races_(races),
        asynchronous_(asynchronous),
        unchecked_(unchecked) {}

  // Nothing that has run may overlap what follows.
  void clear();
  // The caller's last work on this stream may be the kernel that makes `first_input`.
  void follow_caller(u64 stream, u64 number, const Region* first_input);
  void start_operation(u64 stream, u64 number, const StreamClock& finished);
  // The current operation stands for a kernel that is not emulated, and stores to these addresses.
  void follow_unseen_kernel(std::string name, std::vector<Interval> stored);
  void start_launch(const Launch& launch);
  void end_launch(const Launch& launch);
  [[nodiscard]] bool is_active() const { return is_active_; }

  void trigger(const Warp& warp);
  void wait(Warp& warp, Mask lanes);
  // `lanes` made the access. They are not its own lanes if it is asynchronous.
  void check(Site site, Access& access, Mask lanes, bool is_asynchronous);

 private:
  struct Kernel {
    std::string name;  // none for the caller's
    Interval times;
    Interval async_accesses;
    std::unordered_map<u32, Time> triggers;  // each block's first
    std::set<u32> outlasting;  // asynchronous accesses that may go on after their block's trigger
    std::vector<Interval> stored;  // by one that is not emulated
  };
  struct Running {
    u64 number = 0;  // of the last
    std::vector<Kernel> kernels;
  };
  struct Conflict {
    const Kernel* with = nullptr;
    bool is_store = false;
    bool is_flag = false;
  };

  [[nodiscard]] Conflict conflict_of(const Access& access, unsigned lane) const;

  Findings& findings_;
  Order& order_;
  RaceChecker& races_;
  AsyncRaces& asynchronous_;
  std::set<std::string>& unchecked_;
  std::map<u64, Running> running_;  // by stream
  const Region* first_input_ = nullptr;
  u64 stream_ = 0;
  Running overlapped_;  // by the current operation, if it is dependent
  Kernel current_;
  u64 early_triggers_ = 0;  // blocks that did not wait first
  bool is_active_ = false;
};

}  // namespace kassay::emulator
