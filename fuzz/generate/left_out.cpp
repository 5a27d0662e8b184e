#include "fuzz/generate/left_out.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>

#include "fuzz/generate/compact_suite.hpp"
#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/named_cases.hpp"

namespace kassay {
namespace {

// Whether the candidate would take the case if there were no limit, and none of `specs` is as long
// in the sizes that it names.
bool is_left_out(Candidate candidate, const std::vector<CaseSpec>& specs,
                 CaseConstraints constraints, Size limit) {
  // To learn whether a user's reference takes such sizes, it would have to run.
  Contract unasked = *candidate.contract;
  unasked.defined_at = nullptr;
  candidate.contract = &unasked;
  constraints.most_forced_work = std::numeric_limits<Size>::max();
  const std::optional<CaseSpec> wanted =
      draw_spec(candidate, specs.front().dtype, constraints, Random(0));
  if (!wanted || wanted->work() <= limit) return false;
  return std::ranges::none_of(specs, [&](const CaseSpec& spec) {
    return std::ranges::all_of(constraints.sizes, [&](const auto& named) {
      return spec.integer(named.first) >= std::min(named.second, wanted->integer(named.first));
    });
  });
}

CompactWishes wishes_of(const Candidate& candidate, DType dtype, std::uint64_t seed) {
  if (candidate.has_costly_cases()) return wishes_of_compact_suite(candidate, dtype, seed);
  // Three tiles of a sequence, and one past a grid's limit.
  constexpr Size kLongSequence = 384;
  constexpr Size kLongAxis = 65537;
  ByName<Size> sizes;
  for (const Dimension& dimension : candidate.contract->dimensions) {
    if (candidate.fixed.contains(dimension.name) || dimension.only) continue;
    sizes[dimension.name] = dimension.at_least(
        dimension.costly ? kLongSequence : dimension.tried_up_to.value_or(kLongAxis));
  }
  return {sizes};
}

}  // namespace

std::vector<std::string> left_out_for_size(const Candidate& candidate,
                                           const std::vector<CaseSpec>& specs, std::uint64_t seed) {
  std::vector<std::string> lines;
  if (specs.empty() || !candidate.is_bound()) return lines;
  const Contract& contract = *candidate.contract;
  std::vector<std::string> short_ones;
  const CompactWishes wishes = wishes_of(candidate, specs.front().dtype, seed);
  for (const auto& [name, wanted] : wishes.longest) {
    if (find_named(contract.dimensions, name)->outer ||
        !is_left_out(candidate, specs, {.sizes = {{name, wanted}}}, kMostForcedWork))
      continue;
    Size longest = 0;
    for (const CaseSpec& spec : specs) longest = std::max(longest, spec.integer(name));
    short_ones.push_back(fmt::format("{} up to {} (not {})", name, longest, wanted));
  }
  if (!short_ones.empty())
    lines.push_back(fmt::format("the limit on a case's size left room only for {}",
                                fmt::join(short_ones, ", ")));
  std::vector<std::string> unmet;
  for (const ByName<Size>& sizes : wishes.unmet) {
    if (!is_left_out(candidate, specs, {.sizes = sizes}, 0)) continue;
    std::vector<std::string> words;
    for (const auto& [name, size] : sizes) words.push_back(fmt::format("{}={}", name, size));
    unmet.push_back(fmt::to_string(fmt::join(words, " ")));
  }
  if (!unmet.empty())
    lines.push_back(fmt::format("the limit on a case's size left no room for {}",
                                fmt::join(unmet, ", or for ")));
  const Size limit = candidate.has_costly_cases() ? kMostCompactWork : kMostRequiredWork;
  const auto count = std::ranges::count_if(contract.required_cases, [&](const std::string& words) {
    return is_left_out(candidate, specs, required_case(contract, words), limit);
  });
  if (count > 0) {
    lines.push_back(fmt::format(
        "{} of the op's longest cases did not run, since they pass the limit on a case's size",
        count));
  }
  return lines;
}

std::string sizes_of_least(const std::vector<CaseSpec>& specs) {
  const CaseSpec& least = *std::ranges::min_element(specs, {}, &CaseSpec::work);
  std::vector<std::string> words;
  words.reserve(least.contract->dimensions.size());
  for (const Dimension& dimension : least.contract->dimensions)
    words.push_back(fmt::format("{}={}", dimension.name, least.integer(dimension.name)));
  return fmt::to_string(fmt::join(words, " "));
}

std::string paths_left_out(const std::vector<CaseSpec>& specs) {
  return fmt::format(
      "{} of the launcher's choices of kernels did not run, since only cases past the limit take "
      "them; add such as --workload '{}'",
      specs.size(), sizes_of_least(specs));
}

}  // namespace kassay
