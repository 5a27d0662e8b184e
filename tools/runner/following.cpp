#include "tools/runner/following.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <deque>

#include "compare/device/cuda_device.hpp"
#include "compare/device/watchdog.hpp"
#include "compare/workers/processes.hpp"
#include "fuzz/generate/dispatch_sweep.hpp"
#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/left_out.hpp"
#include "fuzz/generate/suite.hpp"
#include "kassay/emulator/profiles.hpp"

namespace kassay {
namespace {

using nlohmann::json;

constexpr const char* kCrashed = "the launcher crashed or hung in one";
// One among the sizes of models, and one that then ends the sweep.
constexpr std::size_t kMostCrashes = 2;

struct Task {
  std::size_t candidate = 0;
  std::size_t dtype = 0;  // index into the candidate's
  // After a crash, which may be one that `expect` declares, and so must not end the sweep.
  bool skips_known = false;
  // The dry runs, counted from 1, that cost earlier tries their workers.
  std::vector<std::size_t> fatal;
};

bool can_run(const CaseSpec& spec) {
  return spec.work() <= kMostFollowedWork && largest_operand(spec) <= kMostWorkOfAny;
}

json sweep(const Session& session, const Task& task, WorkerContext& context) {
  struct Fatal {};
  const Candidate& candidate = session.candidates.at(task.candidate);
  const std::uint64_t seed = session.plan.seed;
  Followed own;
  std::size_t count = 0;
  Watchdog::label_thread(count);
  try {
    const DryRuns dry_run(context.load(candidate));
    const DryRun dry = [&](const CaseSpec& spec) -> Dispatch {
      Watchdog::label_thread(++count);
      if (task.skips_known && candidate.expects(Check::status, spec)) return {.failed = true};
      if (contains(task.fatal, count)) {
        (can_run(spec) ? own.specs : own.failing).push_back(spec);
        if (!can_run(spec)) throw CrashPastLimit{};
        throw Fatal{};
      }
      try {
        Dispatch dispatch = dry_run(spec);
        own.asks_about_device =
            own.asks_about_device || KASSAY_CUDA(context.cuda(), kassay_emulator_was_asked)();
        return dispatch;
      } catch (const InputError&) {
        return {};  // the binding's arguments cannot hold these sizes
      }
    };
    sweep_dispatch(candidate, suite(candidate, candidate.dtypes.at(task.dtype), seed), seed, dry,
                   [&](const CaseSpec& spec) {
                     (can_run(spec)      ? own.specs
                      : dry(spec).failed ? own.failing
                                         : own.too_large)
                         .push_back(spec);
                   });
  } catch (const Fatal&) {
    own.why_cut_short = kCrashed;
  } catch (const CrashPastLimit&) {
    own.why_cut_short = kCrashed;
  } catch (const InputError& error) {
    own.why_cut_short = error.what();
  } catch (const DeviceError& error) {
    own.why_cut_short = error.what();
  }
  return json::array(
      {own.specs, own.too_large, own.failing, own.why_cut_short, own.asks_about_device});
}

void add_answer(Followed& followed, const json& answer) {
  for (std::size_t place = 0;
       std::vector<CaseSpec> * specs : {&followed.specs, &followed.too_large, &followed.failing})
    std::ranges::move(answer.at(place++).get<std::vector<CaseSpec>>(), std::back_inserter(*specs));
  if (followed.why_cut_short.empty()) followed.why_cut_short = answer.at(3);
  followed.asks_about_device = followed.asks_about_device || answer.at(4).get<bool>();
}

}  // namespace

std::vector<Followed> follow_launchers(const Session& session) {
  const WorkerOptions& options = session.workers;
  std::deque<Task> tasks;
  for (std::size_t index = 0; index < session.candidates.size(); ++index) {
    const Candidate& candidate = session.candidates[index];
    if (candidate.runs_on_host() || candidate.is_function() || candidate.has_costly_cases())
      continue;
    for (std::size_t dtype = 0; dtype < candidate.dtypes.size(); ++dtype)
      tasks.push_back({index, dtype});
  }
  WorkerContext context(session.device.emulator);
  WorkerProcesses workers(options.jobs * options.threads, std::min(options.timeout, kLongestDryRun),
                          [&](const json& request, bool& retire) {
                            const Task task{request.at(0), request.at(1), request.at(2),
                                            request.at(3)};
                            // Libraries may have kernels of one name, and a launcher may print on
                            // each of its many calls.
                            retire = session.candidates.at(task.candidate).is_bound();
                            for (std::FILE* stream : {stdout, stderr})
                              std::ignore = std::freopen("/dev/null", "w", stream);
                            return sweep(session, task, context);
                          });
  std::vector<Followed> all_followed(session.candidates.size());
  std::map<std::pair<std::size_t, std::size_t>, json> answers;
  const std::size_t all = tasks.size();
  workers.run([&]() -> std::optional<WorkerProcesses::Request> {
    if (tasks.empty() || options.interrupted()) return std::nullopt;
    options.progress(all - tasks.size(), all, "dry runs");
    const Task task = tasks.front();
    tasks.pop_front();
    return WorkerProcesses::Request{
        {task.candidate, task.dtype, task.skips_known, task.fatal},
        [&answers, task](const json& answer) { answers[{task.candidate, task.dtype}] = answer; },
        [&, task](const WorkerFailure& failure) {
          if (task.fatal.size() == kMostCrashes || failure.label == 0) {
            all_followed[task.candidate].why_cut_short = kCrashed;
            return;
          }
          Task& again = tasks.emplace_front(task);
          if (!task.skips_known && !session.candidates[task.candidate].expect.empty()) {
            again.skips_known = true;
          } else {
            again.fatal.push_back(failure.label);
          }
        }};
  });
  for (const auto& [task, answer] : answers) add_answer(all_followed[task.first], answer);
  return all_followed;
}

void note_unfollowed(const Candidate& candidate, const Followed& followed, Report& report) {
  std::vector<std::string> lines;
  if (!followed.too_large.empty()) lines.push_back(paths_left_out(followed.too_large));
  if (!followed.why_cut_short.empty())
    lines.push_back("dry runs did not follow the launcher to every size, since " +
                    followed.why_cut_short);
  for (Coverage& coverage : report.coverages) {
    if (coverage.op != candidate.contract->name || coverage.candidate != candidate.name) continue;
    for (const std::string& line : lines) {
      if (!contains(coverage.out_of_scope, line)) coverage.out_of_scope.push_back(line);
    }
  }
  if (followed.failing.empty()) return;
  const Gap gap{fmt::format("{} ({}) at {}", candidate.contract->name, candidate.name,
                            sizes_of_least(followed.failing)),
                "the launcher fails there in a dry run, and the case is too large to run",
                "Mend it, or leave such sizes out with `where`."};
  if (!contains(report.recorded_gaps, gap)) report.recorded_gaps.push_back(gap);
}

}  // namespace kassay
