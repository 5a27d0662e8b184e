#include "compare/checks/accuracy.hpp"

#include <xxhash.h>

#include <bit>
#include <nlohmann/json.hpp>

#include "compare/checks/case_run.hpp"

namespace kassay {
namespace {

// Rounding alone gives about 0.29, so an exact result counts as no better than a rounded one.
constexpr double kLeastCaseError = 0.25;

template <class Range>
std::uint64_t hash(const Range& range, std::uint64_t seed) {
  const auto bytes = std::as_bytes(std::span(range));
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

// One more than log2, rounded up, which is in the exponent of the next lower double.
std::size_t bin_of(double ulps) {
  const std::int64_t exponent = (std::bit_cast<std::int64_t>(ulps) - 1) >> 52U;
  return std::clamp<std::int64_t>(exponent - 1021, 0, Accuracy::kBins - 1);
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

void Sharpness::add(const Sharpness& other) {
  const auto octave = [](Size size) { return std::bit_width(static_cast<std::uint64_t>(size)); };
  if (octave(other.width) > octave(width)) *this = other;
  if (octave(other.width) == octave(width))
    *this = {std::max(width, other.width), std::min(error, other.error)};
}

void Accuracy::add(const Accuracy& other) {
  sharpness.add(other.sharpness);
  extra_cases += other.extra_cases;
  case_hash += other.case_hash;
  output_hash += other.output_hash;
  worst_ulps = std::max(worst_ulps, other.worst_ulps);
  std::ranges::transform(histogram, other.histogram, histogram.begin(), std::plus());
  for (const auto& [size, band] : other.bands) bands[size].add(band);
}

Accuracy Accuracy::as_extra() const {
  Accuracy extra = *this;
  extra.case_hash = extra.output_hash = 0;
  extra.extra_cases = overall().cases;
  for (auto& [size, band] : extra.bands) band.measured = band.log_ulps = 0;
  return extra;
}

SizeBand Accuracy::overall() const {
  SizeBand all;
  for (const auto& [size, band] : bands) all.add(band);
  return all;
}

Size Accuracy::median_band() const {
  Size rest = overall().cases / 2;
  for (const auto& [size, band] : bands) {
    rest -= band.cases;
    if (rest <= 0) return size;
  }
  return 0;
}

Size band_of(const CaseSpec& spec) {
  std::uint64_t longest = 1;
  for (const Dimension& dimension : spec.contract->dimensions)
    longest = std::max<std::uint64_t>(longest, spec.integer(dimension.name));
  return static_cast<Size>(std::bit_ceil(longest));
}

void AccuracyMeter::add(const std::string& output, const Stored& stored, const Wanted& wanted) {
  constexpr Size kRun = 1024;
  if (is_integer(stored.type) || measures_ == Measures::sharpness) return;
  const double largest = info(stored.type).largest;
  const Spacing spacing_at(stored.type);
  Norms norms = norms_[output];
  double worst = accuracy_.worst_ulps;
  std::array<double, kRun> got{};
  for (Size index = 0; index < wanted.values.size(); ++index) {
    if (index % kRun == 0) {
      decode(stored.type, stored.element(index).data(),
             std::span(got).first(std::min(kRun, wanted.values.size() - index)));
    }
    const double want = wanted.values.values[index];
    const double error = std::abs(got[index % kRun] - want);
    if (!std::isfinite(error) || wanted.allowed.values[index] > largest) continue;
    const double unit = spacing_at(std::abs(want));
    const double ulps = error / unit;
    worst = std::max(worst, ulps);
    ++accuracy_.histogram[bin_of(ulps)];
    norms.errors += error * error;
    norms.units += unit * unit;
  }
  norms_[output] = norms;
  accuracy_.worst_ulps = worst;
}

void AccuracyMeter::add(const CaseSpec& spec, std::optional<double> sharpness) {
  if (sharpness)
    accuracy_.sharpness.add(
        {spec.contract->operands.front().shape(spec.settings).back(), *sharpness});
}

Accuracy AccuracyMeter::finish(const CaseRun& case_run) {
  const CaseSpec& spec = case_run.subject;
  Accuracy accuracy = accuracy_;
  accuracy.case_hash = hash(nlohmann::json(spec).dump(), 0);
  for (const auto& [name, tensor] : case_run.subject.tensors)
    accuracy.case_hash = hash(tensor.values, accuracy.case_hash);

  SizeBand band{.cases = 1, .budget_used = case_run.verdict.budget_used};
  double case_error = kLeastCaseError;
  accuracy.output_hash = accuracy.case_hash;
  for (const auto& [name, stored] : case_run.first.outputs) {
    accuracy.output_hash = hash(stored.bytes, accuracy.output_hash);
    const auto [errors, units] = norms_[name];
    if (units == 0 || !std::isfinite(errors + units)) continue;
    case_error = std::max(case_error, std::sqrt(errors) / std::sqrt(units));
    band.measured = 1;
  }
  band.log_ulps = band.measured * std::llround(SizeBand::kStepsToADoubling * std::log2(case_error));

  accuracy.bands[band_of(spec)] = band;
  return accuracy;
}

}  // namespace kassay
