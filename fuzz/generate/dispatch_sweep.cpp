#include "fuzz/generate/dispatch_sweep.hpp"

#include <bit>

#include "compare/checks/judge.hpp"
#include "fuzz/generate/displacements.hpp"
#include "fuzz/generate/draw.hpp"
#include "fuzz/generate/model_sizes.hpp"
#include "fuzz/generate/suite.hpp"
#include "fuzz/generate/variations.hpp"

namespace kassay {
namespace {

constexpr Size kEveryWidthUpTo = 16384;
constexpr Size kLongest = Size{1} << 20U;
// A launcher's choice of vectors may alternate with the size, and repeats after this many.
constexpr Size kPeriod = 16;
// Of the sizes of block that one path takes along one dimension.
constexpr std::size_t kMostBlockSizes = 6;
// A case beyond this takes a tenth of a second on the emulator.
constexpr Size kLargeWork = Size{1} << 18U;

// The kernels in order, with repeats left out; or that it fails.
std::string path_of(const Candidate& candidate, const CaseSpec& spec, const Dispatch& dispatch) {
  if (dispatch.failed)
    return candidate.expects(Check::status, spec) ? "fails as declared" : "fails";
  std::string path;
  for (const emulator::ListedLaunch& launch : dispatch.launches) {
    if (path.find(launch.kernel + " ") == std::string::npos) path += launch.kernel + " ";
  }
  return path;
}

struct Point {
  std::string path;
  std::uint64_t block_threads = 0;  // summed over the launches
  std::uint64_t shared_bytes = 0;   // of the launch that has most

  bool operator==(const Point&) const = default;
};

// One spec, stretched along one dimension.
class Line {
 public:
  Line(const Candidate& candidate, CaseSpec base, const Dimension& dimension, const DryRun& dry_run,
       Size most_work)
      : candidate_(candidate),
        most_work_(most_work),
        spec_(std::move(base)),
        dimension_(dimension),
        dry_run_(dry_run),
        is_one_segment_(
            std::ranges::any_of(spec_.contract->case_parameters, [&](const Parameter& parameter) {
              return parameter.divides == dimension.name &&
                     !candidate.fixed.contains(parameter.name) &&
                     spec_.integer(parameter.name) >= spec_.integer(dimension.name);
            })) {}

  // Null where there is no such case.
  const CaseSpec* spec_at(Size size) {
    spec_.settings[dimension_.name] = size;
    for (const Parameter& parameter : spec_.contract->case_parameters) {
      if (is_one_segment_ && parameter.divides == dimension_.name)
        spec_.settings[parameter.name] = size;
    }
    candidate_.restore_defaults(spec_);
    const bool exists = dimension_.at_least(size) == size && spec_.work() <= most_work_ &&
                        !spec_.flaw() && !candidate_.unsupported_reason(spec_);
    return exists ? &spec_ : nullptr;
  }

  const Point* visit(Size size) {
    if (const auto seen = points_.find(size); seen != points_.end()) return &seen->second;
    const CaseSpec* const spec =
        size <= dimension_.tried_up_to.value_or(kLongest) ? spec_at(size) : nullptr;
    if (spec == nullptr) return nullptr;
    const Dispatch dispatch = dry_run_(*spec);
    Point point{path_of(candidate_, *spec, dispatch)};
    for (const emulator::ListedLaunch& launch : dispatch.launches) {
      point.block_threads = point.block_threads * 2048 + launch.block_threads;
      point.shared_bytes = std::max(point.shared_bytes, launch.dynamic_shared_bytes);
    }
    return &points_.emplace(size, std::move(point)).first->second;
  }

  // Eight steps to an octave, at whole periods and one past them, with each change narrowed down.
  void sweep() {
    for (Size size = 1; size <= 4 * kPeriod; ++size) visit(size);
    for (const Size remainder : {0, 1}) {
      for (Size size = 4 * kPeriod, next = 0; size < kLongest; size = next) {
        next = size + std::max<Size>(
                          static_cast<Size>(std::bit_floor(static_cast<std::uint64_t>(size))) / 8,
                          kPeriod);
        narrow(size + remainder, next + remainder);
      }
    }
    for (const std::span<const Size> sizes :
         std::array<std::span<const Size>, 3>{kHeadSizes, kHiddenSizes, kVocabularySizes}) {
      for (const Size size : sizes) visit(size);
    }
    if (!dimension_.only) return;
    for (const Size size : dimension_.only->sizes) visit(size);
  }

  void visit_every_width() {
    for (Size size = 1; size <= kEveryWidthUpTo; ++size) visit(size);
    for (Size size = kEveryWidthUpTo; size <= 16 * kEveryWidthUpTo; size += 128) visit(size);
  }

  [[nodiscard]] const std::map<Size, Point>& points() const { return points_; }

 private:
  void narrow(Size low, Size high) {
    const Point* const before = visit(low);
    const Point* const after = visit(high);
    if (before == nullptr || after == nullptr || before->path == after->path) return;
    if (high - low <= kPeriod) {
      for (Size size = low; size < high; ++size) visit(size);
      return;
    }
    const Size middle = low + (high - low) / kPeriod / 2 * kPeriod;
    narrow(low, middle);
    narrow(middle, high);
  }

  const Candidate& candidate_;
  Size most_work_;
  CaseSpec spec_;
  const Dimension& dimension_;
  const DryRun& dry_run_;
  bool is_one_segment_;
  std::map<Size, Point> points_;
};

class Sweep {
 public:
  Sweep(const Candidate& candidate, const DryRun& dry_run,
        const std::function<void(const CaseSpec&)>& found)
      : candidate_(candidate),
        dry_run_(dry_run),
        found_(found),
        displacements_(candidate),
        variations_(candidate) {}

  void know(const CaseSpec& spec, const std::string& path) {
    paths_.insert(path);
    if (spec.work() <= kLargeWork) displacements_.know(spec, path);
    if (!path.empty() && !path.starts_with("fails")) variations_.know(spec, path);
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

  // A move that the launcher answers with another known path needs no case.
  void displace_operands() {
    for (const auto& [before, spec] : displacements_.missing()) {
      const std::string path = path_of(candidate_, spec, dry_run_(spec));
      if (path == before || paths_.insert(path).second) found_(spec);
    }
  }

  void vary_options_and_values() const {
    const auto path = [&](const CaseSpec& spec) {
      return path_of(candidate_, spec, dry_run_(spec));
    };
    for (const CaseSpec& spec : variations_.missing(path)) found_(spec);
  }

 private:
  CaseSpec halved_within(const std::string& path, CaseSpec spec) const {
    for (const Dimension& dimension : spec.contract->dimensions) {
      if (candidate_.fixed.contains(dimension.name)) continue;
      Line line(candidate_, spec, dimension, dry_run_, kMostWorkOfAny);
      for (Size size = spec.integer(dimension.name) / 2; size > 0 && spec.work() > kEveryCheckWork;
           size /= 2) {
        const Point* const point = line.visit(size);
        if (point == nullptr || point->path != path) break;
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
        const Point* const point = line.visit(size);
        return point != nullptr && point->path == path &&
               largest_operand(*line.spec_at(size)) <= most_elements;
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
      if (const Point* const point = line.visit(kFew); point != nullptr && *point == launched)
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
    if (first.path.starts_with("fails")) return {sizes.front()};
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
  Variations variations_;
  std::set<std::string> paths_;                                 // that have a case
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

}  // namespace

void sweep_dispatch(const Candidate& candidate, const std::vector<CaseSpec>& known,
                    std::uint64_t seed, const DryRun& dry_run,
                    const std::function<void(const CaseSpec&)>& found) {
  constexpr Size kLongOthers = 1024;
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
    // A launcher may choose by two sizes at once.
    for (const Dimension& other : contract.dimensions) {
      if (&other == &dimension || other.tried_up_to || other.costly ||
          candidate.fixed.contains(other.name))
        continue;
      for (const Size length : {kLongOthers, 8 * kLongOthers}) {
        const CaseConstraints wide{.sizes = {{other.name, length}, {dimension.name, 1}},
                                   .data = Data::normal,
                                   .busy = true,
                                   .aligned = true};
        if (const auto base = draw_spec(candidate, dtype, wide, random.branch(++turn)))
          sweep.follow(*base, dimension, false, true, random.branch(++turn));
      }
    }
  }
  sweep.displace_operands();
  sweep.vary_options_and_values();
}

}  // namespace kassay
