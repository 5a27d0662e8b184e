// A block's tile of a matrix product in f32 FMA, fed by cp.async through several stages of shared
// memory. Each element sums its terms in the order of k, so every tiling gives the same bits.
#pragma once

#include "cuda/common/math.cuh"

namespace kassay::cuda {

// How a factor lies in memory. x is its own axis (the product's rows or columns), and k the summed.
enum class Order { k_contiguous, x_contiguous, x_in_aligned_packs };

struct Factor {
  const float* data;
  Size stride;
  Order order;
};

// A tile of M × N, of which each thread holds ThreadM × ThreadN in squares of 4 × 4.
template <int M, int N, int ThreadM, int ThreadN, int Depth, int Stages>
struct Tiling {
  static constexpr int kM = M, kN = N, kThreadM = ThreadM, kThreadN = ThreadN;
  static constexpr int kDepth = Depth, kStages = Stages;
  static constexpr int kThreads = M / ThreadM * (N / ThreadN);
  static constexpr int kWarpM = 4 * ThreadM, kWarpN = 8 * ThreadN;
  // Both factors are staged as [k][x]. The padding spreads transposing copies over the banks.
  static constexpr int kPitchM = M + 4, kPitchN = N + 4;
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

// Copies one factor's part of each stage. What lies past its edges arrives as zeros.
template <class Tile, int X>
class StageCopier {
 public:
  // From position (x, k) on, with `live` positions of x left.
  __device__ StageCopier(const Factor& factor, Size x, Size k, Size live, float* staged)
      : stride_(factor.stride), order_(factor.order), whole_(live >= X) {
    const bool transposes = order_ == Order::k_contiguous;
    const int thread = threadIdx.x;
    const int along = order_ == Order::x_contiguous ? thread : 4 * thread;
    const int own_x = transposes ? thread / kRun : along % X;
    own_k_ = transposes ? thread % kRun : along / X;
    x += own_x, k += own_k_;
    from_ = factor.data + (transposes ? x * stride_ + k : k * stride_ + x);
    to_ = static_cast<unsigned>(__cvta_generic_to_shared(staged + own_k_ * kPitch + own_x));
    live_x_ = static_cast<int>(min(live, Size{X})) - own_x;
  }

  __device__ void copy_next(int stage, int live_k) {
    if (whole_ && live_k == Tile::kDepth) {
      copy_in_order<true>(stage, live_k);
    } else {
      copy_in_order<false>(stage, live_k);
    }
  }

 private:
  static constexpr int kPitch = X + 4;
  static constexpr int kRun = 8;  // of k that neighbouring lanes fetch: one sector

  template <bool kWhole>
  __device__ void copy_in_order(int stage, int live_k) {
    constexpr int kThreads = Tile::kThreads;
    if (order_ == Order::k_contiguous) {
      copy<kWhole, kRun, kThreads / kRun, 1>(stage, live_k, 1, stride_);
    } else if (order_ == Order::x_contiguous) {
      copy<kWhole, kThreads / X, X, 1>(stage, live_k, stride_, 1);
    } else {
      copy<kWhole, 4 * kThreads / X, X, 4>(stage, live_k, stride_, 1);
    }
  }

  // The block covers kSpanK × kSpanX at a time, and each thread kWidth positions of x.
  template <bool kWhole, int kSpanK, int kSpanX, int kWidth>
  __device__ void copy(int stage, int live_k, Size k_step, Size x_step) {
    const unsigned to = to_ + 4 * stage * Tile::kStageFloats;
    const float* line = from_;
#pragma unroll
    for (int x = 0; x < X; x += kSpanX, line += kSpanX * x_step) {
      const float* from = line;
#pragma unroll
      for (int k = 0; k < Tile::kDepth; k += kSpanK, from += kSpanK * k_step) {
        const int live = own_k_ + k < live_k ? min(max(live_x_ - x, 0), kWidth) : 0;
        copy_async<kWhole, kWidth>(to + 4 * (k * kPitch + x), from, live);
      }
    }
    from_ += Tile::kDepth * k_step;
  }

  template <bool kWhole, int kWidth>
  __device__ static void copy_async(unsigned to, const float* from, int live) {
    if constexpr (kWhole && kWidth == 4) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
    } else if constexpr (kWhole) {
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
    } else if constexpr (kWidth == 4) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                   "r"(4 * live)
                   : "memory");
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from),
                   "r"(4 * live)
                   : "memory");
    }
  }

  const float* from_;
  Size stride_;
  Order order_;
  bool whole_;
  unsigned to_;
  int own_k_;
  int live_x_;
};

// Where a tile lies along one axis of the product.
struct TileSpan {
  Size first;
  Size live;  // positions from `first` to the product's edge
};

// sums += Σ a(row, k)·b(col, k) over k from `begin` to `end`. `shared` has kSharedFloats, and is
// free again on return.
template <class Tile>
__device__ __forceinline__ void add_tile_product(typename Tile::Sums& sums, const Factor& a,
                                                 TileSpan rows, const Factor& b, TileSpan cols,
                                                 Size begin, Size end, float* shared) {
  constexpr int kDepth = Tile::kDepth;
  constexpr int kStages = Tile::kStages;
  float* const shared_b = shared + kDepth * Tile::kPitchM;
  StageCopier<Tile, Tile::kM> copier_a(a, rows.first, begin, rows.live, shared);
  StageCopier<Tile, Tile::kN> copier_b(b, cols.first, begin, cols.live, shared_b);
  Size uncopied = end - begin;
  int filled = 0;
  const auto fill_stage = [&] {
    if (uncopied > 0) {
      const int live = static_cast<int>(min(uncopied, Size{kDepth}));
      copier_a.copy_next(filled, live);
      copier_b.copy_next(filled, live);
    }
    uncopied -= kDepth;
    filled = filled + 1 == kStages ? 0 : filled + 1;
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  const auto await_stage = [] {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    __syncthreads();
  };

  // The values of the next k load while those of this one multiply.
  float from_a[2][Tile::kThreadM];
  float from_b[2][Tile::kThreadN];
  int stage = 0;
  const auto load = [&](int k) {
    const int offset = stage * Tile::kStageFloats;
#pragma unroll
    for (int i = 0; i < Tile::kThreadM; i += 4)
      load_four(&from_a[k % 2][i], shared + offset + k * Tile::kPitchM + Tile::row(i));
#pragma unroll
    for (int j = 0; j < Tile::kThreadN; j += 4)
      load_four(&from_b[k % 2][j], shared_b + offset + k * Tile::kPitchN + Tile::col(j));
  };

#pragma unroll 1
  for (int ahead = 1; ahead < kStages; ++ahead) fill_stage();
  await_stage();
  load(0);
#pragma unroll 1
  while (uncopied > -(kStages - 1) * kDepth) {
    // Every thread loaded its last values from this stage before the latest barrier.
    fill_stage();
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      if (k + 1 == kDepth) {
        await_stage();
        stage = stage + 1 == kStages ? 0 : stage + 1;
      }
      load((k + 1) % kDepth);
      // Back and forth, so that each FMA shares an operand with the one before.
#pragma unroll
      for (int j = 0; j < Tile::kThreadN; ++j) {
#pragma unroll
        for (int step = 0; step < Tile::kThreadM; ++step) {
          const int i = j % 2 == 0 ? step : Tile::kThreadM - 1 - step;
          sums[i][j] = fmaf(from_a[k % 2][i], from_b[k % 2][j], sums[i][j]);
        }
      }
    }
  }
  __syncthreads();
}

}  // namespace kassay::cuda
