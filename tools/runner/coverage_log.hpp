// Keeps count of what really ran.
#pragma once

#include "compare/workers/worker_pool.hpp"
#include "report/coverage.hpp"

namespace kassay {

class CoverageLog {
 public:
  explicit CoverageLog(const std::vector<Candidate>& candidates);

  void add(const Job& judged);
  void note_large(std::size_t candidate, const LargeCases& large) {
    entries_.at(candidate).coverage.large = large;
  }
  void note_out_of_scope(std::size_t candidate, const std::string& words) {
    entries_.at(candidate).coverage.out_of_scope.push_back(words);
  }
  // One for each candidate. The emulator is asked about the kernels that never ran.
  [[nodiscard]] std::vector<Coverage> finish(const WorkerOptions& options) const;

 private:
  struct Entry {
    Coverage coverage;
    PtxCoverage ptx;
    ByName<Size> cases;  // that launched each kernel
  };

  const std::vector<Candidate>& candidates_;
  std::vector<Entry> entries_;
};

}  // namespace kassay
