// Keeps every checker on for the life of a process, and puts what they see in the journal.
#pragma once

#include <chrono>
#include <map>
#include <set>

#include "device/device.hpp"
#include "program/outputs.hpp"

namespace kassay::emulator {

class ProgramWatch final : public Listener {
 public:
  explicit ProgramWatch(Device& device);

  void launch_requested(const Kernel& kernel) override;
  void launch_started(const Launch& launch) override;
  void block_started(const Launch& launch) override;
  void launch_ended(const Launch& launch, bool completed) override;
  void copied(Region& from, Interval bytes, const Region* to, u8* target) override;
  bool release_waits(const void* caller) override;
  void released(const Region& region) override { outputs.forget(region); }
  void call_ending(Status status) override;
  void call_ended() override;

  void process_ending();

  Outputs outputs;
  // The harness watches each call of a function, so it takes the findings and ends the history.
  bool yields_to_harness = false;

 private:
  using Clock = std::chrono::steady_clock;

  // Returns whether there was any, and whether all of them are suppressed.
  std::pair<bool, bool> queue_findings(const std::string& kernel);
  void lose_captured_launches();

  Device& device_;
  const Kernel* requested_ = nullptr;          // in this call, and not yet started
  std::set<std::string> captured_;             // kernels that have not run since
  std::map<const void*, bool> release_waits_;  // by caller
  bool has_launched_ = false;
  u64 blocks_ = 0;  // of the last launch
  unsigned calls_ = 0;
  Clock::time_point last_progress_;
};

// The GPU that `kassay run` was told to emulate.
const Gpu& chosen_gpu();

}  // namespace kassay::emulator
