// The one emulated device of a process, and the harness's control of it.
#pragma once

#include <mutex>

#include "check/monitor.hpp"
#include "device/listener.hpp"
#include "device/modules.hpp"
#include "device/scheduler.hpp"
#include "device/streams.hpp"
#include "ptx/error.hpp"

namespace kassay::emulator {

class Device final : public Control {
 public:
  // Never destroyed: libraries unregister their modules while the process exits.
  static Device& instance();

  void begin(const Watch& watch) override;
  Observation end() override;
  [[nodiscard]] bool is_dry_run() const { return dry_run_; }
  [[nodiscard]] u64 dry_run_digest() const { return digest_; }
  void add_to_digest(u64 value) { digest_ = 1'000'003 * digest_ + value + 1; }
  [[nodiscard]] ModuleCounts modules() const override { return loaded.counts(); }
  [[nodiscard]] std::string load_error() const override { return last_load_error; }
  std::vector<Mutation> mutations(const std::string& kernel) override;
  std::size_t instruction_count(const std::string& kernel) override;
  std::vector<std::string> kernels_beside(const std::string& kernel) override;
  [[nodiscard]] LibraryCode code_in(const std::string& library) const override {
    return ptx::code_in_library(library, gpu.capability);
  }
  [[nodiscard]] std::vector<std::string> gpus() const override;
  bool emulate(const std::string& name) override;
  [[nodiscard]] std::vector<std::string> unchecked() const override {
    return {monitor.unchecked.begin(), monitor.unchecked.end()};
  }
  void* allocate_sparse(u64 size, SparseContents contents) override;
  [[nodiscard]] SparseUse use_of(const void* address) const override;
  std::vector<bool> read_sparse(const void* address, std::span<std::byte> bytes) override;

  void launch(Kernel& kernel, LaunchShape shape, void** arguments, StreamHandle stream);
  u64 allocate(u64 size);
  u64 allocate_on_host(u64 size, Host kind);
  // Waits for all work first, unless the listener knows better of the code at `caller`.
  void release(u64 address, const void* caller);
  u64 allocate_in_order(u64 size, StreamHandle stream);
  void release_in_order(u64 address, StreamHandle stream);
  // Records that the emulator cannot do what was asked. The second refuses too.
  void note_unsupported(const std::string& what);
  [[noreturn]] void refuse_as_unsupported(const std::string& what);
  void note_unchecked(std::string phrase) { monitor.unchecked.insert(std::move(phrase)); }
  // A kernel's fault fails every later call, as on a real device.
  void require_healthy() const { require(fault_ == Status::success, fault_); }
  Status last_error(bool clear);
  void note_error(Status error) { last_error_ = error; }
  void recover() { fault_ = last_error_ = Status::success; }

  Gpu gpu = emulator::gpus().front();
  GlobalMemory memory{gpu};
  Monitor monitor;
  Modules loaded{memory};
  Streams streams{memory, monitor};
  std::string last_load_error;
  bool was_asked = false;  // what it is
  bool told_capability = false;
  std::mutex mutex;  // see ApiLock
  Listener* listener = nullptr;
  // If this is set before the device is first needed, it gives the listener.
  static inline Listener* (*make_listener)(Device&) = nullptr;

 private:
  Device() { gpu.runs_any_ptx = true; }

  void watch_operand(const WatchedOperand& operand);
  void unwatch_operands();
  void forget(u64 address);
  const Program& program_to_run(Kernel& kernel);
  void add_coverage(const Launch& launch);
  void run(Kernel& kernel, const LaunchShape& shape, const std::vector<u8>& parameters);

  Scheduler scheduler_;
  std::vector<u64> operands_;
  std::vector<Coverage> coverage_;
  std::string mutated_kernel_;
  std::size_t mutation_ = 0;
  bool dry_run_ = false;
  u64 digest_ = 0;
  std::vector<ListedLaunch> launches_;
  u64 step_budget_ = kDefaultStepBudget;
  u64 grid_workspace_ = 0;
  bool completed_ = true;
  Status fault_ = Status::success;
  static inline thread_local Status last_error_ = Status::success;
};

}  // namespace kassay::emulator
