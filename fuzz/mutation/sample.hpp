// Draws mutants from the kernels of candidates.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "fuzz/options.hpp"

namespace kassay {

struct Mutant {
  std::size_t candidate = 0;
  std::string kernel;     // its name in the PTX
  std::size_t index = 0;  // among the kernel's mutations
  emulator::Mutation mutation;
};

struct Sample {
  Size population = 0;
  std::vector<Mutant> mutants;  // by candidate, and within it by kernel
};

// Every mutation of every kernel that counts as a candidate's is as likely as any other, reached
// or not. Throws an InputError for a candidate whose launcher does not get through the suite.
Sample sample_mutants(const std::vector<Candidate>& candidates, std::uint64_t seed,
                      std::size_t size, const CampaignOptions& options);

void to_json(nlohmann::json& json, const Mutant& mutant);
void from_json(const nlohmann::json& json, Mutant& mutant);

}  // namespace kassay
