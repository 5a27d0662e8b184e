// Greedy search for a smaller, plainer recipe on which a check still fails.
#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay {

class Shrinker {
 public:
  Shrinker(const Candidate& candidate, Check check, const Recipe& failing);

  // The next recipe to try, or none when the search is over.
  std::optional<Recipe> propose();
  // Says that the last proposal failed the check too.
  void accept(const Recipe& failing);

 private:
  const Candidate& candidate_;
  Check check_;
  std::vector<Recipe> proposals_;  // the boldest last
  int tries_left_ = 80;
};

}  // namespace kassay
