#include "fuzz/crew.hpp"

#include <fmt/format.h>
#include <omp.h>

#include "compare/case/case_file.hpp"
#include "compare/checks/judge.hpp"
#include "fuzz/values.hpp"

namespace kassay {

using nlohmann::json;

Crew::Crew(const std::vector<Candidate>& candidates, const CampaignOptions& options)
    : candidates_(candidates),
      threads_(options.threads),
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
    // Below this, waking the threads costs more than they save.
    constexpr Size kLeastSharedWork = 6000;
    const Recipe recipe = request.at("recipe");
    omp_set_num_threads(recipe.work() >= kLeastSharedWork ? threads_ : 1);
    const Case subject = request.contains("values")
                             ? decode_case(request.at("values").get<std::string>())
                             : case_of(recipe, request.at("file").get<std::string>(), candidate);
    try {
      const bool is_saved = !request.at("file").get<std::string>().empty();
      Verdict verdict = judge(contender, subject, is_saved ? Rigour::full : Rigour::in_turns);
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
  if (about.values) message["values"] = encode_case(*about.values);
  return {std::move(message), [then](const json& answer) { then(answer.get<Verdict>()); },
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
