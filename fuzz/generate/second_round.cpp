#include "fuzz/generate/second_round.hpp"

#include "fuzz/generate/draw.hpp"

namespace kassay {
namespace {

// A smaller grid that never changes is a few blocks for a few things, and not one that fills a GPU.
constexpr std::uint64_t kLeastFixedGrid = 64;

// A step that keeps the remainders which choose a path.
Size in_periods(Size step) { return (step + kPeriod - 1) / kPeriod * kPeriod; }

// How one launch's grid answers to one dimension.
struct Growth {
  bool changes = false;
  std::optional<Size> full_from;  // the least size at which it has stopped growing
};

Growth growth_of(const Path& path, Line& line, Size size, std::size_t launch) {
  const auto grid_at = [&](Size at) -> std::uint64_t {
    if (!line.takes(path.name, at) || launch >= line.visit(at)->grids.size()) return 0;
    return line.visit(at)->grids[launch];
  };
  Growth growth;
  for (Size before = size;; before = std::exchange(size, size + in_periods(size))) {
    const std::uint64_t grid = grid_at(size);
    const std::uint64_t next = grid_at(size + in_periods(size));
    if (next == 0) return growth;
    growth.changes = growth.changes || next != grid;
    if (next > grid || grid <= grid_at(before)) continue;
    while (size - before > kPeriod) {
      const Size middle = before + in_periods((size - before) / 2);
      (grid_at(middle) >= grid ? size : before) = middle;
    }
    growth.full_from = size;
    return growth;
  }
}

std::optional<CaseSpec> second_round_of(const Path& path, std::size_t launch, std::uint64_t grid) {
  const Contract& contract = *path.plural.contract;
  std::vector<CaseSpec> overfilling;
  bool is_known = false;
  bool changes = false;
  const auto offer = [&](const Dimension& dimension, Line& line, Size size) {
    is_known = is_known || std::ranges::any_of(path.cases, [&](const CaseSpec& spec) {
                 return spec.integer(dimension.name) >= size;
               });
    if (line.takes(path.name, size)) overfilling.push_back(*line.spec_at(size));
  };
  for (const Dimension& dimension : contract.dimensions) {
    Line line(path.candidate, path.plural, dimension, path.dry_run, kMostWorkOfAny);
    const Growth growth = growth_of(path, line, path.plural.integer(dimension.name), launch);
    changes = changes || growth.changes;
    if (const std::optional<Size> full = growth.full_from)
      offer(dimension, line, *full + in_periods(*full / 8 + 1));
  }
  if (!changes && grid >= kLeastFixedGrid && !contract.independent.empty()) {
    const Dimension& batch =
        *find_named(contract.dimensions, contract.independent.front().dimension);
    Line line(path.candidate, path.plural, batch, path.dry_run, kMostWorkOfAny);
    const Size size = path.plural.integer(batch.name);
    const Size more = std::max<Size>(static_cast<Size>(grid) * 9 / 8 - size, 0);
    offer(batch, line, size + in_periods(more));
  }
  std::erase_if(overfilling, [](const CaseSpec& spec) {
    return largest_operand(spec) > kMostForcedWork || spec.work() > kMostRequiredWork;
  });
  if (is_known || overfilling.empty()) return std::nullopt;
  return std::ranges::min(overfilling, {}, &CaseSpec::work);
}

}  // namespace

std::vector<CaseSpec> SecondRounds::of(const Path& path) {
  // A launcher that loops makes thousands.
  constexpr std::size_t kMostLaunches = 8;
  const Dispatch dispatch = path.dry_run(path.plural);
  std::vector<CaseSpec> specs;
  for (std::size_t launch = 0; launch < std::min(dispatch.launches.size(), kMostLaunches);
       ++launch) {
    const emulator::ListedLaunch& own = dispatch.launches[launch];
    const auto spec = second_round_of(path, launch, own.blocks);
    if (!spec || contains(specs, *spec)) continue;
    if (spec->work() <= kLargeWork) {
      specs.push_back(*spec);
      continue;
    }
    CaseSpec& least =
        large_.try_emplace({own.kernel, own.block_threads, own.dynamic_shared_bytes}, *spec)
            .first->second;
    if (spec->work() < least.work()) least = *spec;
  }
  return specs;
}

std::vector<CaseSpec> SecondRounds::held_back() const {
  std::vector<CaseSpec> specs;
  for (const auto& [kernel, spec] : large_) {
    if (!contains(specs, spec)) specs.push_back(spec);
  }
  return specs;
}

}  // namespace kassay
