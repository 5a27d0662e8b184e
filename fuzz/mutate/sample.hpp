// A random sample of mutants, in which each is as likely as any other.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>

#include "compare/candidate/candidate.hpp"
#include "compare/mutants/mutant.hpp"

namespace kassay {

// Each mutant gets a random key, and the lowest keys win. So the samples of several candidates can
// be drawn apart and then joined.
class MutantSample {
 public:
  MutantSample(std::uint64_t seed, std::size_t size) : seed_(seed), size_(size) {}

  // Those of `kinds`, or all if that is empty.
  void offer(std::size_t index, const Candidate& candidate, const std::string& kernel,
             const std::vector<emulator::Mutation>& mutations,
             const std::vector<std::string>& kinds);
  // As it is sent from a worker.
  [[nodiscard]] nlohmann::json packed() const;
  void join(const nlohmann::json& packed);

  [[nodiscard]] Size population() const { return population_; }
  // By candidate, and within it by kernel.
  [[nodiscard]] std::vector<Mutant> mutants() const;

 private:
  void enter(std::uint64_t key, const Mutant& mutant);

  std::uint64_t seed_;
  std::size_t size_;
  Size population_ = 0;
  std::multimap<std::uint64_t, Mutant> lowest_;
};

}  // namespace kassay
