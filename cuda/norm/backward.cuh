// What the backward of layer norm and RMS norm does with a row.
#pragma once

#include "cuda/norm/rms.cuh"
#include "cuda/skeleton/row_listed.cuh"

namespace kassay::cuda {

template <class T>
struct NormBackward {
  static constexpr int kHeldElements = 16;
  static constexpr int kMostThreads = 512;
  static constexpr int kPieceElements = kHeldElements;
  static constexpr bool kSumsColumns = true;
  static constexpr bool kSuitsRing = true;

  View<const T> x, gamma, dy;
  View<const float> saved_mean, saved_rstd;
  View<T> dx;
  float eps;
  float gamma_offset;
  float inverse_cols;
  bool centres;
  bool accumulate;

  // Stage 0 is the statistics that were not saved, and stage 1 the sums that dx needs.
  __host__ __device__ bool has_stage(int stage) const {
    if (stage == 1) return dx.data != nullptr;
    return (centres && saved_mean.data == nullptr) || saved_rstd.data == nullptr;
  }

  // How many it makes of a row that is not split.
  [[nodiscard]] int reductions() const {
    return int{centres && saved_mean.data == nullptr} + int{saved_rstd.data == nullptr} +
           int{dx.data != nullptr};
  }

  __host__ __device__ RowOperands<T, 2, 1, 1, 2> operands() const {
    return {.loaded = {&x, &dy},
            .stored = {&dx},
            .streamed = {&gamma},
            .fills = {1.0F},
            .statistics = {&saved_mean, &saved_rstd},
            .accumulates = accumulate};
  }

  template <class Row, class Sums>
  __device__ void operator()(const Row& row, Sums& dgamma, Sums& dbeta) const {
    // Halves are prefetched, and dropping the rows that are done leaves L2 to the coming ones.
    constexpr Reuse kReuse = sizeof(T) == 2 && Row::kWrites ? Reuse::none : Reuse::possible;
    const auto values = row.template load<kReuse>(x);
    const auto upstream = row.template load<kReuse>(dy);
    float mean = row.load_statistic(saved_mean);
    float rstd = row.load_statistic(saved_rstd);

    if constexpr (Row::kSplit) {
      if (has_stage(0)) {
        const Floats<2> moments = moments_of_pieces<0>(row, values, centres);
        if (!saved_mean) mean = moments[0];
        if (!saved_rstd) rstd = rstd_from(row, moments[1], eps);
      }
    }
    if (!Row::kSplit && centres && !saved_mean) mean = row_mean(row, values);
    const auto centred = each([=](float value) { return value - mean; }, values);
    if (!Row::kSplit && !saved_rstd) rstd = row_rstd(row, centred, eps);
    const auto z = row.keep(each([=](float value) { return value * rstd; }, centred));
    dgamma.add(row, products(upstream, z));
    dbeta.add(row, upstream);
    if (!dx) return;

    const auto g = row.keep(
        each([offset = gamma_offset](float dy, float gain) { return dy * (gain + offset); },
             upstream, row.stream(gamma, 1.0F)));
    const Floats<2> sums = row.totals(g, products(g, z));
    const float mean_g = centres ? sums[0] * inverse_cols : 0.0F;
    const float mean_gz = sums[1] * inverse_cols;
    row.store(dx,
              each([=](float g, float z) { return rstd * fmaf(-z, mean_gz, g - mean_g); }, g, z),
              accumulate);
  }
};

}  // namespace kassay::cuda
