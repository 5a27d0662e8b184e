#include "fuzz/generate/left_out.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>

#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/named_cases.hpp"

namespace kassay {
namespace {

// Of the case that the candidate would get if there were no limit; 0 if it would get none.
Size unlimited_work(Candidate candidate, DType dtype, CaseConstraints constraints) {
  // To learn whether a user's reference takes such sizes, it would have to run.
  Contract unasked = *candidate.contract;
  unasked.defined_at = nullptr;
  candidate.contract = &unasked;
  constraints.most_forced_work = std::numeric_limits<Size>::max();
  const std::optional<CaseSpec> spec = draw_spec(candidate, dtype, constraints, Random(0));
  return spec ? spec->work() : 0;
}

}  // namespace

std::vector<std::string> left_out_for_size(const Candidate& candidate,
                                           const std::vector<CaseSpec>& specs) {
  // Three tiles of a sequence, and a hidden size.
  constexpr Size kLongSequence = 384;
  constexpr Size kLongAxis = 8192;
  std::vector<std::string> lines;
  if (specs.empty() || candidate.fixed.empty()) return lines;
  const Contract& contract = *candidate.contract;
  const DType dtype = specs.front().dtype;
  std::vector<std::string> short_ones;
  for (const Dimension& dimension : contract.dimensions) {
    if (candidate.fixed.contains(dimension.name) || dimension.outer || dimension.only) continue;
    const Size wanted = dimension.costly
                            ? kLongSequence
                            : std::min(kLongAxis, dimension.tried_up_to.value_or(kLongAxis));
    Size longest = 0;
    for (const CaseSpec& spec : specs) longest = std::max(longest, spec.integer(dimension.name));
    const CaseConstraints constraints{.sizes = {{dimension.name, dimension.at_least(wanted)}}};
    if (longest < wanted && unlimited_work(candidate, dtype, constraints) > kMostForcedWork)
      short_ones.push_back(fmt::format("{} up to {}", dimension.name, longest));
  }
  if (!short_ones.empty())
    lines.push_back(
        fmt::format("the fixed sizes left room only for {}", fmt::join(short_ones, ", ")));
  const auto count = std::ranges::count_if(contract.required_cases, [&](const std::string& words) {
    return unlimited_work(candidate, dtype, required_case(contract, words)) > kMostRequiredWork;
  });
  if (count > 0) {
    lines.push_back(
        fmt::format("{} of the op's longest cases did not run, since the fixed sizes take them "
                    "past 2^24 elements",
                    count));
  }
  return lines;
}

}  // namespace kassay
