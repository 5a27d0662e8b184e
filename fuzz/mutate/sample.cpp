#include "fuzz/mutate/sample.hpp"

#include <nlohmann/json.hpp>

#include "compare/workers/unlaunched.hpp"
#include "contracts/types/random.hpp"

namespace kassay {

void MutantSample::enter(std::uint64_t key, const Mutant& mutant) {
  if (lowest_.size() == size_ && key >= lowest_.rbegin()->first) return;
  lowest_.emplace(key, mutant);
  if (lowest_.size() > size_) lowest_.erase(std::prev(lowest_.end()));
}

void MutantSample::offer(std::size_t index, const Candidate& candidate, const std::string& kernel,
                         const std::vector<emulator::Mutation>& mutations,
                         const std::vector<std::string>& kinds) {
  // A symbol has a hash of its file's path, and a readable name is the same in any build.
  const Random random = Random(seed_)
                            .branch(candidate.contract->name)
                            .branch(candidate.name)
                            .branch(readable_name(kernel));
  for (std::size_t place = 0; place < mutations.size(); ++place) {
    if (!kinds.empty() && !contains(kinds, mutations[place].kind)) continue;
    ++population_;
    enter(random.branch(place).bits(), {index, kernel, place, mutations[place]});
  }
}

nlohmann::json MutantSample::packed() const {
  nlohmann::json entries = nlohmann::json::array();
  for (const auto& [key, mutant] : lowest_) {
    const auto& [kind, instruction, change, source] = mutant.mutation;
    entries.push_back(std::tie(key, mutant.candidate, mutant.kernel, mutant.index, kind,
                               instruction, change, source));
  }
  return std::tie(population_, entries);
}

void MutantSample::join(const nlohmann::json& packed) {
  population_ += packed.at(0).get<Size>();
  for (const nlohmann::json& one : packed.at(1))
    enter(one.at(0),
          {one.at(1), one.at(2), one.at(3), {one.at(4), one.at(5), one.at(6), one.at(7)}});
}

std::vector<Mutant> MutantSample::mutants() const {
  std::vector<Mutant> all;
  all.reserve(lowest_.size());
  for (const auto& [key, mutant] : lowest_) all.push_back(mutant);
  std::ranges::sort(all, {}, [](const Mutant& mutant) {
    return std::tie(mutant.candidate, mutant.kernel, mutant.index);
  });
  return all;
}

}  // namespace kassay
