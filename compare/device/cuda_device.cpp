#include "compare/device/cuda_device.hpp"

#include <cxxabi.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <boost/core/demangle.hpp>
#include <chrono>
#include <cstring>
#include <utility>

#include "compare/device/device_lock.hpp"
#include "compare/device/vendor_calls.hpp"
#include "compare/device/watchdog.hpp"

namespace kassay {
namespace {

constexpr const char* kRuntimeName = "libcudart.so.13";
constexpr std::size_t kPinnedBytes = std::size_t{4} << 20U;

// Whether any thread's candidate has made the context useless. It is read and set under the device
// lock.
bool context_is_lost = false;
// Of the call in progress, under the same lock.
std::vector<emulator::Finding> reported;

SharedLibrary open_library(const std::filesystem::path& path, bool emulated) {
  if (!std::filesystem::exists(path)) {
    throw InputError(
        fmt::format("{} does not exist: build it, or correct the path", path.string()));
  }
  try {
    return SharedLibrary(std::filesystem::absolute(path));
  } catch (const InputError& error) {
    const std::string_view cause = error.what();
    std::string fix;
    if (cause.find("undefined symbol: cuda") != std::string::npos && emulated) {
      fix = "; the emulator lacks that call, so this library needs --device gpu";
    } else if (cause.find("libcudart.so.") != std::string::npos) {
      fix = "; rebuild it with nvcc 13";
    }
    throw InputError(fmt::format("cannot load {}: {}{}", path.string(), cause, fix));
  }
}

// Why the launcher failed, or nothing. What it throws is its failure, and none of ours.
std::string call_launcher(const Enqueue& enqueue, void* stream) {
  try {
    return enqueue(stream);
  } catch (const DeviceError&) {
    throw;
  } catch (const std::exception& error) {
    const std::string_view what = error.what();
    return fmt::format("threw {}: {}", boost::core::demangle(typeid(error).name()),
                       what.substr(0, what.find('\n')));
  } catch (...) {
    const std::type_info* const type = abi::__cxa_current_exception_type();
    return "threw " + (type != nullptr ? boost::core::demangle(type->name()) : "an exception");
  }
}

}  // namespace

std::unique_ptr<CudaDevice> CudaDevice::gpu() {
  return std::make_unique<CudaDevice>(SharedLibrary(kRuntimeName));
}

std::unique_ptr<CudaDevice> CudaDevice::emulated(const std::filesystem::path& runtime,
                                                 const std::string& gpu) {
  const SharedLibrary stand_in(runtime);
  if (SharedLibrary(kRuntimeName).find("cudaMalloc") != stand_in.find("cudaMalloc")) {
    throw InputError(
        "this process has already loaded the real CUDA runtime, so the emulator cannot stand in "
        "for it: keep kernels out of plugins and test programs, and in Python import no CUDA "
        "framework first");
  }
  auto device = std::make_unique<CudaDevice>(stand_in);
  if (!gpu.empty() && !device->control_->emulate(gpu)) {
    throw InputError(fmt::format("the emulator has no GPU named '{}': choose from {}", gpu,
                                 fmt::join(device->control_->gpus(), ", ")));
  }
  return device;
}

CudaDevice::CudaDevice(const SharedLibrary& runtime) : runtime_(runtime) {
  if (const auto control = runtime_.find<emulator::ControlFunction>(emulator::kControlSymbol))
    control_ = control();
  const auto lock = lock_device();
  const TimedCall timed;
  const cudaError_t error =
      KASSAY_CUDA(*this, cudaStreamCreateWithFlags)(&stream_, cudaStreamNonBlocking);
  if (error == cudaErrorInsufficientDriver)
    throw InputError("no NVIDIA driver for CUDA 13 is installed");
  if (error != cudaSuccess) throw InputError(describe(error));
}

CudaDevice::Function CudaDevice::find_function(const char* name) const {
  Function& function = functions_[name];
  if (function == nullptr) function = runtime_.find(name);
  if (function == nullptr) throw std::runtime_error(fmt::format("the CUDA runtime lacks {}", name));
  return function;
}

std::string CudaDevice::describe(cudaError_t error) const {
  if (error == cudaSuccess) return {};
  return fmt::format("{} ({})", KASSAY_CUDA(*this, cudaGetErrorName)(error),
                     KASSAY_CUDA(*this, cudaGetErrorString)(error));
}

void CudaDevice::require(cudaError_t error) const {
  if (error != cudaSuccess) throw DeviceError("the CUDA runtime failed: " + describe(error));
}

cudaDeviceProp CudaDevice::properties() const {
  cudaDeviceProp properties{};
  require(KASSAY_CUDA(*this, cudaGetDeviceProperties)(&properties, 0));
  return properties;
}

void CudaDevice::share() {
  if (control_ != nullptr) return;
  const auto lock = lock_device();
  require(KASSAY_CUDA(*this, cudaStreamCreateWithFlags)(&copy_stream_, cudaStreamNonBlocking));
  void* memory = nullptr;
  require(KASSAY_CUDA(*this, cudaHostAlloc)(&memory, kPinnedBytes, cudaHostAllocDefault));
  pinned_ = {static_cast<std::byte*>(memory), KASSAY_CUDA(*this, cudaFreeHost)};
}

DeviceMemory CudaDevice::allocate(std::size_t bytes) {
  const auto lock = lock_device();
  void* memory = nullptr;
  require(KASSAY_CUDA(*this, cudaMalloc)(&memory, bytes));
  return {static_cast<std::byte*>(memory), [release = KASSAY_CUDA(*this, cudaFree)](void* owned) {
            const auto later_lock = lock_device();
            release(owned);
          }};
}

// Mapping and unmapping take longer than all the runs of a small case.
DeviceMemory CudaDevice::recycle(std::size_t bytes) {
  const std::size_t size = std::bit_ceil(bytes);
  DeviceMemory memory =
      spare_.contains(size) ? std::move(spare_.extract(size).mapped()) : allocate(size);
  return {memory.release(), [this, size, release = memory.get_deleter()](std::byte* returned) {
            spare_.emplace(size, DeviceMemory(returned, release));
          }};
}

void CudaDevice::copy_late(std::byte* to, const std::byte* from, std::size_t bytes) {
  // A fixed wait, since a launcher may rightly wait for the stream itself.
  const auto wait = [](void*) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(400);
    while (std::chrono::steady_clock::now() < end) {
    }
  };
  require(KASSAY_CUDA(*this, cudaLaunchHostFunc)(stream_, wait, nullptr));
  require(KASSAY_CUDA(*this, cudaMemcpyAsync)(to, from, bytes, cudaMemcpyDeviceToDevice, stream_));
}

void CudaDevice::copy_beside(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  require(KASSAY_CUDA(*this, cudaMemcpyAsync)(to, from, bytes, kind, copy_stream_));
  require(KASSAY_CUDA(*this, cudaStreamSynchronize)(copy_stream_));
}

void CudaDevice::upload(std::byte* to, std::span<const std::byte> from) {
  if (!pinned_) {
    const auto lock = lock_device();
    require(KASSAY_CUDA(*this, cudaMemcpy)(to, from.data(), from.size(), cudaMemcpyHostToDevice));
    return;
  }
  for (std::size_t done = 0; done < from.size(); done += kPinnedBytes) {
    const std::size_t bytes = std::min(kPinnedBytes, from.size() - done);
    std::memcpy(pinned_.get(), &from[done], bytes);
    copy_beside(to + done, pinned_.get(), bytes, cudaMemcpyHostToDevice);
  }
}

void CudaDevice::download(std::span<std::byte> to, const std::byte* from) {
  if (!pinned_) {
    const auto lock = lock_device();
    require(KASSAY_CUDA(*this, cudaMemcpy)(to.data(), from, to.size(), cudaMemcpyDeviceToHost));
    return;
  }
  for (std::size_t done = 0; done < to.size(); done += kPinnedBytes) {
    const std::size_t bytes = std::min(kPinnedBytes, to.size() - done);
    copy_beside(pinned_.get(), from + done, bytes, cudaMemcpyDeviceToHost);
    std::memcpy(&to[done], pinned_.get(), bytes);
  }
}

Execution CudaDevice::execute(const Enqueue& enqueue, emulator::Watch watch, bool on_stream) {
  const auto synchronise = KASSAY_CUDA(*this, cudaDeviceSynchronize);
  const auto take_last_error = KASSAY_CUDA(*this, cudaGetLastError);
  const auto lock = lock_device();
  if (context_is_lost) throw DeviceError("another case has ended the CUDA context");
  // A plain upload may still be in flight, and the stream would not wait for it.
  if (!pinned_) require(synchronise());
  if (on_stream) watch.stream = stream_;
  watch.on_block = [](bool is_first) { Watchdog::note_block(is_first, Watchdog::Clock::now()); };
  if (control_ != nullptr) control_->begin(watch);

  const TimedCall timed;
  Execution execution{.error = call_launcher(enqueue, stream_)};
  // A launcher that returns nothing leaves a refused launch behind as the last error.
  const cudaError_t launched = take_last_error();
  // The emulator has run everything already, and must see what the given stream leaves unjoined.
  const cudaError_t finished =
      control_ != nullptr ? KASSAY_CUDA(*this, cudaStreamSynchronize)(stream_) : synchronise();
  if (execution.error.empty())
    execution.error = describe(finished != cudaSuccess ? finished : launched);

  if (control_ == nullptr) {
    usable_ = finished == cudaSuccess;
    context_is_lost = !usable_;
  } else {
    execution.observed = control_->end();
    execution.unchecked = control_->unchecked();
    if (const std::string call = take_vendor_call(); !call.empty()) {
      execution.observed.findings = {
          {emulator::Fault::unsupported,
           fmt::format("the launcher calls {}, which the emulator cannot run", call)}};
      execution.observed.completed = false;
    }
    // An empty watch clears a sticky error, which on a GPU would end the context.
    if (finished != cudaSuccess) {
      control_->begin({});
      control_->end();
    }
  }
  for (emulator::Finding& finding : std::exchange(reported, {})) {
    if (finding.fault == emulator::Fault::unsupported) execution.observed.completed = false;
    execution.observed.findings.push_back(std::move(finding));
  }
  take_last_error();
  return execution;
}

void CudaDevice::report(emulator::Finding finding) { reported.push_back(std::move(finding)); }

Enqueue CudaDevice::side_by_side(const Enqueue& first, const Enqueue& second) {
  if (second_stream_ == nullptr) {
    const auto lock = lock_device();
    require(KASSAY_CUDA(*this, cudaStreamCreateWithFlags)(&second_stream_, cudaStreamNonBlocking));
    require(KASSAY_CUDA(*this, cudaEventCreateWithFlags)(&event_, cudaEventDisableTiming));
  }
  return [this, first, second](void* given) {
    const auto order = [&](cudaStream_t earlier, cudaStream_t later) {
      KASSAY_CUDA(*this, cudaEventRecord)(event_, earlier);
      KASSAY_CUDA(*this, cudaStreamWaitEvent)(later, event_, 0);
    };
    auto* const stream = static_cast<cudaStream_t>(given);
    order(stream, second_stream_);
    const std::string error = first(stream);
    const std::string second_error = second(second_stream_);
    order(second_stream_, stream);
    return error.empty() ? second_error : error;
  };
}

Enqueue CudaDevice::capture(const Enqueue& enqueue) {
  const auto lock = lock_device();
  // In the global mode, the copies of other threads would spoil the capture.
  const cudaStreamCaptureMode mode = captures_allocate_ ? cudaStreamCaptureModeRelaxed
                                     : pinned_          ? cudaStreamCaptureModeThreadLocal
                                                        : cudaStreamCaptureModeGlobal;
  require(KASSAY_CUDA(*this, cudaStreamBeginCapture)(stream_, mode));
  const TimedCall timed;
  std::string error = call_launcher(enqueue, stream_);
  cudaGraph_t graph = nullptr;
  cudaError_t result = KASSAY_CUDA(*this, cudaStreamEndCapture)(stream_, &graph);
  cudaGraphExec_t executable = nullptr;
  if (result == cudaSuccess) {
    result = KASSAY_CUDA(*this, cudaGraphInstantiate)(&executable, graph, 0);
    KASSAY_CUDA(*this, cudaGraphDestroy)(graph);
  }
  KASSAY_CUDA(*this, cudaGetLastError)();
  if (error.empty()) error = describe(result);
  const std::vector<emulator::Finding> seen = std::exchange(reported, {});

  const auto destroy = [this](cudaGraphExec_t owned) {
    const auto later_lock = lock_device();
    if (owned != nullptr) KASSAY_CUDA(*this, cudaGraphExecDestroy)(owned);
  };
  return [this, error, seen,
          owned = std::shared_ptr<CUgraphExec_st>(executable, destroy)](void* stream) {
    reported = seen;
    if (!error.empty()) return "under capture: " + error;
    return describe(
        KASSAY_CUDA(*this, cudaGraphLaunch)(owned.get(), static_cast<cudaStream_t>(stream)));
  };
}

const SharedLibrary& CudaDevice::load(const std::filesystem::path& path) {
  if (libraries_.contains(path)) return libraries_.at(path);
  const auto modules = [&] {
    return control_ != nullptr ? control_->modules() : emulator::ModuleCounts{};
  };
  const emulator::ModuleCounts before = modules();
  const TimedCall timed;
  const SharedLibrary library = open_library(path, control_ != nullptr);

  if (control_ == nullptr) return libraries_.emplace(path, library).first->second;

  const emulator::LibraryCode code = control_->code_in(path);
  const bool only_calls_vendors = intercept_vendor_calls() && code.targets.empty();
  if (!only_calls_vendors &&
      library.find("cudaLaunchKernel") != runtime_.find("cudaLaunchKernel")) {
    throw InputError(fmt::format(
        "{} does not use the shared CUDA 13 runtime, so the emulator cannot see its launches; a "
        "static cudart is nvcc's default: link it with `-cudart shared` (in CMake, set "
        "CUDA_RUNTIME_LIBRARY to Shared)",
        path.string()));
  }
  if (modules().with_ptx == before.with_ptx && modules().without_ptx > before.without_ptx) {
    if (code.relocatable) {
      throw InputError(fmt::format(
          "{} was built with -rdc, and linking device code leaves no PTX for the emulator: build "
          "it "
          "without -rdc (in CMake, turn CUDA_SEPARABLE_COMPILATION off), or use --device gpu",
          path.string()));
    }
    throw InputError(
        fmt::format("{} holds no PTX, which is what the emulator runs: compile it with "
                    "`-gencode arch=compute_80,code=compute_80` as well",
                    path.string()));
  }
  return libraries_.emplace(path, library).first->second;
}

}  // namespace kassay
