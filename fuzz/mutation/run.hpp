// `kassay mutate`: plants faults in candidates' PTX, and sees which of them the suite catches.
#pragma once

#include "compare/report/mutation.hpp"
#include "fuzz/options.hpp"

namespace kassay {

struct MutationPlan {
  std::uint64_t seed = 0;  // of the sample and of the cases
  std::size_t sample = 0;
  bool longer = false;  // those not caught then get ten times as many random cases
};

// Only on the emulator.
MutationReport run_mutation(const std::vector<Candidate>& candidates, const MutationPlan& plan,
                            const CampaignOptions& options);

}  // namespace kassay
