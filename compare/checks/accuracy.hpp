// How close a candidate's results were, and what their bits were. Adding is exact, so the figures
// of a run do not depend on how its cases were ordered or dealt out.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "contracts/types/tensor.hpp"

namespace kassay {

// The cases whose longest dimension lies in one octave.
struct SizeBand {
  // `log_ulps` counts in these parts of a doubling.
  static constexpr double kStepsToADoubling = 1024;

  Size cases = 0;
  double budget_used = 0;
  Size measured = 0;  // cases with an element that has an error in ULPs
  Size log_ulps = 0;  // the sum over those of the logarithm of their error

  void add(const SizeBand& other);
  // The geometric mean of the measured cases' errors.
  [[nodiscard]] std::optional<double> typical_ulps() const;
};

// The least relative error of an output that would have been caught, in the widest octave of rows.
struct Sharpness {
  Size width = 0;  // the widest row; 0 if nothing is known
  double error = 0;

  void add(const Sharpness& other);
};

struct Accuracy {
  // Elements within 0.5, 1, 2, ... 1024 ULPs, and beyond.
  static constexpr std::size_t kBins = 13;

  // Sums of each case's hashes: of its spec and inputs, and of those and its outputs.
  std::uint64_t case_hash = 0;
  std::uint64_t output_hash = 0;
  double worst_ulps = 0;
  std::array<Size, kBins> histogram{};
  std::map<Size, SizeBand> bands;  // by the power of two that ends the octave
  Sharpness sharpness;
  Size extra_cases = 0;  // counted in the bands, and in no hash or typical error

  void add(const Accuracy& other);
  [[nodiscard]] Accuracy as_extra() const;
  [[nodiscard]] SizeBand overall() const;
  [[nodiscard]] Size median_band() const;
};

struct CaseSpec;
// The key of its SizeBand.
Size band_of(const CaseSpec& spec);

class CaseRun;
struct Stored;
struct Wanted;

// Measures one case, whose outputs may come in parts.
class AccuracyMeter {
 public:
  enum class Measures { all, sharpness };

  explicit AccuracyMeter(Measures measures = Measures::all) : measures_(measures) {}

  void add(const std::string& output, const Stored& stored, const Wanted& wanted);
  void add(const CaseSpec& spec, std::optional<double> sharpness);
  [[nodiscard]] Sharpness sharpness() const { return accuracy_.sharpness; }
  // After a first run that completed and was judged.
  Accuracy finish(const CaseRun& case_run);

 private:
  // Sums of squares. The ratio of their roots is an error that a few elements which cancel do not
  // sway.
  struct Norms {
    double errors = 0;
    double units = 0;
  };

  Measures measures_;
  Accuracy accuracy_;
  ByName<Norms> norms_;
};

}  // namespace kassay
