// The suite of a candidate whose cases are costly: a Triton function compiles for each new shape,
// type, layout and configuration. So its cases change one thing at a time from one ragged shape.
#pragma once

#include <vector>

#include "compare/candidate/candidate.hpp"

namespace kassay {

// Only a few of its cases are larger.
inline constexpr Size kMostCompactWork = 400'000;

// A case's seed, modulo this, counts the turns that autotuning configurations take. With the next
// bit set, those go first whose block leaves half of one over at the case's sizes.
inline constexpr std::uint64_t kTurns = 64;

// An op and its backward get the same shapes and turns, and so share what is compiled.
std::vector<CaseSpec> compact_suite(const Candidate& candidate, DType dtype, std::uint64_t seed);

// A few plain cases, ragged and in whole tiles, on which to find out what a function takes.
std::vector<CaseSpec> survey_cases(const Candidate& candidate, DType dtype);

// What the suite would do if no case were too large.
struct CompactWishes {
  ByName<Size> longest;             // the size to which it would take each dimension
  std::vector<ByName<Size>> unmet;  // the sizes that matter, of each large case that it lacks
};

CompactWishes wishes_of_compact_suite(const Candidate& candidate, DType dtype, std::uint64_t seed);

}  // namespace kassay
