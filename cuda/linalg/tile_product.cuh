// A block's tile of a matrix product in f32 FMA, fed by cp.async through several stages of shared
// memory. Each element sums its terms in the order of k, so every tiling gives the same bits.
#pragma once

#include "cuda/linalg/stage_copy.cuh"

namespace kassay::cuda {

// A tile of M × N, of which each thread holds ThreadM × ThreadN in squares of 4 × 4.
template <int M, int N, int ThreadM, int ThreadN, int Depth, int Stages>
struct Tiling {
  static constexpr int kM = M, kN = N, kThreadM = ThreadM, kThreadN = ThreadN;
  static constexpr int kDepth = Depth, kStages = Stages;
  static constexpr int kThreads = M / ThreadM * (N / ThreadN);
  static constexpr int kWarpM = 4 * ThreadM, kWarpN = 8 * ThreadN;
  static constexpr int kPitchM = M + kStagePadding, kPitchN = N + kStagePadding;
  static constexpr int kStageFloats = Depth * (kPitchM + kPitchN);
  static constexpr int kSharedFloats = Stages * kStageFloats;

  // A warp's lanes are 4 × 8, interleaved so that pairs of neighbours load the same 16 bytes of
  // each factor, which halves the passes through shared memory.
  __device__ static int lane_row() { return 4 * ((threadIdx.x & 1) | (threadIdx.x >> 3 & 2)); }
  __device__ static int lane_col() { return 4 * (threadIdx.x >> 1 & 7); }
  __device__ static int warp_row() { return threadIdx.x / kWarp / (N / kWarpN) * kWarpM; }
  __device__ static int warp_col() { return threadIdx.x / kWarp % (N / kWarpN) * kWarpN; }
  // Where a thread's sums[i][j] lies in the tile.
  __device__ static int row(int i) { return warp_row() + lane_row() + i / 4 * 16 + i % 4; }
  __device__ static int col(int j) { return warp_col() + lane_col() + j / 4 * 32 + j % 4; }

  using Sums = float[ThreadM][ThreadN];
};

__device__ inline void load_four(float* to, const float* from) {
  const float4 pack = *reinterpret_cast<const float4*>(from);
  to[0] = pack.x, to[1] = pack.y, to[2] = pack.z, to[3] = pack.w;
}

__device__ inline void store_four(float* to, const float* from) {
  *reinterpret_cast<float4*>(to) = {from[0], from[1], from[2], from[3]};
}

// Each sum is multiplied into from a register of a pack of b. Stored as a pack in the same order,
// it would be given a register of the same bank. So sums are moved with their pairs crossed.
__device__ inline void store_crossed(float* to, const float* sums) {
  *reinterpret_cast<float4*>(to) = {sums[1], sums[0], sums[3], sums[2]};
}

__device__ inline void load_crossed(float* sums, const float* from) {
  const float4 pack = *reinterpret_cast<const float4*>(from);
  sums[1] = pack.x, sums[0] = pack.y, sums[3] = pack.z, sums[2] = pack.w;
}

// sums += Σ a(row, k)·b(col, k) over k from `begin` to `end`. `shared` has kSharedFloats, and is
// free again on return.
template <class Tile, class CopierA, class CopierB>
__device__ __forceinline__ void add_tile_product(typename Tile::Sums& sums, const Factor& a,
                                                 TileSpan rows, const Factor& b, TileSpan cols,
                                                 Size begin, Size end, float* shared) {
  constexpr int kDepth = Tile::kDepth;
  constexpr int kStages = Tile::kStages;
  constexpr unsigned kStageBytes = 4 * Tile::kStageFloats;
  // The copies of a stage are spread over its steps, all but the one with the barrier. In one burst
  // they cost a tenth of the speed.
  constexpr int kParts = kDepth - 1;
  float* const shared_b = shared + kDepth * Tile::kPitchM;
  CopierA copier_a(a, rows, begin, shared);
  CopierB copier_b(b, cols, begin, shared_b);
  const auto commit = [] { asm volatile("cp.async.commit_group;" ::: "memory"); };
  const auto await_stage = [] {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    __syncthreads();
  };

  // The short stage comes first, so that those in the loop are full.
  int left = static_cast<int>(ceil_div(end - begin, kDepth));
#pragma unroll 1
  for (int ahead = 0; ahead + 1 < kStages; ++ahead) {
    const int live = ahead == 0 ? static_cast<int>(end - begin - Size{left - 1} * kDepth) : kDepth;
    if (ahead < left) {
      copier_a.copy_stage(ahead * kStageBytes, live);
      copier_b.copy_stage(ahead * kStageBytes, live);
    }
    commit();
  }

  // The values of the next k load while those of this one multiply.
  float from_a[2][Tile::kThreadM];
  float from_b[2][Tile::kThreadN];
  unsigned stage = 0;
  const char* const own_a = reinterpret_cast<const char*>(shared + Tile::row(0));
  const char* const own_b = reinterpret_cast<const char*>(shared_b + Tile::col(0));
  const auto load = [&](int k) {
    const float* const down = reinterpret_cast<const float*>(own_a + stage) + k * Tile::kPitchM;
    const float* const across = reinterpret_cast<const float*>(own_b + stage) + k * Tile::kPitchN;
#pragma unroll
    for (int i = 0; i < Tile::kThreadM; i += 4) load_four(&from_a[k % 2][i], down + 4 * i);
#pragma unroll
    for (int j = 0; j < Tile::kThreadN; j += 4) load_four(&from_b[k % 2][j], across + 8 * j);
  };
  await_stage();
  load(0);
  // Every thread loaded its last values from this stage before the latest barrier.
  unsigned vacant = (kStages - 1) * kStageBytes;
#pragma unroll 1
  for (; left > 0; --left) {
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      if (k < kParts) {
        copier_a.copy_part(vacant, k, kParts, left >= kStages);
        copier_b.copy_part(vacant, k, kParts, left >= kStages);
      }
      if (k + 1 == kDepth) {
        commit();
        await_stage();
        vacant = stage;
        stage = stage == (kStages - 1) * kStageBytes ? 0 : stage + kStageBytes;
      }
      load((k + 1) % kDepth);
      // Back and forth, so that each FMA shares an operand with the one before.
#pragma unroll
      for (int i = 0; i < Tile::kThreadM; ++i) {
#pragma unroll
        for (int step = 0; step < Tile::kThreadN; ++step) {
          const int j = i % 2 == 0 ? step : Tile::kThreadN - 1 - step;
          sums[i][j] = fmaf(from_a[k % 2][i], from_b[k % 2][j], sums[i][j]);
        }
      }
    }
  }
  __syncthreads();
}

}  // namespace kassay::cuda
