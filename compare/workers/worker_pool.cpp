#include "compare/workers/worker_pool.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <atomic>

#include "compare/case/case_file.hpp"
#include "compare/checks/hints.hpp"
#include "compare/checks/judge.hpp"
#include "compare/checks/sharper.hpp"
#include "compare/device/watchdog.hpp"
#include "compare/values/values.hpp"

namespace kassay {

using nlohmann::json;

namespace {

// A worker's heap never shrinks, and a candidate may leak. Starting afresh takes a few percent of
// the time, and gives that memory back.
constexpr std::size_t kCasesToAThread = 8192;

json message_for(std::size_t candidate, const CaseRecord& about, const WorkerOptions& options) {
  json message{{"candidate", candidate}, {"spec", about.spec}, {"file", about.file.string()}};
  if (const auto place = std::ranges::find(options.inherited, about.values);
      place != options.inherited.end()) {
    message["inherited"] = place - options.inherited.begin();
  } else if (about.values) {
    message["values"] = encode_case(*about.values);
  }
  // A case that someone gave is one of a few, and gets every check.
  message["sampling"] =
      about.file.empty() && !about.before_shrinking ? CheckSampling::sampled : CheckSampling::full;
  message["drawn"] = about.file.empty() && about.order > 0 && !about.before_shrinking;
  return message;
}

constexpr const char* kTimedOut = "timed out";

}  // namespace

WorkerPool::WorkerPool(const std::vector<Candidate>& candidates, const WorkerOptions& options)
    : candidates_(candidates),
      options_(options),
      workers_(
          options.jobs, options.timeout,
          [this](const json& request, bool& retire) { return serve(request, retire); },
          options.worker_memory),

      hangs_(candidates.size()) {
  for (int thread = 0; thread < options.threads; ++thread)
    contexts_.emplace_back(options.platform, options.threads > 1);
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    workers_.ask({{"candidate", index}},
                 fmt::format("while it was being loaded, {}", candidates[index].name));
  }
}

// A request without a spec only loads the candidate.
json WorkerPool::judge_on(WorkerContext& context, const json& request) const {
  const Candidate& candidate = candidates_.at(request.at("candidate"));
  return on_behalf_of(candidate, [&]() -> json {
    Instrumentation instrumentation;
    LoadedCandidate loaded = context.load(candidate);
    loaded.instrumentation = &instrumentation;
    if (!request.contains("spec")) return {};
    Case made;
    if (request.contains("values")) {
      made = decode_case(request.at("values").get<std::string>());
    } else if (!request.contains("inherited")) {
      made = case_of(request.at("spec"), request.at("file").get<std::string>(), candidate);
    }
    const Case& subject =
        request.contains("inherited") ? *options_.inherited.at(request.at("inherited")) : made;
    Verdict verdict = judge(loaded, subject, request.at("sampling"));
    if (request.at("drawn")) follow_up(loaded, subject, verdict);
    verdict.coverage = std::move(instrumentation.coverage);
    return verdict;
  });
}

bool WorkerPool::has_served_enough() const {
  return cases_served_ >= kCasesToAThread * contexts_.size();
}

json WorkerPool::serve(const json& request, bool& retire) {
  cases_served_ += request.is_array() ? request.size() : 1;
  if (request.is_array()) return serve_together(request, retire);
  try {
    json answer = judge_on(contexts_.front(), request);
    retire = !contexts_.front().usable() || has_served_enough();
    return answer;
  } catch (const DeviceError& error) {
    if (!request.contains("spec")) throw;
    retire = true;
    return verdict_without_run(candidates_.at(request.at("candidate")),
                               {Outcome::Kind::unsupported, error.what()});
  }
}

// An answer stays null where its case was cut short or never begun.
json WorkerPool::serve_together(const json& requests, bool& retire) {
  json::array_t answers(requests.size());
  std::atomic<bool> stopped = false;
#pragma omp parallel for schedule(dynamic) num_threads(contexts_.size())
  for (std::size_t index = 0; index < requests.size(); ++index) {
    if (stopped) continue;
    WorkerContext& context = contexts_[omp_get_thread_num()];
    Watchdog::label_thread(index);
    try {
      answers[index] = judge_on(context, requests[index]);
      if (!context.usable()) stopped = true;
    } catch (const std::exception&) {
      stopped = true;
    }
  }
  retire = stopped || has_served_enough();
  return answers;
}

void WorkerPool::judge_together(std::span<Job> jobs) {
  // The largest go first, so that no thread is left alone with one at the end.
  std::multimap<Size, Job*, std::greater<>> by_work;
  for (Job& job : jobs) {
    if (!has_timed_out(job.candidate)) by_work.emplace(job.about.spec.work(), &job);
  }
  json requests = json::array();
  for (const auto& [work, job] : by_work)
    requests.push_back(message_for(job->candidate, job->about, options_));
  const json answers = workers_.ask_or(requests, [&](const WorkerFailure& failure) {
    if (failure.timed_out()) {
      Job& job = *std::next(by_work.begin(), static_cast<std::ptrdiff_t>(failure.label))->second;
      job.verdict = verdict_on_lost(job, failure);
    }
    return json();
  });
  auto place = by_work.begin();
  for (const json& answer : answers) {
    Job& job = *(place++)->second;
    if (!answer.is_null()) answer.get_to(job.verdict);
  }
}

WorkerProcesses::Request WorkerPool::request(std::size_t candidate, const CaseRecord& about,
                                             const std::function<void(const Verdict&)>& then) {
  const Job job{candidate, about};
  const auto hear = [this, then, job,
                     start = std::chrono::steady_clock::now()](const json& answer) {
    const auto verdict = answer.get<Verdict>();
    if (verdict.failed(Check::status) && is_hang(verdict.outcomes.at(Check::status)) &&
        !candidates_[job.candidate].expects(Check::status, job.about.spec))
      hangs_[job.candidate].time += std::chrono::steady_clock::now() - start;
    then(verdict);
  };
  return {message_for(candidate, about, options_), hear,
          [this, then, job](const WorkerFailure& failure) { then(verdict_on_lost(job, failure)); }};
}

Verdict WorkerPool::verdict_on_lost(const Job& job, const WorkerFailure& failure) {
  const Candidate& candidate = candidates_[job.candidate];
  if (failure.kind != WorkerFailure::Kind::ended) {
    ++hangs_[job.candidate].timeouts;
    hangs_[job.candidate].time += options_.timeout;
  } else if (candidate.is_function()) {
    // The next worker must import its modules again, so crashes count toward the allowance too.
    hangs_[job.candidate].time += std::chrono::milliseconds(200);
  }
  Verdict verdict = verdict_on(failure, candidate);
  const CaseRecord& about = job.about;
  if (!about.values && !candidate.contract->assumptions.empty())
    verdict.hints = hints_from_inputs(candidate, case_of(about.spec, about.file, candidate));
  return verdict;
}

bool WorkerPool::has_hung_enough(std::size_t candidate, int shares) const {
  const Hangs& hangs = hangs_.at(candidate);
  return hangs.timeouts >= kMostTimeouts || hangs.time >= shares * kMostTimeInHangs;
}

bool is_hang(const Outcome& outcome) {
  return outcome.cause == kTimedOut || outcome.cause == cause_of(emulator::Fault::step_budget) ||
         outcome.cause == cause_of(emulator::Fault::deadlock);
}

Verdict verdict_on(const WorkerFailure& failure, const Candidate& candidate) {
  if (failure.kind == WorkerFailure::Kind::stalled)
    return verdict_without_run(candidate,
                               {Outcome::Kind::unsupported, "a case " + failure.message});
  return verdict_without_run(candidate,
                             {.kind = Outcome::Kind::failed,
                              .message = "the candidate " + failure.message,
                              .cause = failure.timed_out() ? kTimedOut : failure.message});
}

std::vector<json> ask_each(const std::vector<Candidate>& candidates, const WorkerOptions& options,
                           const std::string& doing,
                           const std::function<json(std::size_t, WorkerContext&)>& question) {
  WorkerContext context(options.platform);
  WorkerProcesses workers(options.jobs, options.timeout, [&](const json& index, bool& retire) {
    retire = true;
    return on_behalf_of(candidates.at(index), [&] { return question(index, context); });
  });
  std::vector<json> answers(candidates.size());
  std::size_t next = 0;
  workers.run([&]() -> std::optional<WorkerProcesses::Request> {
    if (next == candidates.size() || options.interrupted()) return std::nullopt;
    options.progress(next, candidates.size(), doing);
    const std::size_t index = next++;
    return WorkerProcesses::Request{
        index, [&answers, index](const json& answer) { answers[index] = answer; },
        [](const WorkerFailure&) {}};
  });
  return answers;
}

}  // namespace kassay
