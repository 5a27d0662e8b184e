// What rope shares with the ops that fuse it, and must give its bits.
#pragma once

#include <cinttypes>

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

// The angles of N neighbouring pairs.
template <int N>
struct Rotation {
  Floats<N> cos, sin;

  // The first and the second halves of the pairs (a[i], b[i]), turned.
  template <class Values>
  __device__ Floats<N> first(const Values& a, const Values& b) const {
    return generate<N>([&](int i) { return fmaf(a[i], cos[i], -(b[i] * sin[i])); });
  }
  template <class Values>
  __device__ Floats<N> second(const Values& a, const Values& b) const {
    return generate<N>([&](int i) { return fmaf(b[i], cos[i], a[i] * sin[i]); });
  }
};

struct Tables {
  View<const float> cos, sin;

  // Reads the first `count` of N angles.
  template <int N, bool Aligned>
  __device__ Rotation<N> load(Size row, Size col, int count) const {
    constexpr int kWidth = N < kPackSize<float> ? N : kPackSize<float>;
    const auto entries = [&](View<const float> table) {
      const auto packs = generate<N / kWidth>([&](int k) {
        return Pack<float, kWidth, Aligned>(table.at(row, col) + k * kWidth, count - k * kWidth);
      });
      return generate<N>([&](int i) { return packs[i / kWidth][i % kWidth]; });
    };
    return {entries(cos), entries(sin)};
  }
};

// Rounds and writes one value, or N that fill aligned vectors.
template <int N, class T, class Values>
__device__ void store_whole(T* to, const Values& values) {
  if constexpr (N == 1) {
    *to = static_cast<T>(values[0]);
  } else if constexpr (N * sizeof(T) == sizeof(std::uint32_t)) {
    *reinterpret_cast<std::uint32_t*>(to) = Words<T, N>::round(values).word[0];
  } else {
    constexpr int kWidth = N < kPackSize<T> ? N : kPackSize<T>;
#pragma unroll
    for (int first = 0; first < N; first += kWidth) {
      const auto part = generate<kWidth>([&](int i) { return values[first + i]; });
      Words<T, kWidth>::round(part).store(to + first);
    }
  }
}

// The size of each of `heads` that lie side by side in the operand's rows.
inline Size head_size_of(const Tensor& operand, Size heads) {
  if (operand.cols % (2 * heads) != 0) {
    refuse("%s has %" PRId64 " columns, which are not %" PRId64 " heads of an even size",
           operand.name, operand.cols, heads);
  }
  return operand.cols / heads;
}

inline void require_rows(const Tensor& operand, Size least) {
  if (operand.rows < least)
    refuse("%s has %" PRId64 " rows, and needs %" PRId64, operand.name, operand.rows, least);
}

}  // namespace kassay::cuda
