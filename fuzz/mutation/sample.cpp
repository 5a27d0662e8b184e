#include "fuzz/mutation/sample.hpp"

#include <fmt/format.h>

#include "compare/base/random.hpp"
#include "compare/device/cuda_device.hpp"
#include "fuzz/crew.hpp"
#include "fuzz/kernels.hpp"
#include "fuzz/mutation/contest.hpp"
#include "fuzz/suite.hpp"

namespace kassay {
namespace {

using nlohmann::json;
// Each mutant draws a lot, and the lowest win. So each candidate can be asked on its own.
using Lots = std::multimap<std::uint64_t, Mutant>;

void enter(Lots& lots, std::uint64_t lot, const Mutant& mutant, std::size_t size) {
  if (lots.size() == size && lot >= lots.rbegin()->first) return;
  lots.emplace(lot, mutant);
  if (lots.size() > size) lots.erase(std::prev(lots.end()));
}

json launched_by_suite(const Contender& contender, std::uint64_t seed) {
  std::set<std::string> kernels;
  for (const DType dtype : contender.candidate.dtypes) {
    for (const Recipe& recipe : suite(contender.candidate, dtype, seed)) {
      Launches launches = rehearse(contender, recipe);
      kernels.merge(launches.as_it_is);
      kernels.merge(launches.in_other_layout);
    }
  }
  return kernels;
}

}  // namespace

Sample sample_mutants(const std::vector<Candidate>& candidates, std::uint64_t seed,
                      std::size_t size, const CampaignOptions& options) {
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
  for (const json& answer : ask("rehearsing the suite", [&](std::size_t index, Rig& rig) {
         return launched_by_suite(rig.load(candidates[index]), seed);
       }))
    kernels.push_back(answer);
  const std::vector<Unlaunched> unlaunched = find_unlaunched(candidates, kernels, options);

  const auto draw = [&](std::size_t candidate, Rig& rig) -> json {
    rig.load(candidates[candidate]);
    for (const auto& [kernel, instructions] : unlaunched[candidate].variants)
      kernels[candidate].insert(kernel);
    Lots lots;
    std::size_t population = 0;
    for (const std::string& kernel : kernels[candidate]) {
      // A symbol has a hash of its file's path, and a readable name is the same in any build.
      const Random random = Random(seed)
                                .branch(candidates[candidate].contract->name)
                                .branch(candidates[candidate].name)
                                .branch(readable_name(kernel));
      const std::vector<emulator::Mutation> mutations = rig.cuda().control()->mutations(kernel);
      population += mutations.size();
      for (std::size_t index = 0; index < mutations.size(); ++index)
        enter(lots, random.branch(index).bits(), {candidate, kernel, index, mutations[index]},
              size);
    }
    return std::tie(population, lots);
  };
  Sample sample;
  Lots lots;
  for (const json& answer : ask("listing mutants", draw)) {
    sample.population += answer.at(0).get<Size>();
    for (const json& entry : answer.at(1)) enter(lots, entry.at(0), entry.at(1), size);
  }
  for (const auto& [lot, mutant] : lots) sample.mutants.push_back(mutant);
  std::ranges::sort(sample.mutants, {}, [](const Mutant& mutant) {
    return std::tie(mutant.candidate, mutant.kernel, mutant.index);
  });
  return sample;
}

void to_json(json& json, const Mutant& mutant) {
  const auto& [kind, instruction, change, source] = mutant.mutation;
  json = std::tie(mutant.candidate, mutant.kernel, mutant.index, kind, instruction, change, source);
}

void from_json(const json& json, Mutant& mutant) {
  mutant = {json.at(0), json.at(1), json.at(2), {json.at(3), json.at(4), json.at(5), json.at(6)}};
}

}  // namespace kassay
