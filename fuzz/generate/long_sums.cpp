#include "fuzz/generate/long_sums.hpp"

#include "compare/checks/judge.hpp"
#include "fuzz/generate/draw.hpp"

namespace kassay {
namespace {

// A kernel must ask for more than this, and the suite's own sums fill less.
constexpr std::uint64_t kPlainSharedBytes = 48U << 10U;
constexpr Size kMostOperand = Size{1} << 25U;

// Along a row of the first operand. Small tiles have the longest pipelines, and the cheapest cases;
// Hopper's shared memory holds under 600 bytes of each row of a tile of 128 by 256. Each pair is
// whole vectors, and then whole stages.
struct Length {
  std::array<Size, 2> bytes;
  Size most_work;
};
constexpr std::array<Length, 5> kLengths{{{{4640, 4608}, Size{1} << 22U},
                                          {{2336, 2304}, Size{1} << 24U},
                                          {{1440, 1536}, kMostWorkOfAny},
                                          {{928, 1024}, kMostFollowedWork},
                                          {{672, 768}, kMostFollowedWork}}};

bool is_summed_away(const Contract& contract, const Dimension& dimension) {
  const auto lacks_it = [&](const Operand& operand) {
    return operand.is_output() &&
           std::ranges::none_of(operand.shapes.front(), [&](const Expression& axis) {
             return contains(axis.names(), dimension.name);
           });
  };
  return !dimension.outer && std::ranges::any_of(contract.operands, lacks_it);
}

// With a short sum, the least case need not have the fewest results.
std::vector<CaseSpec> starts_of(const Path& path) {
  constexpr std::size_t kMostStarts = 32;
  std::vector<CaseSpec> starts{path.plural};
  for (const CaseSpec& spec : path.cases) {
    if (!is_thorough(path.plural) && starts.size() < kMostStarts)
      starts.emplace_back(spec).data = Data::normal;
  }
  return starts;
}

std::optional<CaseSpec> longest_along(const Path& path, const Dimension& dimension,
                                      const std::vector<CaseSpec>& starts) {
  const auto element_bytes =
      static_cast<Size>(info(path.plural.slots.at(path.plural.present().front()->name).type).bytes);
  for (const Length& length : kLengths) {
    const auto is_as_long = [&](const CaseSpec& spec) {
      return spec.integer(dimension.name) * element_bytes >= std::ranges::min(length.bytes);
    };
    if (std::ranges::any_of(path.cases, is_as_long)) break;
    for (const Size bytes : length.bytes) {
      const Size size = bytes / element_bytes;
      std::optional<CaseSpec> least;
      for (const CaseSpec& start : starts) {
        Line line(path.candidate, start, dimension, path.dry_run, length.most_work);
        if (!line.takes(path.name, size)) continue;
        const CaseSpec& spec = *line.spec_at(size);
        if (largest_operand(spec) <= kMostOperand && (!least || spec.work() < least->work()))
          least = spec;
      }
      if (least) return least;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<CaseSpec> LongSums::of(const Path& path, const CaseSpec* unmasked) {
  const Contract& contract = *path.plural.contract;
  std::vector<CaseSpec> specs;
  std::vector<std::uint64_t> blocks;
  for (const emulator::ListedLaunch& launch : path.dry_run(path.plural).launches) {
    if (launch.dynamic_shared_bytes > kPlainSharedBytes)
      blocks.insert(blocks.end(), {launch.block_threads, launch.dynamic_shared_bytes,
                                   launch.is_in_clusters ? 1U : 0U});
  }
  if (blocks.empty()) return specs;
  const std::vector<CaseSpec> starts =
      unmasked != nullptr ? std::vector{*unmasked} : starts_of(path);
  for (const Dimension& dimension : contract.dimensions) {
    if (!is_summed_away(contract, dimension) || path.candidate.fixed.contains(dimension.name) ||
        served_.contains({dimension.name, blocks}))
      continue;
    if (const std::optional<CaseSpec> spec = longest_along(path, dimension, starts)) {
      specs.push_back(*spec);
      served_.emplace(dimension.name, blocks);
    }
  }
  return specs;
}

}  // namespace kassay
