#include "fuzz/generate/line.hpp"

#include <bit>

#include "fuzz/generate/model_sizes.hpp"

namespace kassay {
namespace {

constexpr Size kEveryWidthUpTo = 16384;

}  // namespace

std::string path_of(const Candidate& candidate, const CaseSpec& spec, const Dispatch& dispatch) {
  if (dispatch.failed) return candidate.expects(Check::status, spec) ? kFailsAsDeclared : kFails;
  std::string path;
  for (const emulator::ListedLaunch& launch : dispatch.launches) {
    const std::string word = launch.kernel + (launch.is_in_clusters ? "@clusters " : " ");
    if (path.find(word) == std::string::npos) path += word;
  }
  return path;
}

Line::Line(const Candidate& candidate, CaseSpec base, const Dimension& dimension,
           const DryRun& dry_run, Size most_work)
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

const CaseSpec* Line::spec_at(Size size) {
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

const Point* Line::visit(Size size) {
  if (const auto seen = points_.find(size); seen != points_.end()) return &seen->second;
  const CaseSpec* const spec =
      size <= dimension_.tried_up_to.value_or(kLongestSwept) ? spec_at(size) : nullptr;
  if (spec == nullptr) return nullptr;
  const Dispatch dispatch = dry_run_(*spec);
  Point point{path_of(candidate_, *spec, dispatch)};
  for (const emulator::ListedLaunch& launch : dispatch.launches) {
    point.block_threads = point.block_threads * 2048 + launch.block_threads;
    point.shared_bytes = std::max(point.shared_bytes, launch.dynamic_shared_bytes);
    point.grids.push_back(launch.blocks);
  }
  return &points_.emplace(size, std::move(point)).first->second;
}

bool Line::takes(const std::string& path, Size size) {
  const Point* const point = visit(size);
  return point != nullptr && point->path == path;
}

void Line::sweep(Size longest) {
  for (Size size = 1; size <= 4 * kPeriod; ++size) visit(size);
  for (const Size remainder : {0, 1}) {
    for (Size size = 4 * kPeriod, next = 0; size < longest; size = next) {
      next = size +
             std::max<Size>(static_cast<Size>(std::bit_floor(static_cast<std::uint64_t>(size))) / 8,
                            kPeriod);
      narrow(size + remainder, next + remainder);
    }
  }
  for (const std::span<const Size> sizes :
       std::array<std::span<const Size>, 3>{kHeadSizes, kHiddenSizes, kVocabularySizes}) {
    for (const Size size : sizes) {
      if (size <= longest) visit(size);
    }
  }
  if (!dimension_.only) return;
  for (const Size size : dimension_.only->sizes) visit(size);
}

void Line::visit_every_width() {
  for (Size size = 1; size <= kEveryWidthUpTo; ++size) visit(size);
  for (Size size = kEveryWidthUpTo; size <= 16 * kEveryWidthUpTo; size += 128) visit(size);
}

void Line::narrow(Size low, Size high) {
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

CaseSpec least_within(const Candidate& candidate, const DryRun& dry_run, const std::string& path,
                      const CaseSpec& start) {
  const std::vector<Dimension>& dimensions = start.contract->dimensions;
  CaseSpec least = start;
  for (std::size_t first = 0; first < dimensions.size(); ++first) {
    CaseSpec spec = start;
    for (std::size_t turn = first; turn < first + dimensions.size(); ++turn) {
      const Dimension& dimension = dimensions[turn % dimensions.size()];
      if (candidate.fixed.contains(dimension.name)) continue;
      Line line(candidate, spec, dimension, dry_run, spec.work());
      line.sweep(spec.integer(dimension.name));
      const auto shortest = std::ranges::find(line.points(), path,
                                              [](const auto& point) { return point.second.path; });
      if (shortest != line.points().end()) spec = *line.spec_at(shortest->first);
    }
    if (spec.work() < least.work()) least = spec;
  }
  return least;
}

}  // namespace kassay
