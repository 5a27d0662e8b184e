#include "tools/runner/following.hpp"

#include <cstdio>
#include <deque>

#include "compare/device/cuda_device.hpp"
#include "compare/device/watchdog.hpp"
#include "compare/workers/processes.hpp"
#include "fuzz/generate/dispatch_sweep.hpp"
#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/suite.hpp"
#include "kassay/emulator/profiles.hpp"

namespace kassay {
namespace {

using nlohmann::json;

struct Task {
  std::size_t candidate = 0;
  std::size_t dtype = 0;  // index into the candidate's
  // After a crash, which may be one that `expect` declares, and so must not end the sweep.
  bool skips_known = false;
  // The dry run, counted from 1, that cost the last try its worker. It becomes a real case.
  std::size_t fatal = 0;
};

bool can_run(const CaseSpec& spec) {
  return spec.work() <= kMostFollowedWork && largest_operand(spec) <= kMostWorkOfAny;
}

json sweep(const Session& session, const Task& task, WorkerContext& context) {
  struct Fatal {};
  const Candidate& candidate = session.candidates.at(task.candidate);
  const std::uint64_t seed = session.plan.seed;
  json found = json::array();
  std::size_t count = 0;
  bool was_asked = false;
  Watchdog::label_thread(count);
  try {
    const DryRuns dry_run(context.load(candidate));
    const DryRun dry = [&](const CaseSpec& spec) -> Dispatch {
      Watchdog::label_thread(++count);
      if (task.skips_known && candidate.expects(Check::status, spec)) return {.failed = true};
      if (count == task.fatal) {
        found.push_back(spec);
        if (!can_run(spec)) throw CrashPastLimit{};
        throw Fatal{};
      }
      try {
        Dispatch dispatch = dry_run(spec);
        was_asked = was_asked || KASSAY_CUDA(context.cuda(), kassay_emulator_was_asked)();
        return dispatch;
      } catch (const InputError&) {
        return {};  // the binding's arguments cannot hold these sizes
      }
    };
    sweep_dispatch(candidate, suite(candidate, candidate.dtypes.at(task.dtype), seed), seed, dry,
                   [&](const CaseSpec& spec) { found.push_back(spec); });
    // NOLINTBEGIN(bugprone-empty-catch): the real cases tell what is wrong
  } catch (const Fatal&) {
  } catch (const CrashPastLimit&) {
  } catch (const InputError&) {
  } catch (const DeviceError&) {
    // NOLINTEND(bugprone-empty-catch)
  }
  return json::array({found, was_asked});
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
          if (task.fatal > 0 || failure.label == 0) return;
          const bool may_be_known =
              !task.skips_known && !session.candidates[task.candidate].expect.empty();
          tasks.push_front({task.candidate, task.dtype, task.skips_known || may_be_known,
                            may_be_known ? 0 : failure.label});
        }};
  });
  std::vector<Followed> all_followed(session.candidates.size());
  for (const auto& [task, answer] : answers) {
    Followed& followed = all_followed[task.first];
    for (const CaseSpec& spec : answer.at(0).get<std::vector<CaseSpec>>())
      (can_run(spec) ? followed.specs : followed.too_large).push_back(spec);
    followed.asks_about_device = followed.asks_about_device || answer.at(1).get<bool>();
  }
  return all_followed;
}

}  // namespace kassay
