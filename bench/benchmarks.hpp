// `kassay bench`: each workload's kernel time, CPU baseline, floor and peers.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "compare/workers/options.hpp"
#include "report/sweeps.hpp"

namespace kassay {

struct Measurement {
  std::string op;
  std::string candidate;
  DType dtype = DType::f32;
  std::string workload;
  CaseSpec spec;
  double bytes = 0;
  double flops = 0;
  // In seconds; 0 when not measured.
  double kernel = 0;
  double floor = 0;
  double cpu = 0;
  double direct = 0;    // a small call among many that are launched back to back
  double graph = 0;     // the same, when they are one graph
  double spread = 0;    // of the kernel's time
  std::string note;     // why the kernel has no time
  bool failed = false;  // a check failed at this size
  // For a peer: the place of the subject's measurement of the same case.
  std::optional<std::size_t> peer_of;
  std::optional<SweepPlace> sweep;
};

struct Benchmarks {
  double copy_bandwidth = 0;  // bytes a second; 0 without a GPU
  int cpu_threads = 1;
  std::vector<Measurement> measurements;
  bool interrupted = false;
};

struct BenchOptions {
  std::vector<std::string> workloads;  // in place of the contracts'
  std::uint64_t seed = 0;
  bool has_peers = false;  // each op's first kernel is the subject, and its others are peers
  bool sweeps = false;     // each size around a workload, in place of the workload
};

// With the emulator in `options`, only CPU baselines are timed.
Benchmarks run_benchmarks(const std::vector<Candidate>& candidates, const BenchOptions& bench,
                          const WorkerOptions& options);

void to_json(nlohmann::ordered_json& json, const Benchmarks& benchmarks);

}  // namespace kassay
