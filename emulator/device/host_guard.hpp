// Finds the host touching pinned, managed or registered memory that work which it has not waited
// for still uses. Work runs as soon as it is issued, so the values would look right. Those pages
// are protected instead, and the fault is caught. A page is let go at its first fault, so touching
// its other bytes first hides a conflict until the next call of the runtime.
//
// A system call fails on a protected page, even if it is given other bytes. So the ends of what the
// device reads are compared with a copy instead, and those of what it stores go unwatched unless
// they are all of it.
#pragma once

#include <csignal>
#include <vector>

#include "check/monitor.hpp"

namespace kassay::emulator {

class HostGuard {
 public:
  HostGuard(GlobalMemory& memory, Monitor& monitor) : memory_(memory), monitor_(monitor) {}

  // Protects what operations outside `finished` have touched.
  void protect(const StreamClock& finished);
  // Lifts that, and reports what the host did meanwhile.
  void lift();

 private:
  struct Range {
    Interval addresses;
    const Region* region;
    u32 operation;
    bool is_store;
  };

  struct Copy {
    Range range;
    std::vector<u8> bytes;
  };

  void watch_load(Range range);
  void watch_store(Range range);
  void report(const Range& range, u64 address);
  static void on_fault(int signal, siginfo_t* info, void* context);
  bool handle(u64 address);

  GlobalMemory& memory_;
  Monitor& monitor_;
  std::vector<Range> ranges_;
  std::vector<Copy> copies_;
  const Range* volatile touched_ = nullptr;
  volatile u64 touched_at_ = 0;
  struct sigaction previous_{};
};

}  // namespace kassay::emulator
