// Which candidate is timed on which case.
#pragma once

#include "bench/benchmarks.hpp"

namespace kassay {

struct Planned {
  std::size_t candidate = 0;
  bool on_gpu = false;
  Measurement measurement;  // with no times yet
};

// A binding may change a workload, as by accumulating. Where it is a peer, the subject then gets
// that case too, so that the two do the same work.
std::vector<Planned> plan_benchmarks(const std::vector<Candidate>& candidates,
                                     const BenchOptions& options, bool has_gpu);

}  // namespace kassay
