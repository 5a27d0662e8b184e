// Judges a large workload on a sample of its items, in milliseconds. The device holds a small case
// repeated to the full size, and the host only that small case.
#pragma once

#include <future>
#include <map>

#include "bench/plan.hpp"
#include "compare/checks/verdict.hpp"
#include "compare/large/large_buffers.hpp"

namespace kassay {

class SampledWorkload {
 public:
  // Null unless samples can speak for every output, or if the whole case is as quick to judge.
  static std::unique_ptr<SampledWorkload> of(const CaseSpec& spec, const Candidate& candidate);

  SampledWorkload(const Candidate& candidate, LargeCase large, Size count,
                  std::vector<Sampling> samplings);

  // That the host holds.
  [[nodiscard]] Size elements() const;
  // Draws the small case and computes its results. It does not touch the device.
  void prepare();
  // After prepare(). An output that sums over the items is judged in a run of its own, in which the
  // other items are zeros.
  Verdict judge(const LoadedCandidate& loaded, CudaDevice& device);
  // After judge() has passed: the last run's, in which every item has values.
  LargeBuffers& buffers() { return *buffers_; }

 private:
  const Candidate& candidate_;
  LargeCase large_;
  Size count_;
  std::vector<Sampling> samplings_;
  std::unique_ptr<Expectation> expectation_;
  Spread spread_;
  std::unique_ptr<LargeBuffers> buffers_;
};

// Prepares the coming points of a sweep on other threads, while the GPU times this one.
class Sampler {
 public:
  // Both must outlive it.
  Sampler(const std::vector<Candidate>& candidates, const std::vector<Planned>& planned,
          int threads)
      : candidates_(candidates), planned_(planned), threads_(threads) {}

  // Prepared. Null for a measurement that is to be judged whole. Places must ascend.
  std::unique_ptr<SampledWorkload> take(std::size_t place);

 private:
  struct Coming {
    std::unique_ptr<SampledWorkload> workload;
    std::future<void> prepared;
  };

  void begin(std::size_t place);

  const std::vector<Candidate>& candidates_;
  const std::vector<Planned>& planned_;
  Size threads_;
  std::size_t next_ = 0;
  Size held_elements_ = 0;
  std::map<std::size_t, Coming> coming_;
};

}  // namespace kassay
