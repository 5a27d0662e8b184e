#include "tools/runner/mutant_sampling.hpp"

#include <fmt/format.h>

#include "compare/device/cuda_device.hpp"
#include "compare/mutants/mutant_run.hpp"
#include "compare/workers/unlaunched.hpp"
#include "compare/workers/worker_pool.hpp"
#include "fuzz/generate/suite.hpp"

namespace kassay {
namespace {

using nlohmann::json;

json launched_by_suite(const LoadedCandidate& loaded, std::uint64_t seed,
                       const Followed& followed) {
  std::vector<CaseSpec> specs = followed.specs;
  for (const DType dtype : loaded.candidate.dtypes)
    std::ranges::move(suite(loaded.candidate, dtype, seed), std::back_inserter(specs));
  std::set<std::string> kernels;
  for (const CaseSpec& spec : specs) {
    Launches launches = launches_of(loaded, spec);
    kernels.merge(launches.as_it_is);
    kernels.merge(launches.in_other_layout);
  }
  return kernels;
}

}  // namespace

MutantSample sample_mutants(const Session& session, const std::vector<Followed>& followed) {
  const std::vector<Candidate>& candidates = session.candidates;
  const WorkerOptions& options = session.workers;
  const std::uint64_t seed = session.plan.seed;
  const std::size_t size = session.plan.sample;
  const auto ask = [&](const char* doing, const auto& question) {
    std::vector<json> answers = ask_each(candidates, options, doing, question);
    if (options.interrupted()) answers.clear();
    for (std::size_t index = 0; index < answers.size(); ++index) {
      if (!answers[index].is_null()) continue;
      throw InputError(fmt::format("{} crashed or hung with no fault planted: see `kassay check`",
                                   candidates[index].name));
    }
    return answers;
  };
  std::vector<std::set<std::string>> kernels;
  for (const json& answer :
       ask("dry runs of the suite", [&](std::size_t index, WorkerContext& context) {
         return launched_by_suite(context.load(candidates[index]), seed, followed[index]);
       }))
    kernels.push_back(answer);
  const std::vector<Unlaunched> unlaunched = find_unlaunched(candidates, kernels, options);

  const auto draw = [&](std::size_t index, WorkerContext& context) {
    const LoadedCandidate loaded = context.load(candidates[index]);
    // A function loads each kernel when it first launches it.
    if (candidates[index].is_function()) launched_by_suite(loaded, seed, followed[index]);
    for (const auto& [kernel, instructions] : unlaunched[index].variants)
      kernels[index].insert(kernel);
    MutantSample own(seed, size);
    for (const std::string& kernel : kernels[index])
      own.offer(index, candidates[index], kernel, context.cuda().control()->mutations(kernel),
                session.plan.mutant_kinds);
    return own.packed();
  };
  MutantSample sample(seed, size);
  for (const json& answer : ask("listing mutants", draw)) sample.join(answer);
  return sample;
}

}  // namespace kassay
