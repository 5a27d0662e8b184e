// The cases that one candidate's mutants are tried on.
#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay {

// A mutant goes through them in this order.
enum class Series { suite, allclose, longer, none };

class CaseList {
 public:
  // `followed` is what the launcher's dry runs add to the suite.
  CaseList(const Candidate& candidate, std::uint64_t seed, const std::vector<CaseSpec>& followed);

  [[nodiscard]] std::size_t size(Series series) const;
  [[nodiscard]] std::optional<CaseSpec> spec(Series series, std::size_t number) const;

 private:
  const Candidate& candidate_;
  std::uint64_t seed_;
  std::vector<CaseSpec> suite_;  // the smallest first
  std::vector<CaseSpec> plain_;
};

}  // namespace kassay
