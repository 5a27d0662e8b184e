#include "program/program_watch.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>

#include "device/api_lock.hpp"
#include "program/call_site.hpp"
#include "program/journal_writer.hpp"

namespace kassay::emulator {
namespace {

// The library that launches a kernel is the one that holds it.
void queue_missing_ptx(const Device& device) {
  const std::vector<Frame> frames = calling_frames();
  const std::string library = frames.empty() ? "the program" : frames.front().object;
  const std::string what = "the kernels of " + library;
  if (library.find("/libtorch_cuda") != std::string::npos) {
    return queue_gap(what, "PyTorch's own kernels have no PTX, and this one did not go to the CPU",
                     "Only dense tensors do, and only in a Python started without -E, -I or -S.");
  }
  const LibraryCode code = device.code_in(library);
  if (code.relocatable) {
    return queue_gap(what, "relocatable device code leaves no PTX once it is linked",
                     "Build without -rdc, -dc and CUDA_SEPARABLE_COMPILATION.");
  }
  if (code.targets.empty()) {
    return queue_gap("a module loaded by " + library, "it is machine code, with no PTX",
                     "Load PTX instead, as from nvcc -ptx or nvrtcGetPTX.");
  }
  const auto is_for_another_gpu = [&](Target target) {
    return target.architecture > device.gpu.capability ||
           (target.suffix == 'a' && target.architecture != device.gpu.capability);
  };
  if (std::ranges::all_of(code.targets, is_for_another_gpu)) {
    const Target oldest = code.targets.front();
    return queue_gap(
        what,
        fmt::format("they are built for sm_{}{}, and the {} is sm_{}", oldest.architecture,
                    std::string(oldest.suffix != 0 ? 1 : 0, oldest.suffix), device.gpu.name,
                    device.gpu.capability),
        fmt::format("Add sm_{} to the architectures of their build, or --emulate another GPU.",
                    device.gpu.capability));
  }
  queue_gap(what, fmt::format("they have no PTX that the {} can run", device.gpu.name),
            "Build them afresh under `kassay run --build`, as in `-- make -B` or `-- pip install "
            "--force-reinstall --no-deps --no-cache-dir --no-build-isolation --no-binary :all: "
            "NAME`.");
}

// After any of these, no graph comes of the capture.
bool ends_capture(Status status) {
  return status >= Status::capture_unsupported && status <= Status::captured_event &&
         status != Status::capture_unmatched;
}

}  // namespace

const Gpu& chosen_gpu() {
  const auto found =
      std::ranges::find(gpus(), environment_value(journal::kGpuVariable), &Gpu::name);
  return found != gpus().end() ? *found : gpus().front();
}

ProgramWatch::ProgramWatch(Device& device)
    : outputs(device.memory, device.monitor), device_(device) {
  device.emulate(environment_value(journal::kGpuVariable));  // if the user has named one
  device.monitor.findings.keep_each_line();
  device.begin({.schedule_seed =
                    std::strtoull(environment_value(journal::kSeedVariable).c_str(), nullptr, 10)});
  // The thread that had the device is not in a forked child.
  pthread_atfork(nullptr, nullptr, [] { std::construct_at(&Device::instance().mutex); });
}

void ProgramWatch::launch_requested(const Kernel& kernel) {
  requested_ = &kernel;
  if (std::exchange(has_launched_, true)) return;
  hold_journal();
  std::atexit([] {
    const ApiLock lock;
    static_cast<ProgramWatch*>(lock.device.listener)->process_ending();
  });
}

void ProgramWatch::lose_captured_launches() {
  for (const std::string& kernel : std::exchange(captured_, {}))
    write_entry({journal::kLost, kernel});
}

void ProgramWatch::process_ending() {
  for (const std::string& phrase : device_.unchecked())
    write_entry({journal::kScope, "", "not checked: " + phrase});
  try {
    device_.streams.synchronise_all();  // reports what the host has touched since its last call
  } catch (const Refusal&) {
    lose_captured_launches();  // a capture is still open
  }
  for (const std::string& kernel : captured_)
    write_entry({journal::kScope, "", kernel + " was captured into a graph that never ran"});
}

void ProgramWatch::launch_started(const Launch& launch) {
  captured_.erase(launch.program.name);
  requested_ = nullptr;
  queue_findings({});
  blocks_ = 0;
  last_progress_ = Clock::now();
  write_entry({journal::kStarted, launch.program.name});
}

void ProgramWatch::block_started(const Launch& launch) {
  const u64 count = launch.shape.grid.count();
  const u64 done = blocks_++ % count;  // the race checker may ask for a second run
  if (Clock::now() - last_progress_ < std::chrono::seconds(1)) return;
  last_progress_ = Clock::now();
  write_entry(
      {journal::kProgress, launch.program.name, fmt::format("block {} of {}", done, count)});
}

void ProgramWatch::launch_ended(const Launch& launch, bool completed) {
  outputs.launch_ended(launch);
  const auto [has_findings, all_suppressed] = queue_findings(launch.program.name);
  if (!completed && has_findings && all_suppressed) {
    queue_gap("the rest of " + launch.program.name, "a suppressed finding stopped it",
              "Fix that fault, or leave its test out.");
  }
  write_entry({journal::kEnded, launch.program.name});
}

void ProgramWatch::copied(Region& from, Interval bytes, const Region* to, u8* target) {
  if (from.host != Host::none || (to != nullptr && to->host != Host::none))
    device_.monitor.streams.note_call_site(call_site());
  if (from.all_written) return;
  if (to == nullptr || to->host != Host::none) return outputs.copied_to_host(from, bytes, target);
  outputs.inherit(*to, from);
}

// PyTorch frees each tensor only because kassay has turned its cache off. On a GPU nothing waits.
bool ProgramWatch::release_waits(const void* caller) {
  const auto [known, is_new] = release_waits_.try_emplace(caller, true);
  if (Dl_info found{}; is_new && dladdr(caller, &found) != 0)
    known->second = std::string_view(found.dli_fname).find("libc10_cuda") == std::string_view::npos;
  return known->second;
}

std::pair<bool, bool> ProgramWatch::queue_findings(const std::string& kernel) {
  if (yields_to_harness) return {false, false};
  bool any = false;
  bool all_suppressed = true;
  for (const Finding& finding : device_.monitor.findings.take()) {
    if (finding.fault == Fault::step_budget) {
      // A program states no size for its work, so a long kernel may be a sound one.
      queue_gap("the rest of " + kernel, finding.message, "If it does end, give it less work.");
    } else if (finding.fault != Fault::unsupported) {
      const journal::Entry entry{
          .kind = journal::kFinding,
          .kernel = kernel,
          .message = finding.message,
          .fault = journal::kFaultNames.at(static_cast<std::size_t>(finding.fault)),
          .source = finding.source};
      any = true;
      all_suppressed = all_suppressed && !suppression_of(entry).empty();
      queue_entry(entry);
    } else if (finding.message.find("holds no PTX") != std::string::npos ||
               finding.message.find("has no PTX") != std::string::npos) {
      queue_missing_ptx(device_);
    } else if (finding.message == "a refused launch of a graph") {
      queue_gap("a launch of a graph", "CUDA refuses its graph or its stream",
                "Check the status of its capture and of cudaGraphInstantiate.");
    } else {
      const bool names_emulator = finding.message.find("the emulator") != std::string::npos;
      queue_gap(kernel.empty() ? "a call of CUDA" : kernel,
                (names_emulator ? "" : "the emulator cannot run ") + finding.message,
                "Run that part on a GPU.");
    }
  }
  return {any, all_suppressed};
}

void ProgramWatch::call_ending(Status status) {
  if (yields_to_harness) return;
  const Kernel* const kernel = std::exchange(requested_, nullptr);
  // A launch that was accepted and has not started is in a capture.
  const bool is_captured = status == Status::success || status == Status::capture_invalidated;
  const bool was_refused = kernel != nullptr && !is_captured;
  if (kernel != nullptr && is_captured) captured_.insert(kernel->readable_name());
  if (ends_capture(status)) lose_captured_launches();
  queue_findings(was_refused ? kernel->readable_name() : "");
  if (status == Status::invalid_device) {
    queue_gap("work on a second GPU", "the emulator is one GPU",
              "Skip it where the count of devices is 1.");
  } else if (status == Status::invalid_device_function) {
    queue_gap("a kernel", "CUDA was given a function that is no kernel of any loaded module");
  } else if (was_refused && status != Status::not_supported) {
    queue_gap("a launch of " + kernel->readable_name(),
              fmt::format("the {} refuses it with CUDA error {}", device_.gpu.name,
                          static_cast<int>(status)),
              "Check its grid, block, shared memory and stream.");
  }
  // Forgetting looks at every allocation, so calls that run no kernel share its cost.
  constexpr unsigned kCallsPerHistory = 256;
  if ((++calls_ < kCallsPerHistory && blocks_ == 0) || !device_.streams.is_idle()) return;
  device_.monitor.forget_history(device_.memory);
  if (device_.streams.has_several()) device_.monitor.streams.expect_concurrency();
  blocks_ = calls_ = 0;
}

void ProgramWatch::call_ended() { write_queued_entries(); }

}  // namespace kassay::emulator
