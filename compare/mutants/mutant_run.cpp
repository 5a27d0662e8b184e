#include "compare/mutants/mutant_run.hpp"

#include "compare/candidate/dry_run.hpp"
#include "compare/checks/further_checks.hpp"
#include "compare/checks/judge.hpp"
#include "compare/values/values.hpp"

namespace kassay {
namespace {

std::set<std::string> launched_by(const LoadedCandidate& loaded, const CaseSpec& spec) {
  std::set<std::string> kernels;
  if (loaded.candidate.is_function()) {
    // It works on its operands between launches, so it has no dry run.
    const Case subject = draw_values(spec, loaded.candidate);
    const Run run = DeviceBuffers(loaded, subject).run();
    for (const emulator::Coverage& ran : run.execution.observed.coverage)
      kernels.insert(ran.kernel);
    return kernels;
  }
  for (const emulator::ListedLaunch& launch : DryRuns(loaded)(spec).launches)
    kernels.insert(launch.kernel);
  return kernels;
}

LoadedCandidate instrumented(LoadedCandidate loaded, Instrumentation* instrumentation) {
  loaded.instrumentation = instrumentation;
  return loaded;
}

bool reaches(const PtxCoverage& coverage, const Mutant& mutant) {
  return coverage.reaches(mutant.kernel, mutant.mutation.instruction);
}

bool differ(const Run& one, const Run& other) {
  return one.execution.error != other.execution.error || one.stray_write != other.stray_write ||
         one.execution.observed.findings.size() != other.execution.observed.findings.size() ||
         one.outputs.size() != other.outputs.size() || first_difference(one, other);
}

// The tolerances, both absolute and relative, are what test suites commonly settle on.
bool is_all_close(const Run& run, const Expectation& expectation) {
  if (!run.execution.succeeded()) return false;
  for (const auto& [name, stored] : run.outputs) {
    const Wanted& wanted = expectation.of(name);
    const double tolerance = is_narrow(stored.type) ? 1e-2 : 1e-4;
    for (Size index = 0; index < wanted.values.size(); ++index) {
      const double want = wanted.values.values[index];
      const double got = stored.value(index);
      if (wanted.is_specified(index) && got != want &&
          !(std::abs(got - want) <= tolerance * (1 + std::abs(want))))
        return false;
    }
  }
  return true;
}

}  // namespace

Launches launches_of(const LoadedCandidate& loaded, const CaseSpec& spec) {
  Launches launches{launched_by(loaded, spec)};
  if (const auto other = other_layout(loaded.candidate, spec))
    launches.in_other_layout = launched_by(loaded, *other);
  return launches;
}

MutantRun::MutantRun(const LoadedCandidate& loaded, const Case& subject, Launches launches)
    : loaded_(instrumented(loaded, &instrumentation_)),
      case_(subject),
      launches_(std::move(launches)),
      original_(loaded_, subject),
      of_first_run_(instrumentation_.coverage) {}

void MutantRun::plant(const Mutant& mutant) { instrumentation_ = {mutant.kernel, mutant.index}; }

// For a mutant whose first run is the original's, bit for bit. The checks that look at those bits,
// or repeat that run, can tell nothing. The others lay the case out anew or poison it, which
// matters only if that reaches the mutation for the first time, or if it moves an index or a bound.
std::vector<MutantRun::Step> MutantRun::steps_that_may_tell(const Mutant& mutant,
                                                            bool reached) const {
  const std::string& kind = mutant.mutation.kind;
  const bool is_arithmetic = kind == "term" || kind == "constant" || kind == "precision";
  std::vector<Step> steps;
  if (!original_.first.execution.succeeded() || (reached && is_arithmetic)) return steps;
  if (launches_.in_other_layout.contains(mutant.kernel)) steps.push_back(check_layout_invariant);
  if (launches_.as_it_is.contains(mutant.kernel)) steps.push_back(check_batch_invariant);
  if (reached && is_sampled(Check::isolation, case_, CheckSampling::sampled))
    steps.push_back(check_isolation);
  std::erase_if(steps, [&](Step step) {
    return of_steps_.contains(step) && !reaches(of_steps_.at(step), mutant);
  });
  return steps;
}

std::optional<Catch> MutantRun::new_failure(const Verdict& verdict) {
  for (const Symptom& symptom : verdict.symptoms()) {
    if (loaded_.candidate.expects(symptom.check, case_) ||
        !contains(checks_for(loaded_.candidate), symptom.check))
      continue;
    if (!own_verdict_)
      own_verdict_ = judge(instrumented(loaded_, nullptr), case_, CheckSampling::sampled);
    if (!own_verdict_->failed(symptom.check))
      return Catch{symptom.check, name_of(case_.dtype) + " " + case_.describe()};
  }
  return std::nullopt;
}

Trace MutantRun::judge_fully(const Mutant& mutant) {
  Trace trace{.reached = reaches(of_first_run_, mutant)};
  plant(mutant);
  if (trace.reached && differ(original_.buffers.run(), original_.first)) {
    trace.changed = true;
    CaseRun case_run(loaded_, case_);
    const bool completed = judge_first_run(case_run);
    trace.caught = new_failure(case_run.verdict);
    if (trace.caught || !completed) return trace;
    judge_further_runs(case_run, CheckSampling::sampled);
    trace.caught = new_failure(case_run.verdict);
    return trace;
  }
  for (const Step step : steps_that_may_tell(mutant, trace.reached)) {
    plant(mutant);
    original_.verdict = {};
    step(original_);
    if (!reaches(instrumentation_.coverage, mutant)) {
      of_steps_[step] = instrumentation_.coverage;
      continue;
    }
    trace.reached = true;
    trace.caught = new_failure(original_.verdict);
    if (trace.caught) break;
  }
  return trace;
}

Trace MutantRun::judge_plainly(const Mutant& mutant) {
  Trace trace{.reached = reaches(of_first_run_, mutant)};
  if (!trace.reached || !is_all_close(original_.first, original_.expectation())) return trace;
  plant(mutant);
  if (!is_all_close(original_.buffers.run(), original_.expectation())) trace.caught.emplace();
  return trace;
}

}  // namespace kassay
