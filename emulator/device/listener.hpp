// What the device tells a front that follows a whole program.
#pragma once

#include "device/modules.hpp"
#include "device/status.hpp"
#include "machine/state.hpp"

namespace kassay::emulator {

class Listener {
 public:
  // Before it is checked. It may run later, and many times, as part of a graph.
  virtual void launch_requested(const Kernel& kernel) = 0;
  virtual void launch_started(const Launch& launch) = 0;
  virtual void block_started(const Launch& launch) = 0;
  virtual void launch_ended(const Launch& launch, bool completed) = 0;
  // `to` is null for pageable host memory. `target` has the bytes already.
  virtual void copied(Region& from, Interval bytes, const Region* to, u8* target) = 0;
  // Whether memory that the code at `caller` frees would be freed on a GPU too, after all work.
  virtual bool release_waits(const void* caller) = 0;
  virtual void released(const Region& region) = 0;
  // A call of the API is over, and its thread still has the device.
  virtual void call_ending(Status status) = 0;
  // It no longer has, so this may wait for other threads.
  virtual void call_ended() = 0;

 protected:
  ~Listener() = default;
};

}  // namespace kassay::emulator
