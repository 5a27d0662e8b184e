// What both kinds of transform share.
#pragma once

#include "cuda/audio/butterflies.cuh"

namespace kassay::cuda {

inline constexpr int kLongestTransform = 16384;
inline constexpr int kPointsPerLane = 16;
// How far ahead an fft has L2 fetch its input: 6 MiB. Twice that measured slower.
inline constexpr int kPointsAhead = 6 << 17;

__device__ inline Complex* shared_points() {
  extern __shared__ float4 memory[];
  return reinterpret_cast<Complex*>(memory);
}

struct Teams {
  int lanes, count;
  int room;  // in shared memory: points to a team

  [[nodiscard]] Launch launch(Size blocks) const {
    return {blocks, static_cast<unsigned>(lanes), static_cast<unsigned>(count),
            count * room * sizeof(Complex)};
  }
};

}  // namespace kassay::cuda
