#include "tools/runner/campaign.hpp"

#include <fmt/format.h>
#include <omp.h>

#include "compare/case/case_file.hpp"
#include "compare/checks/judge.hpp"
#include "compare/values/values.hpp"
#include "compare/workers/sanitizer.hpp"
#include "fuzz/generate/holes.hpp"
#include "tools/runner/commands.hpp"
#include "tools/runner/failures.hpp"
#include "tools/runner/large.hpp"
#include "tools/runner/vetting.hpp"

namespace kassay {
namespace {

// About half a second of work: long beside the largest case, and short beside a wait for Ctrl-C.
constexpr std::size_t kCasesToABatch = 2048;
// Each takes some kilobytes, which every new worker inherits.
constexpr std::size_t kVerdictsHeld = 8192;

SanitizerOptions sanitizer_for(const Session& session) {
  // It spends its time on the host, and each of its processes holds a context.
  constexpr int kMostJobs = 8;
  SanitizerOptions sanitizer{session.plan.jobs > 0 ? session.plan.jobs
                                                   : std::min(omp_get_num_procs(), kMostJobs)};
  for (const Candidate& candidate : session.candidates)
    sanitizer.commands.push_back(listed_command(session, candidate));
  return sanitizer;
}

}  // namespace

Campaign::Campaign(const Session& session)
    : session_(session),
      candidates_(session.candidates),
      options_(session.workers),
      pool_(candidates_, options_),
      coverage_(candidates_) {
  for (const Candidate& candidate : candidates_) tallies_.emplace_back(candidate, session.required);
}

std::optional<std::string> Campaign::offer(const std::filesystem::path& file) {
  const Case saved = load_case(file);
  const CaseSpec& spec = saved;
  const std::size_t before = jobs_.size();
  std::string unsupported_reasons = "a case of " + spec.contract->name;
  for (std::size_t index = 0; index < candidates_.size(); ++index) {
    if (candidates_[index].contract != spec.contract) continue;
    if (const auto unsupported_reason = unsupported_saved(saved, candidates_[index])) {
      unsupported_reasons += fmt::format("; {}: {}", candidates_[index].name, *unsupported_reason);
    } else {
      tallies_[index].expect_dtype(spec.dtype, kNoCaseApplied);
      add(index, {.spec = spec, .file = file, .is_extra = session_.plan.kind == Plan::Kind::check});
    }
  }
  if (jobs_.size() > before) return std::nullopt;
  return unsupported_reasons;
}

void Campaign::judge_added(const Proceed& proceed, const Heard& heard) {
  std::vector<Job> jobs = std::exchange(jobs_, {});
  const auto may_begin = [&](std::size_t position) {
    if (options_.interrupted()) return false;
    const CaseSpec& spec = jobs[position].about.spec;
    const std::string doing = spec.contract->name + " " + name_of(spec.dtype);
    if (proceed) return proceed(position, jobs.size(), doing);
    options_.progress(position, jobs.size(), doing);
    return true;
  };
  const bool together = options_.threads > 1;
  const std::size_t batch = together ? kCasesToABatch : kVerdictsHeld;
  for (std::size_t first = 0; first < jobs.size() && may_begin(first); first += batch) {
    const std::size_t end = std::min(first + batch, jobs.size());
    if (together) pool_.judge_together(std::span(jobs).subspan(first, end - first));
    std::size_t next = first;
    pool_.run([&]() -> std::optional<WorkerProcesses::Request> {
      for (; next < end; ++next) {
        Job& job = jobs[next];
        if (!job.verdict.outcomes.empty()) continue;
        if (!has_given_up(job.candidate)) break;
        job.verdict = verdict_without_run(
            candidates_[job.candidate],
            {Outcome::Kind::unsupported, "they were dropped after the candidate hung on others"});
      }
      // A batch that is begun is finished, or a crash in it would go unreported.
      if (next == end || (together ? options_.interrupted() : !may_begin(next)))
        return std::nullopt;
      Job& job = jobs[next++];
      return pool_.request(job.candidate, job.about,
                           [&job](const Verdict& verdict) { job.verdict = verdict; });
    });
    std::vector<Job> judged;
    for (Job& job : std::span(jobs).subspan(first, end - first)) {
      if (!job.verdict.outcomes.empty()) judged.push_back(std::move(job));
    }
    record_all(std::move(judged), heard);
  }
}

void Campaign::record_all(std::vector<Job> jobs, const Heard& heard) {
  for (Job& job : jobs) job.about.spec.data = job.verdict.other_data.value_or(job.about.spec.data);
  if (session_.plan.sanitize) sanitize(jobs, candidates_, sanitizer_for(session_), options_);
  for (const Job& job : jobs) {
    record(job);
    if (heard) heard(job);
  }
}

void Campaign::judge_holes(std::size_t order) {
  if (options_.interrupted()) return;
  for (std::size_t index = 0; index < candidates_.size(); ++index) {
    const auto in_no_words = [](const Result&, const Tally::Cause&, Failure&) {};
    for (const Result& result : tally(index).results(false, in_no_words)) {
      for (const CaseSpec& spec :
           cases_for_holes(candidates_[index], result.dtype, result.evidence, session_.plan.seed))
        add(index, {.spec = spec, .order = order, .is_extra = true});
    }
  }
  judge_added();
}

void Campaign::judge_large() {
  std::vector<LargeJobs> all =
      run_large(candidates_, session_.plan.seed, session_.plan.offset_bits, options_);
  for (std::size_t index = 0; index < all.size(); ++index) {
    coverage_.note_large(index, {std::ssize(all[index].jobs), all[index].obstacle});
    for (const Job& job : all[index].jobs) record(job);
  }
}

void Campaign::record(const Job& job) {
  tallies_[job.candidate].add(job.about, job.verdict);
  coverage_.add(job);
}

Report Campaign::finish(bool whole_suite) {
  Report report{.interrupted = options_.interrupted(), .required = session_.required};
  shrink_failures(tallies_, pool_, options_);
  for (Tally& tally : tallies_) {
    for (const Tally& other : tallies_) {
      if (tally.candidate().is_function() && tally.candidate().contract->is_traced)
        tally.share_known_failures(other);
    }
    if (report.interrupted) tally.cut_short("it was interrupted");
    const auto describe = [&](const Result& result, const Tally::Cause& cause, Failure& failure) {
      save_failure(tally.candidate(), result.check, cause.record, session_, failure);
      failure.hints = vetted_hints(tally.candidate(), result, cause);
    };
    report.add(tally.results(whole_suite && !report.interrupted, describe));
  }
  report.coverages = coverage_.finish(options_);
  return session_.stamped(std::move(report));
}

Report Campaign::summary() {
  Report report{.interrupted = options_.interrupted()};
  for (Tally& tally : tallies_) {
    tally.failing_cases();
    report.add(tally.results(false, [](const auto&, const auto&, auto&) {}));
  }
  return report;
}

}  // namespace kassay
