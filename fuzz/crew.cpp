#include "fuzz/crew.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <atomic>

#include "compare/case/case_file.hpp"
#include "compare/checks/judge.hpp"
#include "fuzz/values.hpp"

namespace kassay {

using nlohmann::json;

namespace {

// A worker's heap never shrinks, and a candidate may leak. Starting afresh takes a few percent of
// the time, and gives that memory back.
constexpr std::size_t kCasesToAThread = 8192;

json message_for(std::size_t candidate, const Witness& about) {
  json message{{"candidate", candidate}, {"recipe", about.recipe}, {"file", about.file.string()}};
  if (about.values) message["values"] = encode_case(*about.values);
  // A case that someone gave is one of a few, and gets every check.
  message["rigour"] =
      about.file.empty() && !about.before_shrinking ? Rigour::in_turns : Rigour::full;
  return message;
}

}  // namespace

Crew::Crew(const std::vector<Candidate>& candidates, const CampaignOptions& options)
    : candidates_(candidates),
      workers_(
          options.jobs, options.timeout,
          [this](const json& request, bool& retire) { return serve(request, retire); },
          options.worker_memory),
      timeouts_(candidates.size()) {
  for (int thread = 0; thread < options.threads; ++thread)
    rigs_.emplace_back(options.platform, options.threads > 1);
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    workers_.ask({{"candidate", index}},
                 fmt::format("while it was being loaded, {}", candidates[index].name));
  }
}

// A request without a recipe only loads the candidate.
json Crew::judge_on(Rig& rig, const json& request) const {
  const Candidate& candidate = candidates_.at(request.at("candidate"));
  return on_behalf_of(candidate, [&]() -> json {
    Probe probe;
    Contender contender = rig.load(candidate);
    contender.probe = &probe;
    if (!request.contains("recipe")) return {};
    const std::string file = request.at("file");
    const Case subject = request.contains("values")
                             ? decode_case(request.at("values").get<std::string>())
                             : case_of(request.at("recipe"), file, candidate);
    Verdict verdict = judge(contender, subject, request.at("rigour"));
    verdict.coverage = std::move(probe.coverage);
    return verdict;
  });
}

bool Crew::has_served_enough() const { return cases_served_ >= kCasesToAThread * rigs_.size(); }

json Crew::serve(const json& request, bool& retire) {
  cases_served_ += request.is_array() ? request.size() : 1;
  if (request.is_array()) return serve_together(request, retire);
  try {
    json answer = judge_on(rigs_.front(), request);
    retire = !rigs_.front().usable() || has_served_enough();
    return answer;
  } catch (const DeviceError& error) {
    if (!request.contains("recipe")) throw;
    retire = true;
    return verdict_without_run(candidates_.at(request.at("candidate")),
                               {Outcome::Kind::unsupported, error.what()});
  }
}

// An answer stays null where its case was cut short or never begun.
json Crew::serve_together(const json& requests, bool& retire) {
  json::array_t answers(requests.size());
  std::atomic<bool> stopped = false;
#pragma omp parallel for schedule(dynamic) num_threads(rigs_.size())
  for (std::size_t index = 0; index < requests.size(); ++index) {
    if (stopped) continue;
    Rig& rig = rigs_[omp_get_thread_num()];
    try {
      answers[index] = judge_on(rig, requests[index]);
      if (!rig.usable()) stopped = true;
    } catch (const std::exception&) {
      stopped = true;
    }
  }
  retire = stopped || has_served_enough();
  return answers;
}

void Crew::judge_together(std::span<Job> jobs) {
  // The largest go first, so that no thread is left alone with one at the end.
  std::multimap<Size, Job*, std::greater<>> by_work;
  for (Job& job : jobs) {
    if (timeouts(job.candidate) == 0) by_work.emplace(job.about.recipe.work(), &job);
  }
  json requests = json::array();
  for (const auto& [work, job] : by_work)
    requests.push_back(message_for(job->candidate, job->about));
  const json answers = workers_.ask_or(requests, [](const Loss&) { return json(); });
  auto place = by_work.begin();
  for (const json& answer : answers) {
    Job& job = *(place++)->second;
    if (!answer.is_null()) answer.get_to(job.verdict);
  }
}

Workers::Request Crew::request(std::size_t candidate, const Witness& about,
                               const std::function<void(const Verdict&)>& then) {
  return {message_for(candidate, about),
          [then](const json& answer) { then(answer.get<Verdict>()); },
          [this, then, candidate](const Loss& loss) {
            if (loss.timed_out) ++timeouts_[candidate];
            then(verdict_on(loss, candidates_[candidate]));
          }};
}

Verdict verdict_on(const Loss& loss, const Candidate& candidate) {
  return verdict_without_run(candidate, {.kind = Outcome::Kind::failed,
                                         .message = "the candidate " + loss.message,
                                         .cause = loss.message});
}

std::vector<json> ask_each(const std::vector<Candidate>& candidates, const CampaignOptions& options,
                           const std::string& doing,
                           const std::function<json(std::size_t, Rig&)>& question) {
  // A short --timeout is meant for one case, and a question may be about all of them.
  const auto timeout = std::max(options.timeout, CampaignOptions().timeout);
  Rig rig(options.platform);
  Workers workers(options.jobs, timeout, [&](const json& index, bool& retire) {
    retire = true;
    return on_behalf_of(candidates.at(index), [&] { return question(index, rig); });
  });
  std::vector<json> answers(candidates.size());
  std::size_t next = 0;
  workers.run([&]() -> std::optional<Workers::Request> {
    if (next == candidates.size() || options.interrupted()) return std::nullopt;
    options.progress(next, candidates.size(), doing);
    const std::size_t index = next++;
    return Workers::Request{index,
                            [&answers, index](const json& answer) { answers[index] = answer; },
                            [](const Loss&) {}};
  });
  return answers;
}

}  // namespace kassay
