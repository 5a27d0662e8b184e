#include "fuzz/lookahead.hpp"

#include <omp.h>

#include "fuzz/values.hpp"

namespace kassay {

void Lookahead::announce(const Candidate& candidate, const Recipe& recipe) {
  const auto prepare = [&candidate, recipe] {
    omp_set_num_threads(1);
    PreparedCase prepared{realise(recipe, candidate)};
    prepared.expectation.emplace(prepared.subject, candidate.precision(recipe));
    return prepared;
  };
  entries_.push_back({&candidate, recipe, std::async(std::launch::async, prepare)});
}

std::optional<PreparedCase> Lookahead::take(const Candidate& candidate, const Recipe& recipe) {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.candidate == &candidate && entry.recipe == recipe;
  });
  if (found == entries_.end()) return std::nullopt;
  std::future<PreparedCase> prepared = std::move(found->prepared);
  entries_.erase(entries_.begin(), std::next(found));
  return prepared.get();
}

}  // namespace kassay
