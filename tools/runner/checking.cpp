// `kassay check`: the fixed suite.
#include <fmt/format.h>

#include "bench/workload.hpp"
#include "compare/case/case_file.hpp"
#include "compare/values/values.hpp"
#include "contracts/types/error.hpp"
#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/left_out.hpp"
#include "fuzz/generate/reachable.hpp"
#include "fuzz/generate/suite.hpp"
#include "kassay/emulator/profiles.hpp"
#include "report/merge.hpp"
#include "tools/runner/campaign.hpp"
#include "tools/runner/hopper_cases.hpp"
#include "tools/runner/runs.hpp"

namespace kassay {
namespace {

void add_known_cases(Campaign& campaign, std::size_t index, const Candidate& candidate) {
  for (const KnownFailure& known : candidate.expect) {
    if (known.saved_case.empty()) continue;
    const Case saved = load_case(known.saved_case);
    const CaseSpec& spec = saved;
    const auto refuse = [&](const std::string& why) {
      throw InputError(
          fmt::format("expect: {} does not fit this kernel: {}", known.saved_case.string(), why));
    };
    if (spec.contract != candidate.contract) refuse("it is a case of " + spec.contract->name);
    if (!contains(candidate.dtypes, spec.dtype)) continue;
    if (const auto unsupported_reason = unsupported_saved(saved, candidate))
      refuse(*unsupported_reason);
    if (!known.covers(spec)) refuse("it lies outside the entry's `where` or `values`");
    campaign.add(index, {spec, known.saved_case});
  }
}

// 2^34 operations, which tensor cores on the emulator do in some seconds.
constexpr Size kMostWorkloadWork = Size{1} << 29U;

// A workload goes to each kernel and dtype that takes it, and some must if `is_required`.
std::vector<Job> workload_jobs(const Session& session, bool is_required) {
  std::vector<Job> jobs;
  for (const std::string& workload : session.plan.workloads) {
    const std::size_t before = jobs.size();
    std::string refusal;
    for (std::size_t index = 0; index < session.candidates.size(); ++index) {
      const Candidate& candidate = session.candidates[index];
      for (const DType dtype : candidate.dtypes) {
        CaseSpec spec;
        try {
          spec = workload_spec(workload, candidate, dtype, session.plan.seed);
        } catch (const InputError& error) {
          refusal = error.what();
          continue;
        }
        const bool is_too_wide = largest_operand(spec) > kMostWorkOfAny;
        if (is_too_wide || spec.work() > kMostWorkloadWork)
          throw InputError(fmt::format(
              "workload '{}' of {} is past the limit of {}", workload, candidate.contract->name,
              is_too_wide ? "2^26 elements in an operand" : "2^34 operations"));
        auto reason = candidate.unsupported_reason(spec);
        if (!reason) reason = lacking_operand(workload, spec);
        if (reason) {
          refusal =
              fmt::format("workload '{}' does not suit {}: {}", workload, candidate.name, *reason);
        } else {
          jobs.push_back({index, {spec}});
        }
      }
    }
    if (is_required && jobs.size() == before) throw InputError(refusal);
  }
  return jobs;
}

void judge_suite(const Session& session, Campaign& campaign,
                 const std::vector<Followed>& followed) {
  const std::vector<Candidate>& candidates = session.candidates;
  for (const std::filesystem::path& file : session.corpus) campaign.offer(file);
  const std::vector<Job> workloads = workload_jobs(session, true);
  std::size_t order = 0;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    const Candidate& candidate = candidates[index];
    on_behalf_of(candidate, [&] {
      for (const DType dtype : candidate.dtypes) {
        const std::vector<CaseSpec> specs = suite(candidate, dtype, session.plan.seed);
        campaign.tally(index).expect_dtype(
            dtype, specs.empty() ? why_no_case(candidate, dtype) : kNoCaseApplied);
        for (const CaseSpec& spec : specs) campaign.add(index, {spec, {}, ++order});
        if (dtype != candidate.dtypes.front()) continue;
        for (const std::string& words : left_out_for_size(candidate, specs, session.plan.seed))
          campaign.coverage().note_out_of_scope(index, words);
      }
      for (const CaseSpec& spec : followed[index].specs)
        campaign.add(index, {.spec = spec, .order = ++order, .is_extra = true});
      add_known_cases(campaign, index, candidate);
    });
  }
  for (const Job& job : workloads) campaign.add(job.candidate, {job.about.spec, {}, ++order});
  campaign.judge_added();
  campaign.judge_holes(++order);
  if (session.plan.large) campaign.judge_large();
}

// What it cannot reach is noted in the default GPU's report, since it may have none of its own.
std::optional<Report> judge_on_hopper(Session hopper, Report& on_default) {
  if (hopper.candidates.empty()) return std::nullopt;
  std::vector<Followed> own = cases_that_differ(hopper, workload_jobs(hopper, false));
  std::size_t count = 0;
  for (std::size_t index = own.size(); index-- > 0;) {
    note_unfollowed(hopper.candidates[index], own[index], on_default);
    count += own[index].specs.size();
    if (!own[index].specs.empty()) continue;
    own.erase(own.begin() + static_cast<std::ptrdiff_t>(index));
    hopper.candidates.erase(hopper.candidates.begin() + static_cast<std::ptrdiff_t>(index));
  }
  if (count == 0) return std::nullopt;
  hopper.observer.note(fmt::format(
      "Also running as the {}, where {} of the cases launch other code.", kHopper, count));
  Campaign campaign(hopper);
  std::size_t order = 0;
  for (std::size_t index = 0; index < own.size(); ++index) {
    for (const DType dtype : hopper.candidates[index].dtypes)
      campaign.tally(index).expect_dtype(dtype, kNoCaseApplied);
    for (const CaseSpec& spec : own[index].specs) campaign.add(index, {spec, {}, ++order});
  }
  campaign.judge_added();
  return campaign.finish(false);
}

// A known failure that shows only as the H100 has not gone away.
void credit_known_failures(Report& report, const Report& on_hopper) {
  for (const Result& there : on_hopper.results) {
    for (Result& here : report.results) {
      if (there.excuses.empty() || here.failed_cases != 0 ||
          std::tie(here.op, here.candidate, here.dtype, here.check) !=
              std::tie(there.op, there.candidate, there.dtype, there.check))
        continue;
      const std::size_t dropped = std::erase_if(here.failures, [&](const Failure& failure) {
        return std::ranges::any_of(there.excuses, [&](const Excuse& excuse) {
          return failure.symptom == Symptom{here.check, excuse.reason};
        });
      });
      if (dropped != 0 && here.failures.empty()) here.status = Status::passed;
    }
  }
}

// Dry runs show which cases differ as the H100. A candidate without them runs there wholly, or not
// at all.
void drop_hopper_scope(Report& report, const Session& session) {
  for (const Candidate& candidate : session.candidates) {
    if (candidate.is_function() ||
        (candidate.has_costly_cases() &&
         !session.device.with_other_ptx_for_hopper.contains(candidate.code_file().string())))
      continue;
    for (Coverage& coverage : report.coverages) {
      if (coverage.op == candidate.contract->name && coverage.candidate == candidate.name)
        std::erase(coverage.out_of_scope, emulator::kHopperScope);
    }
  }
}

}  // namespace

Report run_suite(const Session& session) {
  std::vector<Followed> followed;
  Report report = [&] {
    Campaign campaign(session);
    followed = follow_launchers(session);
    judge_suite(session, campaign, followed);
    return campaign.finish(true);
  }();
  for (std::size_t index = 0; index < followed.size(); ++index)
    note_unfollowed(session.candidates[index], followed[index], report);
  if (report.interrupted || !also_tries_hopper(session)) return report;
  drop_hopper_scope(report, session);
  const std::optional<Report> on_hopper = judge_on_hopper(as_hopper(session, followed), report);
  if (!on_hopper) return report;
  credit_known_failures(report, *on_hopper);
  report.environment.device_name += " (a100)";
  Merger merger;
  merger.add("the default GPU", report);
  merger.add(kHopper, *on_hopper);
  return merger.finish();
}

Report summarise_suite(const Session& session, const std::vector<Followed>& followed) {
  Campaign campaign(session);
  judge_suite(session, campaign, followed);
  return campaign.summary();
}

}  // namespace kassay
