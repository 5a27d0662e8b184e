#include "fuzz/generate/dispatch_sweep.hpp"

#include "compare/checks/judge.hpp"
#include "fuzz/generate/displacements.hpp"
#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/full_tiles.hpp"
#include "fuzz/generate/long_sums.hpp"
#include "fuzz/generate/model_shapes.hpp"
#include "fuzz/generate/named_cases.hpp"
#include "fuzz/generate/second_round.hpp"
#include "fuzz/generate/suite.hpp"
#include "fuzz/generate/variations.hpp"

namespace kassay {
namespace {

// Of the sizes of block that one path takes along one dimension.
constexpr std::size_t kMostBlockSizes = 6;

class Sweep {
 public:
  Sweep(const Candidate& candidate, const DryRun& dry_run,
        const std::function<void(const CaseSpec&)>& found)
      : candidate_(candidate), dry_run_(dry_run), found_(found), displacements_(candidate) {}

  void know(const CaseSpec& spec, const std::string& path) {
    paths_.insert(path);
    if (spec.work() <= kLargeWork) displacements_.know(spec, path);
    const auto is_empty = [&](const Dimension& one) { return spec.integer(one.name) == 0; };
    if (!path.empty() && !path.starts_with(kFails) &&
        std::ranges::none_of(spec.contract->dimensions, is_empty))
      cases_[path].push_back(spec);
    for (const Dimension& dimension : spec.contract->dimensions)
      known_.emplace(dimension.name, spec.integer(dimension.name), path);
  }

  // With `only_new_paths`, a path that has any case gets no more, since these are large.
  void follow(const CaseSpec& base, const Dimension& dimension, bool every_width,
              bool only_new_paths, Random random) {
    Line line(candidate_, base, dimension, dry_run_,
              only_new_paths ? kMostWorkOfAny : kMostForcedWork);
    line.sweep();
    if (every_width) line.visit_every_width();
    if (line.points().empty()) return;
    std::map<std::string, std::vector<Size>> by_path;
    for (const auto& [size, point] : line.points()) by_path[point.path].push_back(size);
    for (const auto& [path, sizes] : by_path) {
      if (only_new_paths && paths_.contains(path)) continue;
      for (const Size size : only_new_paths ? std::set{sizes.front()}
                                            : telling_sizes(line, sizes, dimension, random)) {
        if (!only_new_paths && known_.contains({dimension.name, size, path})) continue;
        CaseSpec spec = *line.spec_at(size);
        spec = only_new_paths ? roughened_within(path, halved_within(path, spec))
                              : lightened(line.points().at(size), spec, dimension);
        spec.seed = random.bits() >> 32U;
        know(spec, path);
        found_(spec);
      }
    }
  }

  // The largest cost too much to be varied.
  void follow_workloads(DType dtype, Random random) {
    const auto is_known = [&](const std::string& path) { return paths_.contains(path); };
    for (auto [path, spec] : paths_near_workloads(candidate_, dtype, dry_run_, is_known)) {
      spec = roughened_within(path, spec);
      spec.seed = random.bits() >> 32U;
      if (spec.work() <= kMostRequiredWork) know(spec, path);
      found_(spec);
    }
  }

  // A move that the launcher answers with another known path needs no case.
  void displace_operands() {
    for (const auto& [before, spec] : displacements_.missing()) {
      const std::string path = path_of(candidate_, spec, dry_run_(spec));
      if (path == before || paths_.insert(path).second) found_(spec);
    }
  }

  void vary_paths(Random random) const {
    const auto add = [&](std::vector<CaseSpec> specs) {
      for (CaseSpec& spec : specs) {
        spec.seed = random.bits() >> 32U;
        found_(spec);
      }
    };
    LongSums long_sums;
    SecondRounds second_rounds;
    for (const auto& [name, cases] : cases_) {
      const Path path(candidate_, dry_run_, name, cases);
      add(variations_of(path, std::ssize(cases_)));
      add(second_rounds.of(path));
      const std::vector<CaseSpec> full = full_tiles_of(path);
      add(full);
      add(long_sums.of(path, full.empty() ? nullptr : &full.front()));
    }
    add(second_rounds.held_back());
  }

 private:
  CaseSpec halved_within(const std::string& path, CaseSpec spec) const {
    for (const Dimension& dimension : spec.contract->dimensions) {
      if (candidate_.fixed.contains(dimension.name)) continue;
      Line line(candidate_, spec, dimension, dry_run_, kMostWorkOfAny);
      for (Size size = spec.integer(dimension.name) / 2; size > 0 && spec.work() > kEveryCheckWork;
           size /= 2) {
        if (!line.takes(path, size)) break;
        spec = *line.spec_at(size);
      }
    }
    return spec;
  }

  // The least case of a path is mostly whole tiles, and one step of any sum. So each size grows to
  // one that no tile divides, and by several tiles where that takes little more memory.
  CaseSpec roughened_within(const std::string& path, CaseSpec spec) const {
    const Size most_elements = std::max(largest_operand(spec) * 5 / 4, kEveryCheckWork);
    const Size most_work =
        is_thorough(spec) ? kThoroughWork
                          : std::clamp(spec.work() * 5 / 4, 2 * kMostForcedWork, kMostWorkOfAny);
    for (const Dimension& dimension : spec.contract->dimensions) {
      if (candidate_.fixed.contains(dimension.name)) continue;
      Line line(candidate_, spec, dimension, dry_run_, most_work);
      const Size least = spec.integer(dimension.name);
      const auto fits = [&](Size size) {
        return line.takes(path, size) && largest_operand(*line.spec_at(size)) <= most_elements;
      };
      std::vector<Size> sizes;
      for (const Size tiles : {128, 64, 32, 8, 0}) {
        for (const Size rest : {3, 8, 32}) sizes.push_back(std::max(least, tiles) + rest);
      }
      if (const auto size = std::ranges::find_if(sizes, fits); size != sizes.end())
        spec = *line.spec_at(*size);
    }
    return spec;
  }

  // A long case needs only a few rows, as long as it launches the same.
  CaseSpec lightened(const Point& launched, CaseSpec spec, const Dimension& kept) const {
    constexpr Size kFew = 3;
    for (const Dimension& dimension : spec.contract->dimensions) {
      if (&dimension == &kept || candidate_.fixed.contains(dimension.name) ||
          spec.work() <= kLargeWork || spec.integer(dimension.name) <= kFew ||
          is_a_width(*spec.contract, dimension))
        continue;
      Line line(candidate_, spec, dimension, dry_run_, kMostWorkOfAny);
      if (const Point* const point = line.visit(kFew);
          point != nullptr && point->has_blocks_like(launched))
        spec = *line.spec_at(kFew);
    }
    return spec;
  }

  // Of one path: where it begins and ends, where it takes most shared memory, and other blocks.
  std::set<Size> telling_sizes(const Line& line, const std::vector<Size>& sizes,
                               const Dimension& dimension, Random& random) {
    const std::map<Size, Point>& points = line.points();
    const Point& first = points.at(sizes.front());
    std::set<Size> chosen;
    // The suite begins each dimension itself, and the sweep's own end is no change.
    if (sizes.front() > kPeriod || !paths_.contains(first.path)) chosen.insert(sizes.front());
    if (first.path.starts_with(kFails)) return {sizes.front()};
    if (sizes.back() < points.rbegin()->first * 3 / 4) chosen.insert(sizes.back());
    const Size fullest = *std::ranges::max_element(
        sizes, {}, [&](Size size) { return points.at(size).shared_bytes; });
    if (fullest != sizes.front()) chosen.insert(fullest);

    std::map<std::uint64_t, Size> by_block;
    for (const Size size : sizes) by_block.emplace(points.at(size).block_threads, size);
    by_block.erase(first.block_threads);
    std::vector<Size> others;
    for (const auto& [threads, size] : by_block) {
      if (blocks_.emplace(dimension.name, first.path, threads).second) others.push_back(size);
    }
    for (std::size_t count = 0; count < std::min(kMostBlockSizes, others.size()); ++count) {
      std::swap(others[count],
                others[random.between(static_cast<Size>(count), std::ssize(others) - 1)]);
      chosen.insert(others[count]);
    }
    return chosen;
  }

  const Candidate& candidate_;
  const DryRun& dry_run_;
  const std::function<void(const CaseSpec&)>& found_;
  Displacements displacements_;
  std::map<std::string, std::vector<CaseSpec>> cases_;  // that launch and are not empty, by path
  std::set<std::string> paths_;                         // that have a case
  std::set<std::tuple<std::string, Size, std::string>> known_;  // dimension, size and path
  std::set<std::tuple<std::string, std::string, std::uint64_t>>
      blocks_;  // dimension, path and threads
};

// Every option on, then every option off, then as chance has them.
std::vector<CaseConstraints> option_sets(const Contract& contract) {
  const CaseConstraints plain{
      .most_work = 32, .least_size = 3, .data = Data::normal, .aligned = true};
  std::vector<CaseConstraints> sets{with_every_option(contract, plain, true),
                                    with_every_option(contract, plain, false), plain, plain};
  sets.back().aligned = false;
  return sets;
}

// A launcher may choose by several sizes at once. So a dimension is also swept beside a long one,
// beside the head sizes or windows of each workload, and alone, as in decoding. The rest are least.
std::vector<ByName<Size>> companions_of(const Candidate& candidate, const Dimension& swept) {
  constexpr Size kLong = 1024;
  const Contract& contract = *candidate.contract;
  std::vector<ByName<Size>> all;
  const auto add = [&](ByName<Size> sizes) {
    sizes[swept.name] = 1;
    if (!contains(all, sizes)) all.push_back(std::move(sizes));
  };
  for (const Dimension& other : contract.dimensions) {
    if (&other == &swept || other.tried_up_to || (other.costly && other.outer) ||
        candidate.fixed.contains(other.name))
      continue;
    add({{other.name, kLong}});
    if (!other.costly) add({{other.name, 8 * kLong}});
  }
  add({});
  for (const std::string& workload : contract.workloads) add(small_sizes_of(contract, workload));
  return all;
}

// The two half types nearly always share their source, so only one has its paths varied.
bool stands_for_its_size(const Candidate& candidate, DType dtype) {
  return dtype != DType::f16 || !contains(candidate.dtypes, DType::bf16);
}

}  // namespace

void sweep_dispatch(const Candidate& candidate, const std::vector<CaseSpec>& known,
                    std::uint64_t seed, const DryRun& dry_run,
                    const std::function<void(const CaseSpec&)>& found) {
  if (known.empty()) return;
  const Contract& contract = *candidate.contract;
  const DType dtype = known.front().dtype;
  Sweep sweep(candidate, dry_run, found);
  for (const CaseSpec& spec : known) sweep.know(spec, path_of(candidate, spec, dry_run(spec)));

  for (const Dimension& dimension : contract.dimensions) {
    if (candidate.fixed.contains(dimension.name)) continue;
    const Random random =
        Random(seed).branch(contract.name).branch(name_of(dtype)).branch(dimension.name);
    bool every_width = is_a_width(contract, dimension);
    std::uint64_t turn = 0;
    for (CaseConstraints constraints : option_sets(contract)) {
      // The others are whole vectors, unless the set is for chance.
      for (const Dimension& other : contract.dimensions) {
        if (constraints.aligned && is_a_width(contract, other))
          constraints.sizes[other.name] = kVectorElements;
      }
      constraints.sizes[dimension.name] = kVectorElements;
      constraints.most_work *= kVectorElements;
      if (const auto base = draw_spec(candidate, dtype, constraints, random.branch(++turn)))
        sweep.follow(*base, dimension, std::exchange(every_width, false), false,
                     random.branch(++turn));
    }
    for (const ByName<Size>& sizes : companions_of(candidate, dimension)) {
      const CaseConstraints beside{
          .sizes = sizes, .data = Data::normal, .busy = true, .aligned = true};
      if (const auto base = draw_spec(candidate, dtype, beside, random.branch(++turn)))
        sweep.follow(*base, dimension, false, true, random.branch(++turn));
    }
  }
  sweep.displace_operands();
  if (!stands_for_its_size(candidate, dtype)) return;
  const Random random = Random(seed).branch(contract.name).branch(name_of(dtype));
  try {
    sweep.follow_workloads(dtype, random.branch("workloads"));
  } catch (const CrashPastLimit&) {  // NOLINT(bugprone-empty-catch): that case is a gap
  }
  sweep.vary_paths(random.branch("paths"));
}

}  // namespace kassay
