#include "fuzz/crew.hpp"

#include <fmt/format.h>

#include "compare/case/case_file.hpp"
#include "compare/checks/judge.hpp"
#include "fuzz/values.hpp"

namespace kassay {

using nlohmann::json;

Crew::Crew(const std::vector<Candidate>& candidates, const CampaignOptions& options)
    : candidates_(candidates),
      rig_(options.platform),
      workers_(options.jobs, options.timeout,
               [this](const json& request, bool& retire) { return serve(request, retire); }),
      timeouts_(candidates.size()) {
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    workers_.ask({{"candidate", index}},
                 fmt::format("while it was being loaded, {}", candidates[index].name));
  }
}

// In a worker. A request without a recipe only loads the candidate.
json Crew::serve(const json& request, bool& retire) {
  const Candidate& candidate = candidates_.at(request.at("candidate"));
  return on_behalf_of(candidate, [&]() -> json {
    Probe probe;
    Contender contender = rig_.load(candidate);
    contender.probe = &probe;
    if (!request.contains("recipe")) return {};
    for (const json& coming : request.value("coming", json::array()))
      lookahead_.announce(candidates_.at(coming.at(0)), coming.at(1));
    const Recipe recipe = request.at("recipe");
    const std::string file = request.at("file");
    std::optional<PreparedCase> prepared;
    if (request.contains("values")) {
      prepared = {decode_case(request.at("values").get<std::string>())};
    } else if (file.empty()) {
      prepared = lookahead_.take(candidate, recipe);
    }
    if (!prepared) prepared = {case_of(recipe, file, candidate)};
    try {
      Verdict verdict =
          judge(contender, prepared->subject, file.empty() ? Rigour::in_turns : Rigour::full,
                std::move(prepared->expectation));
      verdict.coverage = std::move(probe.coverage);
      retire = !rig_.usable();
      return verdict;
    } catch (const DeviceError& error) {
      retire = true;
      return verdict_without_run(candidate, {Outcome::Kind::unsupported, error.what()});
    }
  });
}

Workers::Request Crew::request(std::size_t candidate, const Witness& about,
                               const std::function<void(const Verdict&)>& then) {
  json message{{"candidate", candidate}, {"recipe", about.recipe}, {"file", about.file.string()}};
  if (!coming_.empty()) message["coming"] = std::exchange(coming_, {});
  if (about.values) message["values"] = encode_case(*about.values);
  return {std::move(message), [then](const json& answer) { then(answer.get<Verdict>()); },
          [this, then, candidate](const Loss& loss) {
            if (loss.timed_out) ++timeouts_[candidate];
            then(verdict_on(loss, candidates_[candidate]));
          }};
}

void Crew::announce(const Job& job) {
  // Below this, starting a thread costs more than it saves.
  constexpr Size kLeastWork = 400;
  if (job.about.file.empty() && job.about.recipe.work() >= kLeastWork)
    coming_.push_back(json::array({job.candidate, job.about.recipe}));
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
