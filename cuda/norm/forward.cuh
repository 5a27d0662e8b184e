// What the norms do with a row.
#pragma once

#include "cuda/norm/rms.cuh"
#include "cuda/skeleton/row_listed.cuh"

namespace kassay::cuda {

template <class T>
struct LayerNorm {
  static constexpr int kHeldElements = 32;
  static constexpr int kMostThreads = 512;
  static constexpr int kPieceElements = kUsualPieceElements<T>;
  static constexpr bool kSuitsRing = sizeof(T) == 2;

  View<const T> x, gamma, beta;
  View<T> y;
  View<float> saved_mean, saved_rstd;
  float eps;

  __host__ __device__ RowOperands<T, 1, 1, 2> operands() const {
    return {.loaded = {&x}, .stored = {&y}, .streamed = {&gamma, &beta}, .fills = {1.0F, kNothing}};
  }

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto values = row.load(x);
    row.expect(gamma);
    row.expect(beta);
    Floats<2> moments;
    if constexpr (Row::kSplit) moments = moments_of_pieces(row, values);
    const float mean = Row::kSplit ? moments[0] : row_mean(row, values);
    const auto centred = row.keep(each([=](float value) { return value - mean; }, values));
    const float rstd = Row::kSplit ? rstd_from(row, moments[1], eps) : row_rstd(row, centred, eps);
    row.store_statistic(saved_mean, mean);
    row.store_statistic(saved_rstd, rstd);
    row.store(
        y, each([=](float value, float gain, float bias) { return fmaf(value * rstd, gain, bias); },
                centred, row.stream(gamma, 1.0F), row.stream(beta, kNothing)));
  }
};

template <class T>
struct RmsNorm {
  static constexpr int kHeldElements = RmsTuning<T>::kHeldElements;
  static constexpr int kMostThreads = RmsTuning<T>::kMostThreads;
  static constexpr int kPieceElements = RmsTuning<T>::kPieceElements;
  static constexpr bool kFixedPieces = true;

  View<const T> x;
  RmsScaling<T> scale;

  __device__ RowOperands<T, 1, 1, 1> operands() const {
    return {.loaded = {&x}, .stored = {&scale.y}, .streamed = {&scale.gamma}, .fills = {1.0F}};
  }

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto values = row.load(x);
    row.expect(scale.gamma);
    scale(row, values);
  }
};

template <class T>
struct AddRmsNorm {
  static constexpr int kHeldElements = RmsTuning<T>::kHeldElements;
  static constexpr int kMostThreads = RmsTuning<T>::kMostThreads;
  static constexpr int kPieceElements = RmsTuning<T>::kPieceElements;
  static constexpr bool kFixedPieces = true;

  View<const T> x, update;
  View<T> residual;
  RmsScaling<T> scale;

  __device__ RowOperands<T, 2, 2, 1> operands() const {
    return {.loaded = {&x, &update},
            .stored = {&residual, &scale.y},
            .streamed = {&scale.gamma},
            .fills = {1.0F}};
  }

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto exact = each(Plus{}, row.load(x), row.load(update, kNothing));
    row.expect(scale.gamma);
    const auto sum = row.keep([=](auto k) { return as_stored<T, Row::N>(exact(k)); });
    // In place, a piece may be written only once its summary is known to be done.
    if (!Row::kSplit) row.store(residual, sum);
    scale(row, sum);
    if (Row::kSplit) row.store(residual, sum);
  }
};

}  // namespace kassay::cuda
