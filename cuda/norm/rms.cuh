// What rms_norm shares with the ops that fuse it, and must give its bits.
#pragma once

#include <cfloat>

#include "cuda/common/real_setting.hpp"
#include "cuda/norm/statistics.cuh"
#include "cuda/skeleton/row_pieces.cuh"

namespace kassay::cuda {

// It decides the team for a row's length, and with that the order of the sum.
template <class T>
struct RmsTuning {
  static constexpr int kHeldElements = 32;
  static constexpr int kMostThreads = 512;
  static constexpr int kPieceElements = kUsualPieceElements<T>;
};

__device__ inline float rms_scaled(float value, float rstd, float gain) {
  return value * rstd * gain;
}

// What is added to gamma. With none, a gamma of −0 must stay as it is.
inline float validated_gamma_offset(double offset) {
  return offset == 0 ? kNothing : real_setting("gamma_offset", offset, -FLT_MAX);
}

// From a row's values to y and rstd.
template <class T>
struct RmsScaling {
  View<const T> gamma;
  View<T> y;
  View<float> saved_rstd;
  float eps;
  float gamma_offset;

  template <class Row, class Sequence>
  __device__ void operator()(const Row& row, const Sequence& values) const {
    const float rstd = row_rstd(row, values, eps);
    row.store_statistic(saved_rstd, rstd);
    const auto scaled = [=, offset = gamma_offset](float value, float gain) {
      return rms_scaled(value, rstd, gain + offset);
    };
    row.store(y, each(scaled, values, row.stream(gamma, 1.0F)));
  }
};

// A pack's values as the next op would read them, had they been stored as T.
template <class T, int N, class Values>
__device__ auto as_stored(const Values& values) {
  if constexpr (N == 1) {
    return Floats<1>{static_cast<T>(values[0])};
  } else {
    return Pack<T, N, true>(Words<T, N>::round(values));
  }
}

}  // namespace kassay::cuda
