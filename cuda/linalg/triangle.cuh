// What `cholesky` and `triangular_inverse` share. Each is one launch with a block for every 64 × 64
// tile of a triangle. A block subtracts the products of finished tiles as they appear, and then
// eliminates its tile column by column. So the chain of diagonal tiles runs ahead of the bulk of
// the work by itself.
//
// Finished tiles also go to the workspace, packed and as [k][x], which is how products read them
// fastest. A panel is the tiles that share their x, one after another along k.
#pragma once

#include "cuda/common/dataflow.cuh"
#include "cuda/linalg/matrix.hpp"
#include "cuda/linalg/tile_product.cuh"

namespace kassay::cuda {

inline constexpr int kSide = 64;
inline constexpr int kTileFloats = kSide * kSide;
using Square = Tiling<kSide, kSide, 8, 4, 16, 3>;
using SharedTile = float[kSide][kSide + 4];

struct TriangleShared {
  union {
    float stages[Square::kSharedFloats];
    SharedTile diagonal;
  };
  SharedTile tile;
  float scales[kSide];
};

__host__ __device__ constexpr Size tiles_before(Size row) { return row * (row + 1) / 2; }

struct TilePlace {
  int row, col;
};

// Counting the tiles of a lower triangle row by row.
__device__ inline TilePlace place_in_triangle(Size index) {
  const int row = static_cast<int>((sqrt(8.0 * index + 1) - 1) / 2);
  return {row, static_cast<int>(index - tiles_before(row))};
}

// Calls visit(major, minor) over a tile, with neighbouring lanes along `minor`.
template <class Visit>
__device__ void for_each_in_tile(Visit visit) {
#pragma unroll 8
  for (int major = threadIdx.x / kSide; major < kSide; major += Square::kThreads / kSide)
    visit(major, threadIdx.x % kSide);
}

// The same, for runs of four along `minor`.
template <class Visit>
__device__ void for_each_pack_in_tile(Visit visit) {
#pragma unroll
  for (int first = 0; first < kTileFloats; first += 4 * Square::kThreads)
    visit((first + 4 * threadIdx.x) / kSide, 4 * threadIdx.x % kSide);
}

// An element of a lower triangle of order n, which goes on as the identity.
__device__ inline float padded_lower(Block matrix, Size n, Size row, Size col) {
  if (row < n && col <= row) return matrix.data[row * matrix.stride + col];
  return row == col ? 1.0F : 0.0F;
}

// sums += the product of two panels' first `count` tiles. `await_more(done)` waits until both have
// more than `done`, and says how many.
template <class AwaitMore>
__device__ void add_panel_product(Square::Sums& sums, const float* rows, const float* cols,
                                  Counter count, TriangleShared& shared, AwaitMore await_more) {
  using Copier = WholeCopier<Square, kSide, Order::x_in_aligned_packs>;
  constexpr TileSpan kWhole{0, kSide};
  for (Counter done = 0; done < count;) {
    const Counter ready = min(from_first_thread([&] { return await_more(done); }), count);
    add_tile_product<Square, Copier, Copier>(sums, {rows, kSide, Order::x_in_aligned_packs}, kWhole,
                                             {cols, kSide, Order::x_in_aligned_packs}, kWhole,
                                             Size{done} * kSide, Size{ready} * kSide,
                                             shared.stages);
    done = ready;
  }
}

// Step k leaves column k of t in columns[k], and subtracts from t the outer product of that column
// and of factor[k], each times its part of `scales(k)`. Columns that are done turn to rubbish.
template <class Scales>
__device__ void eliminate(Square::Sums& t, SharedTile& columns, const SharedTile& factor,
                          Scales scales) {
#pragma unroll 1
  for (int first = 0; first < kSide; first += 4) {
#pragma unroll
    for (int own = 0; own < 4; ++own) {
      const int k = first + own;
      if (Square::col(0) == first) {
#pragma unroll
        for (int i = 0; i < Square::kThreadM; ++i) columns[k][Square::row(i)] = t[i][own];
      }
      __syncthreads();
      const float2 scale = scales(k);
      float down[Square::kThreadM];
      float across[4];
      for (int i = 0; i < Square::kThreadM; i += 4)
        load_four(down + i, &columns[k][Square::row(i)]);
      load_four(across, &factor[k][Square::col(0)]);
      // The next column first, since the next step waits for it.
#pragma unroll
      for (int step = 1; step <= 4; ++step) {
        const int j = (own + step) % 4;
#pragma unroll
        for (int i = 0; i < Square::kThreadM; ++i)
          t[i][j] = fmaf(-(down[i] * scale.x), across[j] * scale.y, t[i][j]);
      }
    }
  }
}

// Solves x·dᵀ = t for a finished diagonal tile d, and leaves x as [k][x] in `solved` and in
// shared.tile.
__device__ inline void solve_tile(Square::Sums& t, const float* diagonal, TriangleShared& shared,
                                  float* solved) {
  for_each_pack_in_tile([&](int k, int x) {
    *reinterpret_cast<float4*>(&shared.diagonal[k][x]) =
        *reinterpret_cast<const float4*>(diagonal + k * kSide + x);
  });
  if (threadIdx.x < kSide) shared.scales[threadIdx.x] = 1.0F / diagonal[threadIdx.x * (kSide + 1)];
  eliminate(t, shared.tile, shared.diagonal, [&](int k) { return float2{shared.scales[k], 1.0F}; });
  __syncthreads();
  for_each_pack_in_tile([&](int k, int x) {
    float pack[4];
    load_four(pack, &shared.tile[k][x]);
    for (float& value : pack) value *= shared.scales[k];
    store_four(&shared.tile[k][x], pack);
    store_four(solved + k * kSide + x, pack);
  });
}

}  // namespace kassay::cuda
