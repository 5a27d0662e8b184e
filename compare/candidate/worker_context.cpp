#include "compare/candidate/worker_context.hpp"

#include "compare/device/cuda_device.hpp"
#include "compare/device/device_lock.hpp"
#include "compare/device/watchdog.hpp"

namespace kassay {

WorkerContext::WorkerContext(Platform platform, bool shared)
    : platform_(std::move(platform)), shared_(shared), host_(make_host_device()) {}

WorkerContext::~WorkerContext() = default;

CudaDevice& WorkerContext::cuda() {
  if (cuda_) return *cuda_;
  cuda_ = platform_.is_gpu()
              ? CudaDevice::gpu()
              : CudaDevice::emulated(platform_.emulator_runtime, platform_.emulated_gpu);
  if (shared_) cuda_->share();
  return *cuda_;
}

LoadedCandidate WorkerContext::load(const Candidate& candidate) {
  std::unique_ptr<Launcher>& launcher = launchers_[&candidate];
  if (candidate.runs_on_host() || candidate.is_function()) {
    if (!launcher) launcher = make_host_launcher(candidate);
    if (candidate.runs_on_host()) return {candidate, *host_, *launcher, *this};
    cuda().allow_allocation_in_capture();
  }
  if (!launcher) {
    const auto lock = lock_device();
    const TimedCall timed;
    const auto* native = std::get_if<NativeCode>(&candidate.code);
    launcher = native != nullptr ? make_native_launcher(cuda(), *candidate.contract, *native)
                                 : make_bound_launcher(cuda(), candidate);
  }
  return {candidate, cuda(), *launcher, *this};
}

bool WorkerContext::usable() const { return !cuda_ || cuda_->usable(); }

}  // namespace kassay
