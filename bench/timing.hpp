// Times work with Google Benchmark: single calls after a warm-up, and their median.
#pragma once

#include <functional>

#include "compare/device/cuda_device.hpp"

namespace kassay {

struct Timing {
  double seconds = 0;
  double spread = 0;  // standard deviation over mean
};

inline constexpr int kUsualRepetitions = 31;
inline constexpr int kSweepRepetitions = 9;

// `restore` comes before each call, and is not timed.
Timing time_on_host(const std::function<void()>& work, const std::function<void()>& restore);

class GpuTimer {
 public:
  explicit GpuTimer(CudaDevice& device);

  // Between device events, with the L2 cache flushed before each call, and `restore` before that.
  [[nodiscard]] Timing time(const Enqueue& enqueue, const Enqueue& restore = {},
                            int repetitions = kUsualRepetitions) const;
  // The seconds for each of many calls in a row, made directly or replayed as one graph. Their
  // operands stay in the cache, and are not restored.
  [[nodiscard]] double time_back_to_back(const Enqueue& enqueue, bool in_graph) const;
  // Bytes read plus bytes written each second, by a large device-to-device copy.
  [[nodiscard]] double copy_bandwidth() const;

 private:
  using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;
  [[nodiscard]] Event make_event() const;
  [[nodiscard]] double between_events(const Enqueue& enqueue) const;

  CudaDevice& device_;
  DeviceMemory flush_;
  Event start_;
  Event stop_;
};

}  // namespace kassay
