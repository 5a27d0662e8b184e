#include "bench/timing.hpp"

#include <benchmark/benchmark.h>

#include <chrono>

#include "compare/device/watchdog.hpp"

namespace kassay {
namespace {

constexpr int kHostRepetitions = 3;
constexpr int kCallsInARow = 100;
// Calls that take longer vary little.
constexpr double kLongCallSeconds = 0.1;
constexpr int kLongCallRepetitions = 5;
// Several times any L2. Writing it also keeps the device busy while the host enqueues the work.
constexpr std::size_t kFlushBytes = std::size_t{256} << 20U;
constexpr std::size_t kCopyBytes = std::size_t{1} << 30U;

class Collector final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.aggregate_name == "median") timing.seconds = run.GetAdjustedRealTime();
      if (run.aggregate_name == "cv") timing.spread = run.real_accumulated_time;
    }
  }

  Timing timing;
};

// `timed_call` makes one call and returns the seconds that it took.
Timing measure(int repetitions, const std::function<double()>& timed_call) {
  // The first call may be long only because it loads code.
  const double first = timed_call();
  if (repetitions > kLongCallRepetitions && first > kLongCallSeconds &&
      timed_call() > kLongCallSeconds)
    repetitions = kLongCallRepetitions;
  benchmark::RegisterBenchmark("call",
                               [&](benchmark::State& state) {
                                 while (state.KeepRunning()) state.SetIterationTime(timed_call());
                               })
      ->UseManualTime()
      ->Iterations(1)
      ->Repetitions(repetitions)
      ->Unit(benchmark::kSecond);
  Collector collector;
  benchmark::RunSpecifiedBenchmarks(&collector);
  benchmark::ClearRegisteredBenchmarks();
  return collector.timing;
}

}  // namespace

Timing time_on_host(const std::function<void()>& work, const std::function<void()>& restore) {
  return measure(kHostRepetitions, [&] {
    restore();
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  });
}

GpuTimer::GpuTimer(CudaDevice& device)
    : device_(device),
      flush_(device.allocate(kFlushBytes)),
      start_(make_event()),
      stop_(make_event()) {}

GpuTimer::Event GpuTimer::make_event() const {
  cudaEvent_t event = nullptr;
  device_.require(KASSAY_CUDA(device_, cudaEventCreate)(&event));
  return {event, KASSAY_CUDA(device_, cudaEventDestroy)};
}

double GpuTimer::between_events(const Enqueue& enqueue) const {
  const TimedCall timed;
  const auto record = KASSAY_CUDA(device_, cudaEventRecord);
  device_.require(record(start_.get(), device_.stream()));
  const std::string error = enqueue(device_.stream());
  device_.require(record(stop_.get(), device_.stream()));
  device_.require(KASSAY_CUDA(device_, cudaDeviceSynchronize)());
  if (!error.empty()) throw std::runtime_error("a timed call failed: " + error);
  float milliseconds = 0;
  device_.require(
      KASSAY_CUDA(device_, cudaEventElapsedTime)(&milliseconds, start_.get(), stop_.get()));
  return milliseconds / 1e3;
}

Timing GpuTimer::time(const Enqueue& enqueue, const Enqueue& restore, int repetitions) const {
  return measure(repetitions, [&] {
    if (restore) restore(device_.stream());
    device_.require(
        KASSAY_CUDA(device_, cudaMemsetAsync)(flush_.get(), 0, kFlushBytes, device_.stream()));
    return between_events(enqueue);
  });
}

double GpuTimer::time_back_to_back(const Enqueue& enqueue, bool in_graph) const {
  Enqueue calls = [&](void* stream) {
    std::string error;
    for (int call = 0; call < kCallsInARow && error.empty(); ++call) error = enqueue(stream);
    return error;
  };
  if (in_graph) calls = device_.capture(calls);
  return measure(kUsualRepetitions, [&] { return between_events(calls); }).seconds / kCallsInARow;
}

double GpuTimer::copy_bandwidth() const {
  const DeviceMemory from = device_.allocate(kCopyBytes);
  const DeviceMemory to = device_.allocate(kCopyBytes);
  const Timing copy = time([&](void* stream) {
    return device_.describe(KASSAY_CUDA(device_, cudaMemcpyAsync)(
        to.get(), from.get(), kCopyBytes, cudaMemcpyDeviceToDevice,
        static_cast<cudaStream_t>(stream)));
  });
  return 2 * static_cast<double>(kCopyBytes) / copy.seconds;
}

}  // namespace kassay
