#include "report/conclusion.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

#include "compare/support/text.hpp"

namespace kassay {
namespace {

// Gaps with one reason become one, so that the reason is given once.
class GapList {
 public:
  void add(const Gap& gap) {
    auto same = std::ranges::find_if(groups_, [&](const Group& group) {
      return group.why == gap.why && group.remedy == gap.remedy;
    });
    if (same == groups_.end()) same = groups_.insert(same, {{}, gap.why, gap.remedy});
    if (!contains(same->subjects, gap.what)) same->subjects.push_back(gap.what);
  }
  [[nodiscard]] std::vector<Gap> joined() const {
    std::vector<Gap> gaps;
    gaps.reserve(groups_.size());
    for (const auto& [subjects, why, remedy] : groups_)
      gaps.push_back({first_few(subjects, "; "), why, remedy});
    return gaps;
  }

 private:
  struct Group {
    std::vector<std::string> subjects;
    std::string why;
    std::string remedy;
  };
  std::vector<Group> groups_;
};

// The checks of one candidate in one dtype.
using Checks = std::span<const Result>;

void add_refusals(Checks checks, const Environment& environment, GapList& gaps) {
  std::map<std::string, Size> cases;
  for (const Result& result : checks) {
    if (!result.refusal) continue;
    Size& most = cases[result.refusal->reason];
    most = std::max(most, result.refusal->cases);
  }
  for (const auto& [reason, count] : cases) {
    gaps.add({fmt::format("{} of {}",
                          count == 0   ? "some cases"
                          : count == 1 ? "1 case"
                                       : fmt::format("{} cases", count),
                          label(checks.front())),
              reason,
              environment.device == "emulator"
                  ? "Run them with --device gpu, or rule them out with `where`."
                  : ""});
  }
}

// A case that crashes, or that the emulator stops, has a verdict of one check and no values.
void add_excused(Checks checks, const Result& value, GapList& gaps) {
  const Size completed = value.accuracy ? value.accuracy->overall().cases : 0;
  Size stopped = 0;
  for (const Result& result : checks) {
    if (result.status == Status::expected)
      stopped += std::clamp<Size>(result.cases - completed, 0, result.failed_cases);
  }
  if (stopped <= completed) return;
  gaps.add({fmt::format("{} of {} cases of {}", stopped, stopped + completed, label(value)),
            "they did not run to their end, and `expect` excuses that",
            "Narrow the entry with `where`, or rule those cases out with the kernel's `where`."});
}

void add_results(Checks checks, const Report& report, GapList& gaps) {
  add_refusals(checks, report.environment, gaps);
  const bool is_suite = report.environment.command.find("check") != std::string::npos;
  for (const Result& result : checks) {
    const std::vector<std::string> holes = result.evidence.holes();
    for (const std::string& hole : holes) {
      gaps.add({fmt::format("{}, in {}", hole, label(result)),
                "the budget would pass an output of all zeros there",
                "Declare a shorter `chain` or a finer `compute`, or rule those sizes out with "
                "`where`."});
    }
    if (result.check == Check::value) add_excused(checks, result, gaps);
    if (result.status != Status::not_run || result.refusal || !holes.empty()) continue;
    // A claim with no case to apply to is true of every case that the kernel takes.
    const bool is_open_claim = is_suite && is_claim(result.check) &&
                               result.reason != kNoCaseApplied && result.reason != kNotClaimed;
    if (result.check == Check::value || is_open_claim || report.required.contains(result.check))
      gaps.add({fmt::format("{} of {}", name_of(result.check), label(result)), result.reason});
  }
}

void add_timings(const std::vector<Timed>& timings, GapList& gaps) {
  std::set<std::pair<std::string, std::string>> settled;
  for (const Timed& timed : timings) {
    if (timed.note.empty() || timed.failed) settled.emplace(timed.op, timed.candidate);
  }
  for (const Timed& timed : timings) {
    if (timed.failed || timed.peer_of) continue;
    const bool is_ours = timed.candidate == "kassay" || timed.candidate == "cpu";
    if (timed.note.starts_with(kUnchecked)) {
      gaps.add({timed.label(), timed.note.substr(kUnchecked.size())});
    } else if (!settled.contains({timed.op, timed.candidate})) {
      gaps.add({timed.label(), timed.note, "Give a --workload that it takes."});
    } else if (timed.note.empty() && timed.kernel == 0 && !is_ours) {
      gaps.add({timed.label(), "a kernel is judged and timed only on a GPU",
                "Without one, use `kassay check`."});
    }
  }
}

void add_whole_run(const Report& report, GapList& gaps) {
  // Ctrl-C is one of the ways in which fuzzing is meant to end.
  if (report.interrupted && report.environment.command != "fuzz")
    gaps.add({"the rest of the run", "it was interrupted", "Run it again."});
  for (const Check check : report.required) {
    if (std::ranges::count(report.results, check, &Result::check) == 0)
      gaps.add({"the check " + name_of(check),
                "it is required, and applies to nothing that was selected",
                "Select a kernel that it applies to, or leave it out of --require."});
  }
  const std::vector<Coverage>& coverages = report.coverages;
  const auto lacks_large = [](const Coverage& one) { return one.large && one.large->cases == 0; };
  if (!coverages.empty() && std::ranges::all_of(coverages, lacks_large))
    gaps.add({"large cases", "no large case ran: " + coverages.front().large->obstacle});
  for (const Coverage& coverage : coverages) {
    for (const std::string& shards :
         report.lacks_shards ? missing_shards(coverage.fuzzed) : std::vector<std::string>())
      gaps.add({shards, "no report of theirs was merged", "Merge the reports of all shards."});
  }
  if (!report.mutation.is_null() && report.mutation.value("population", 0) == 0 &&
      !report.interrupted)
    gaps.add({"any mutant", "no kernel ran that has a mutant",
              "See `kassay check`, or name another --kind."});
}

std::vector<std::string> scope_of(const std::vector<Coverage>& coverages) {
  std::map<std::string, std::set<std::string>> lists;
  for (const Coverage& coverage : coverages) {
    const std::string subject = fmt::format("{} ({})", coverage.op, coverage.candidate);
    for (const KernelCoverage& kernel : coverage.kernels) {
      if (kernel.cases == 0) lists["kernels that never launched"].insert(kernel.name);
    }
    for (const std::string& kernel : coverage.idle_kernels)
      lists["never launched, in the same source files"].insert(kernel);
    for (const std::string& words : coverage.out_of_scope) lists[words].insert(subject);
    if (coverage.large && !coverage.large->obstacle.empty())
      lists["not run large, since " + coverage.large->obstacle].insert(subject);
  }
  std::vector<std::string> lines;
  lines.reserve(lists.size());
  for (const auto& [heading, items] : lists)
    lines.push_back(fmt::format("{}: {}", heading, first_few({items.begin(), items.end()})));
  return lines;
}

void add_program(const ProgramRun& program, Conclusion& conclusion) {
  conclusion.scope.insert(conclusion.scope.end(), program.scope.begin(), program.scope.end());
  for (const LineFinding& finding : program.findings) {
    if (!finding.suppression.empty())
      conclusion.scope.push_back(
          fmt::format("suppressed {}: {}", finding.title(), finding.suppression));
  }
  if (conclusion.gaps.empty() && program.launches.empty() && !program.only_builds) {
    conclusion.gaps.push_back(
        {"any kernel", "the command launched none",
         "See whether its tests were skipped. If it only builds, give --build."});
  }
}

}  // namespace

Conclusion conclude(const Report& report) {
  GapList gaps;
  add_whole_run(report, gaps);
  for (auto first = report.results.begin(); first != report.results.end();) {
    const auto end = std::find_if(first, report.results.end(), [&](const Result& result) {
      return result.subject() != first->subject();
    });
    add_results({first, end}, report, gaps);
    first = end;
  }
  const std::vector<Timed> timings = report.timings();
  add_timings(timings, gaps);
  for (const Gap& gap : report.recorded_gaps) gaps.add(gap);

  Conclusion conclusion{kPassed, gaps.joined(), scope_of(report.coverages)};
  if (report.program) add_program(*report.program, conclusion);
  if (conclusion.gaps.empty() && report.results.empty() && timings.empty() &&
      report.mutation.is_null() && !report.program)
    conclusion.gaps.push_back({"any kernel", "the report has no result"});
  if (!conclusion.gaps.empty()) conclusion.exit_code = kIncomplete;
  if (report.program && report.program->status != 0)
    conclusion.exit_code = static_cast<ExitCode>(report.program->status);
  if (report.count(Status::failed) > 0 || (report.program && report.program->unsuppressed() > 0) ||
      std::ranges::any_of(timings, &Timed::failed))
    conclusion.exit_code = kFinding;
  return conclusion;
}

}  // namespace kassay
