// `kassay bench`: each workload's kernel time, CPU baseline and floor.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "fuzz/options.hpp"

namespace kassay {

struct Measurement {
  std::string op;
  std::string candidate;
  DType dtype = DType::f32;
  std::string workload;
  Recipe recipe;
  double bytes = 0;
  double flops = 0;
  // In seconds; 0 when not measured.
  double kernel = 0;
  double floor = 0;
  double cpu = 0;
  double spread = 0;    // of the kernel's time
  std::string note;     // why the kernel has no time
  bool failed = false;  // a check failed at this size
};

struct Benchmarks {
  double copy_bandwidth = 0;  // bytes a second; 0 without a GPU
  int cpu_threads = 1;
  std::vector<Measurement> measurements;
};

// With the emulator in `options`, only CPU baselines are timed. `workloads` replace the contracts'.
Benchmarks run_benchmarks(const std::vector<Candidate>& candidates,
                          const std::vector<std::string>& workloads, std::uint64_t seed,
                          const CampaignOptions& options);

std::string render(const Benchmarks& benchmarks);
void to_json(nlohmann::ordered_json& json, const Benchmarks& benchmarks);

}  // namespace kassay
