#include "bench/sweep.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <sstream>

#include "bench/workload.hpp"
#include "contracts/types/error.hpp"
#include "fuzz/generate/model_sizes.hpp"

namespace kassay {
namespace {

constexpr Size kLeastWidth = 3;
constexpr Size kMostWidth = 4'000'000;
constexpr Size kMostOuter = 256;
// Operations that take as long as a byte of traffic, or longer, on any recent GPU.
constexpr double kFlopsPerByte = 64;

// Powers of two and 1.5 times each. A width also gets their neighbours, and the sizes of models.
std::set<Size> sizes_of(const Dimension& dimension) {
  const Size most = dimension.tried_up_to.value_or(dimension.outer ? kMostOuter : kMostWidth);
  const Size least = dimension.tried_up_to || dimension.outer ? 1 : kLeastWidth;
  std::vector<Size> wanted{most};
  for (Size power = 1; power <= most; power *= 2) {
    wanted.insert(wanted.end(), {power, power + power / 2});
    if (!dimension.outer) wanted.insert(wanted.end(), {power - 1, power + 1});
  }
  if (!dimension.outer) {
    wanted.insert(wanted.end(), kHeadSizes.begin(), kHeadSizes.end());
    wanted.insert(wanted.end(), kHiddenSizes.begin(), kHiddenSizes.end());
    wanted.insert(wanted.end(), kVocabularySizes.begin(), kVocabularySizes.end());
  }
  std::set<Size> sizes;
  for (const Size size : wanted) {
    if (size >= least && size <= most) sizes.insert(dimension.at_least(size));
  }
  return sizes;
}

// The dimension that makes up the traffic; null when the binding fixes them all.
const Dimension* batch_of(const Candidate& candidate) {
  const Contract& contract = *candidate.contract;
  std::vector<std::string> names;
  names.reserve(contract.independent.size());
  for (const Independence& one : contract.independent) names.push_back(one.dimension);
  // Where the items are columns, as in a sum down the rows, the rows are still the batch.
  if (!contract.dimensions.empty() && contract.dimensions.front().name == "rows")
    names.insert(names.begin(), "rows");
  for (const Dimension& dimension : contract.dimensions) names.push_back(dimension.name);
  for (const std::string& name : names) {
    const Dimension* dimension = find_named(contract.dimensions, name);
    if (!dimension->tried_up_to && !dimension->only && !candidate.fixed.contains(name))
      return dimension;
  }
  return nullptr;
}

std::string with_size(const std::string& workload, const std::string& name, Size size) {
  std::vector<std::string> words;
  std::istringstream stream(workload);
  for (std::string word; stream >> word;)
    words.push_back(word.starts_with(name + "=") ? fmt::format("{}={}", name, size) : word);
  return fmt::to_string(fmt::join(words, " "));
}

class Sweeper {
 public:
  Sweeper(const std::string& workload, const Candidate& candidate, DType dtype, std::uint64_t seed,
          double bytes)
      : workload_(workload),
        candidate_(candidate),
        start_(workload_spec(workload, candidate, dtype, seed)),
        batch_(batch_of(candidate)),
        bytes_(bytes),
        flops_(std::max(flops_of(start_), kFlopsPerByte * bytes)) {}

  [[nodiscard]] std::vector<SweepPoint> all() const {
    std::vector<SweepPoint> points;
    for (const Dimension& dimension : candidate_.contract->dimensions) {
      if (&dimension == batch_ || candidate_.fixed.contains(dimension.name)) continue;
      for (const Size size : sizes_of(dimension))
        add(points, filled(dimension, size), dimension, size);
    }
    for (Size size = 1; batch_ != nullptr; size *= 2) {
      const std::optional<SweepPoint> point = at(workload_, batch_->at_least(size));
      if (size > Size{1} << 32U || (point && share(point->spec) > kMostShare)) break;
      add(points, point, *batch_, batch_->at_least(size));
    }
    return points;
  }

 private:
  static constexpr double kLeastShare = 0.5;
  static constexpr double kMostShare = 2;

  static double flops_of(const CaseSpec& spec) {
    return as_real(spec.contract->flops.evaluate(spec.settings));
  }

  // Of the work that a point should have: traffic, or operations if those are the limit.
  [[nodiscard]] double share(const CaseSpec& spec) const {
    return std::max(least_bytes(spec) / bytes_, flops_of(spec) / flops_);
  }

  [[nodiscard]] std::optional<SweepPoint> at(std::string workload, Size batch) const {
    if (batch_ != nullptr) workload = with_size(workload, batch_->name, batch);
    try {
      return SweepPoint{workload, workload_spec(workload, candidate_, start_.dtype, start_.seed)};
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  // Whole segments, where there is more than one.
  [[nodiscard]] Size rounded(double batch, const CaseSpec& spec) const {
    Size size = batch_->at_least(std::max<Size>(std::llround(batch), 1));
    for (const Parameter& parameter : spec.contract->parameters) {
      if (parameter.divides != batch_->name) continue;
      const Size seg = spec.integer(parameter.name);
      if (seg < size && seg != spec.integer(batch_->name)) size = (size + seg / 2) / seg * seg;
    }
    return size;
  }

  // Some operands do not grow with the batch, so it takes a few steps to find.
  [[nodiscard]] std::optional<SweepPoint> filled(const Dimension& dimension, Size size) const {
    constexpr int kMostSteps = 8;
    constexpr double kCloseEnough = 0.01;
    const std::string workload = with_size(workload_, dimension.name, size);
    const double shrunk = static_cast<double>(start_.integer(dimension.name)) / size;
    Size batch = batch_ != nullptr ? rounded(shrunk * start_.integer(batch_->name), start_) : 0;
    std::optional<SweepPoint> point = at(workload, batch);
    for (int step = 0; point && batch_ != nullptr && step < kMostSteps; ++step) {
      const double now = share(point->spec);
      if (now == 0 || std::abs(now - 1) < kCloseEnough) break;
      const Size next = rounded(static_cast<double>(batch) / now, point->spec);
      if (next == batch) break;
      point = at(workload, batch = next);
    }
    return point && share(point->spec) <= kMostShare ? in_many_segments(*point) : std::nullopt;
  }

  // A sample is whole segments, so they shrink as the rows widen, and at last the sweep ends.
  [[nodiscard]] std::optional<SweepPoint> in_many_segments(const SweepPoint& point) const {
    constexpr Size kMany = 32;
    constexpr Size kShortest = 32;
    if (batch_ == nullptr) return point;
    const Size batch = point.spec.integer(batch_->name);
    for (const Parameter& parameter : candidate_.contract->parameters) {
      if (parameter.divides != batch_->name || candidate_.fixed.contains(parameter.name) ||
          start_.integer(parameter.name) == start_.integer(batch_->name))
        continue;
      const auto seg = static_cast<Size>(std::bit_floor<std::uint64_t>(batch / kMany));
      if (seg >= point.spec.integer(parameter.name)) continue;
      if (seg < kShortest) return std::nullopt;
      return at(with_size(point.workload, parameter.name, seg), batch / seg * seg);
    }
    return point;
  }

  void add(std::vector<SweepPoint>& points, std::optional<SweepPoint> point,
           const Dimension& dimension, Size size) const {
    if (!point) return;
    point->place = {workload_, dimension.name, size, share(point->spec) >= kLeastShare};
    points.push_back(std::move(*point));
  }

  const std::string& workload_;
  const Candidate& candidate_;
  CaseSpec start_;
  const Dimension* batch_;
  double bytes_, flops_;
};

}  // namespace

std::vector<SweepPoint> sweep_around(const std::string& workload, const Candidate& candidate,
                                     DType dtype, std::uint64_t seed, double bytes) {
  return Sweeper(workload, candidate, dtype, seed, bytes).all();
}

}  // namespace kassay
