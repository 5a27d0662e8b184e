// Mutants against the kernel as it is, on one case. It runs in a worker.
#pragma once

#include "compare/checks/case_run.hpp"
#include "compare/mutants/mutant.hpp"

namespace kassay {

// The kernels that the checks of a case launch.
struct Launches {
  std::set<std::string> as_it_is;
  std::set<std::string> in_other_layout;

  [[nodiscard]] bool include(const Mutant& mutant) const {
    return as_it_is.contains(mutant.kernel) || in_other_layout.contains(mutant.kernel);
  }
};

// Draws no value and runs no kernel, unless the candidate is a function.
Launches launches_of(const LoadedCandidate& loaded, const CaseSpec& spec);

class MutantRun {
 public:
  // Runs the kernel as it is. The case must outlive the run.
  MutantRun(const LoadedCandidate& loaded, const Case& subject, Launches launches);

  // By the checks of `kassay check`.
  Trace judge_fully(const Mutant& mutant);
  // By allclose on one run's results.
  Trace judge_plainly(const Mutant& mutant);

 private:
  using Step = void (*)(CaseRun&);

  void plant(const Mutant& mutant);

  [[nodiscard]] std::vector<Step> steps_that_may_tell(const Mutant& mutant, bool reached) const;
  std::optional<Catch> new_failure(const Verdict& verdict);

  Instrumentation instrumentation_;
  LoadedCandidate loaded_;
  const Case& case_;
  Launches launches_;
  CaseRun original_;
  PtxCoverage of_first_run_;
  std::map<Step, PtxCoverage> of_steps_;  // as far as they have run with no mutation reached
  std::optional<Verdict> own_verdict_;
};

}  // namespace kassay
