// What rms_norm shares with the ops that fuse it, and must give its bits.
#pragma once

#include "cuda/norm/statistics.cuh"

namespace kassay::cuda {

// It decides the team for a row's length, and with that the order of the sum.
struct RmsTuning {
  static constexpr int kHeldElements = 32;
  static constexpr int kMostThreads = 512;
};

__device__ inline float rms_scaled(float value, float rstd, float gain) {
  return value * rstd * gain;
}

// From a row's values to y and rstd.
template <class T>
struct RmsScaling {
  View<const T> gamma;
  View<T> y;
  View<float> saved_rstd;
  float eps;

  template <class Row, class Sequence>
  __device__ void operator()(const Row& row, const Sequence& values) const {
    const float rstd = row_rstd(row, values, eps);
    row.store_statistic(saved_rstd, rstd);
    row.store(y, each([=](float value, float gain) { return rms_scaled(value, rstd, gain); },
                      values, row.stream(gamma, 1.0F)));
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
