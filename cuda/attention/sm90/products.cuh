// What a consumer does with a tile that passes by.
#pragma once

#include "cuda/attention/scores.cuh"
#include "cuda/sm90/store.cuh"
#include "cuda/sm90/wgmma.cuh"

namespace kassay::cuda::sm90 {

// Sets the scores to -inf that a warp's rows, from position `own` on, do not see of a tile.
template <int Blocks>
__device__ void mask(Array<Sums, Blocks>& scores, const Sight& sight, int own, int first) {
  if (!sight.sees_all(own, kWarpRows, first, 8 * Blocks))
    sight.mask(scores, own, first, -kInfinity);
}

// Starts the dot products of a warp's own rows with all the passing ones. Both come from shared
// memory: ptxas 13.0 can write over a left operand that is held in registers across a loop.
template <class T, int Own, int Passing, int Bytes>
__device__ void start_dots(Slab<Passing>& dots, const Tile<Own, Bytes>& own, int warp_row,
                           const Tile<Passing, Bytes>& passing) {
  start_group(
      [&] {
#pragma unroll
        for (int byte = 0; byte < Bytes; byte += kStepBytes)
          start_product<T>(dots, own.along(warp_row / kGroupRows * kGroupRows, byte),
                           passing.along(0, byte), byte > 0);
      },
      dots);
}

// Starts sums = weights · passing + (adds ? sums : 0).
template <class T, int Passing, int Bytes>
__device__ void start_weighted(Slab<Bytes / 2>& sums, Array<Fragment, Passing / 16>& weights,
                               const Tile<Passing, Bytes>& passing, bool adds) {
  start_group(
      [&] {
#pragma unroll
        for (int step = 0; step < Passing / 16; ++step)
          start_product<T, kDown>(sums, weights[step], passing.down(16 * step), adds || step > 0);
      },
      sums, weights);
}

template <class T, int Blocks>
__device__ Array<Fragment, Blocks / 2> as_weights(const Array<Sums, Blocks>& sums) {
  return generate<Blocks / 2>(
      [&](int step) { return as_left<T>(sums[2 * step], sums[2 * step + 1]); });
}

}  // namespace kassay::cuda::sm90
