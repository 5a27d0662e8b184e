#include "compare/checks/accuracy.hpp"

#include <xxhash.h>

#include <bit>
#include <nlohmann/json.hpp>

#include "compare/checks/trial.hpp"

namespace kassay {
namespace {

// Rounding alone gives about 0.29, so an exact result counts as no better than a rounded one.
constexpr double kLeastCaseError = 0.25;

template <class Range>
std::uint64_t hash(const Range& range, std::uint64_t seed) {
  const auto bytes = std::as_bytes(std::span(range));
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::size_t bin_of(double ulps) {
  constexpr double kLastEdge = 1U << (Accuracy::kBins - 3);
  if (ulps <= 0.5) return 0;
  if (ulps > kLastEdge) return Accuracy::kBins - 1;
  return 1 + std::bit_width(static_cast<unsigned>(std::ceil(ulps)) - 1);
}

// Counts the output's elements, and gives the norm of their errors over the norm of their ULPs,
// which a few elements that cancel do not sway. None if no element has a number to be close to.
std::optional<double> count_errors(const Stored& stored, const Wanted& wanted, Accuracy& accuracy) {
  if (is_integer(stored.type)) return std::nullopt;
  Storage<double> got(wanted.values.size());
  decode(stored.type, stored.bytes.data(), got);
  const double largest = info(stored.type).largest;
  double errors = 0;
  double units = 0;
  for (Size index = 0; index < wanted.values.size(); ++index) {
    const double want = wanted.values.values[index];
    const double error = std::abs(got[index] - want);
    if (!std::isfinite(error) || wanted.allowed.values[index] > largest) continue;
    const double unit = spacing(stored.type, std::abs(want));
    const double ulps = error / unit;
    accuracy.worst_ulps = std::max(accuracy.worst_ulps, ulps);
    ++accuracy.histogram[bin_of(ulps)];
    errors += error * error;
    units += unit * unit;
  }
  if (units == 0 || !std::isfinite(errors + units)) return std::nullopt;
  return std::sqrt(errors) / std::sqrt(units);
}

}  // namespace

void SizeBand::add(const SizeBand& other) {
  cases += other.cases;
  budget_used = std::max(budget_used, other.budget_used);
  measured += other.measured;
  log_ulps += other.log_ulps;
}

std::optional<double> SizeBand::typical_ulps() const {
  if (measured == 0) return std::nullopt;
  return std::exp2(static_cast<double>(log_ulps) / kStepsToADoubling /
                   static_cast<double>(measured));
}

void Accuracy::add(const Accuracy& other) {
  case_hash += other.case_hash;
  output_hash += other.output_hash;
  worst_ulps = std::max(worst_ulps, other.worst_ulps);
  std::ranges::transform(histogram, other.histogram, histogram.begin(), std::plus());
  for (const auto& [size, band] : other.bands) bands[size].add(band);
}

SizeBand Accuracy::overall() const {
  SizeBand all;
  for (const auto& [size, band] : bands) all.add(band);
  return all;
}

Accuracy measure_accuracy(Trial& trial) {
  const Recipe& recipe = trial.subject;
  Accuracy accuracy{.case_hash = hash(nlohmann::json(recipe).dump(), 0)};
  for (const auto& [name, tensor] : trial.subject.tensors)
    accuracy.case_hash = hash(tensor.values, accuracy.case_hash);

  SizeBand band{.cases = 1, .budget_used = trial.verdict.budget_used};
  double case_error = kLeastCaseError;
  accuracy.output_hash = accuracy.case_hash;
  for (const auto& [name, stored] : trial.first.outputs) {
    accuracy.output_hash = hash(stored.bytes, accuracy.output_hash);
    if (const auto error = count_errors(stored, trial.expectation().of(name), accuracy)) {
      case_error = std::max(case_error, *error);
      band.measured = 1;
    }
  }
  band.log_ulps = band.measured * std::llround(SizeBand::kStepsToADoubling * std::log2(case_error));

  std::uint64_t longest = 1;
  for (const Dimension& dimension : recipe.contract->dimensions)
    longest = std::max<std::uint64_t>(longest, recipe.integer(dimension.name));
  accuracy.bands[static_cast<Size>(std::bit_ceil(longest))] = band;
  return accuracy;
}

}  // namespace kassay
