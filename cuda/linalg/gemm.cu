// gemm: a block for each tile of c. Where the tiles would leave much of the GPU idle in their last
// wave, each is cut into slices of k. A slice goes on from the sums that the one before left in
// the workspace, so the order of the terms, and with it every bit, stays the same.
#include <cuda_runtime_api.h>

#include "cuda/common/real_setting.hpp"
#include "cuda/linalg/dataflow.cuh"
#include "cuda/linalg/matrix.hpp"
#include "cuda/linalg/tile_product.cuh"
#include "kassay/kernels/linalg.h"

namespace kassay::cuda {
namespace {

using Large = Tiling<128, 128, 16, 8, 16, 3>;
using Medium = Tiling<64, 64, 8, 4, 16, 3>;
using Small = Tiling<32, 32, 4, 4, 16, 4>;
constexpr int kThreadsOnMultiprocessor = 256;  // of the large tiling, which takes 255 registers

// A tiling needs about a tile for each multiprocessor to beat the next smaller one.
constexpr Size kFewestTiles = 100;
// Tiles are taken in bands of this many rows, so that those in flight share their factors in L2.
constexpr int kBand = 16;
constexpr int kMostSlices = 8;
// What it costs to hand sums on, in steps of k.
constexpr Size kHandOverCost = 32;

struct Slices {
  Size count = 1;
  Size length = 0;
  float* sums = nullptr;
  Counter* counters = nullptr;  // for each tile its finished slices, and then the tickets
};

// Each warp passes its sums through shared memory, 16 rows at a time, so that c and e are
// accessed in whole lines at any alignment.
template <class Tile>
__device__ void finish_tile(const typename Tile::Sums& sums, const Product& p, Size first_row,
                            Size first_col, float* shared) {
  constexpr int kRows = 16;
  constexpr int kBatch = 8;  // rows whose loads are in flight together
  float* const own = shared + threadIdx.x / kWarp * kRows * Tile::kWarpN;
  const int lane = threadIdx.x % kWarp;
#pragma unroll
  for (int group = 0; group < Tile::kThreadM / 4; ++group) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::kThreadN; j += 4) {
        store_four(own + (Tile::lane_row() + i) * Tile::kWarpN + Tile::lane_col() + 8 * j,
                   &sums[4 * group + i][j]);
      }
    }
    __syncwarp();
#pragma unroll 1
    for (int part = 0; part < kRows / kBatch * Tile::kWarpN / kWarp; ++part) {
      const int own_row = part % (kRows / kBatch) * kBatch;
      const int own_col = part / (kRows / kBatch) * kWarp + lane;
      const Size row = first_row + Tile::warp_row() + group * kRows + own_row;
      const Size col = first_col + Tile::warp_col() + own_col;
      const int begin = p.lower ? static_cast<int>(min(max(col - row, Size{0}), Size{kBatch})) : 0;
      const int end = col < p.n ? static_cast<int>(min(p.m - row, Size{kBatch})) : 0;
      float* const c = p.c.data + row * p.c.stride + col;
      const float* const e = p.e.data + row * p.e.stride + col;
      float results[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const bool live = i >= begin && i < end;
        const float factor = live && p.e.data != nullptr ? e[i * p.e.stride] : 1.0F;
        const float old = live && p.beta != 0 ? c[i * p.c.stride] : 0.0F;
        results[i] =
            fmaf(p.beta, old, p.alpha * own[(own_row + i) * Tile::kWarpN + own_col] * factor);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (i >= begin && i < end) c[i * p.c.stride] = results[i];
      }
    }
  }
}

// Calls visit(four of the thread's sums, their place among the tile's).
template <class Tile, class Visit>
__device__ void for_each_pack(typename Tile::Sums& sums, float* tile, Visit visit) {
#pragma unroll
  for (int index = 0; index < Tile::kThreadM * Tile::kThreadN; index += 4) {
    visit(&sums[index / Tile::kThreadN][index % Tile::kThreadN],
          tile + index * Tile::kThreads + 4 * threadIdx.x);
  }
}

template <class Tile, bool kSliced>
__global__ void __launch_bounds__(Tile::kThreads)
    gemm_kernel(Product p, Factor a, Factor b, unsigned tile_rows, unsigned tile_cols,
                Slices slices) {
  extern __shared__ __align__(16) float shared[];
  const unsigned tiles = tile_rows * tile_cols;
  const bool sliced = kSliced && slices.count > 1;
  const unsigned task = sliced ? take_ticket(slices.counters + tiles) : blockIdx.x;
  const unsigned slice = task / tiles;
  const unsigned tile = task % tiles;
  const unsigned band = tile / tile_cols / kBand * kBand;
  const unsigned height = min(tile_rows - band, kBand);
  const Size row = Size{band + (tile - band * tile_cols) % height} * Tile::kM;
  const Size col = Size{(tile - band * tile_cols) / height} * Tile::kN;
  if (p.lower && col >= row + Tile::kM) return;

  typename Tile::Sums sums = {};
  float* const handed = slices.sums + Size{tile} * Tile::kM * Tile::kN;
  if (sliced && slice > 0) {
    if (threadIdx.x == 0) await_past(slices.counters + tile, slice - 1);
    __syncthreads();
    for_each_pack<Tile>(sums, handed, [](float* own, float* kept) { load_four(own, kept); });
  }
  const Size begin = slice * slices.length;
  add_tile_product<Tile>(sums, a, {row, p.m - row}, b, {col, p.n - col}, begin,
                         min(begin + slices.length, p.k), shared);
  if (sliced && slice + 1 < slices.count) {
    for_each_pack<Tile>(sums, handed, [](float* own, float* kept) { store_four(kept, own); });
    publish(slices.counters + tile, slice + 1);
    return;
  }
  finish_tile<Tile>(sums, p, row, col, shared);
}

Factor factor_of(Block block, bool x_contiguous) {
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(block.data) % 16 == 0 && block.stride % 4 == 0;
  return {block.data, block.stride,
          !x_contiguous ? Order::k_contiguous
          : aligned     ? Order::x_in_aligned_packs
                        : Order::x_contiguous};
}

template <class Tile>
Size tile_count(const Product& p) {
  return ceil_div(p.m, Tile::kM) * ceil_div(p.n, Tile::kN);
}

// Whether there are enough tiles, and the next smaller ones would not waste far less on the edges.
template <class Tile, class Smaller>
bool suits(const Product& p) {
  return tile_count<Tile>(p) >= kFewestTiles && tile_count<Smaller>(p) > 3 * tile_count<Tile>(p);
}

template <class Tile, bool kSliced = false>
void launch_tiles(const Call& call, const Product& p, const Slices& slices) {
  constexpr std::size_t kBytes = Tile::kSharedFloats * sizeof(float);
  constexpr auto kKernel = gemm_kernel<Tile, kSliced>;
  if (kBytes > 47 * 1024)
    cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes);
  call.launch(kKernel, {tile_count<Tile>(p) * slices.count, Tile::kThreads, 1, kBytes}, p,
              factor_of(p.a, p.trans_a), factor_of(p.b, !p.trans_b),
              static_cast<unsigned>(ceil_div(p.m, Tile::kM)),
              static_cast<unsigned>(ceil_div(p.n, Tile::kN)), slices);
}

// The number of slices with which the last wave ends soonest.
template <class Tile>
Slices plan_slices(const Product& p) {
  int device = 0;
  int multiprocessors = 1;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  const Size tiles = tile_count<Tile>(p);
  const Size resident = multiprocessors * kThreadsOnMultiprocessor / Tile::kThreads;
  const auto time = [&](const Slices& slices) {
    return ceil_div(tiles * slices.count, resident) * (slices.length + kHandOverCost);
  };
  Slices best{1, p.k};
  // With fewer tiles, a slice would only wait for the one before.
  if (p.lower || tiles <= resident || p.k == 0) return best;
  for (int count = 2; count <= kMostSlices; ++count) {
    const Size length = ceil_div(ceil_div(p.k, count), Tile::kDepth) * Tile::kDepth;
    const Slices other{ceil_div(p.k, length), length};
    // It must gain enough to be worth the workspace.
    if (time(other) < time(best) - time(best) / 50) best = other;
  }
  return best;
}

void gemm(const kassay_gemm_args& args, Call& call) {
  Product p{.trans_a = args.trans_a != 0, .trans_b = args.trans_b != 0, .lower = args.lower != 0};
  const Operand a = call.input("a", args.a, {kAny, kAny}, kF32);
  p.m = p.trans_a ? a.cols : a.rows;
  p.k = p.trans_a ? a.rows : a.cols;
  const Operand b =
      call.input("b", args.b, {p.trans_b ? kAny : p.k, p.trans_b ? p.k : kAny}, kF32);
  p.n = p.trans_b ? b.rows : b.cols;
  p.a = Block::of(a);
  p.b = Block::of(b);
  p.e = Block::of(call.input("e", args.e, {p.m, p.n}, kOptionalF32));
  p.c = Block::of(call.output("c", args.c, {p.m, p.n}, kF32));
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  p.alpha = real_setting("alpha", args.alpha, kLowest);
  p.beta = real_setting("beta", args.beta, kLowest);

  Slices slices = suits<Large, Medium>(p) ? plan_slices<Large>(p) : Slices{};
  if (slices.count == 1) {
    if (call.ready()) run_product(call, p);
    return;
  }
  const Size tiles = tile_count<Large>(p);
  slices.sums = call.scratch(tiles * Large::kM * Large::kN);
  slices.counters = scratch_counters(call, tiles + 1);
  if (!call.ready()) return;
  clear_counters(call, slices.counters, tiles + 1);
  launch_tiles<Large, true>(call, p, slices);
}

}  // namespace

void run_product(const Call& call, const Product& p) {
  const Slices whole{1, p.k};
  if (suits<Large, Medium>(p)) {
    launch_tiles<Large, true>(call, p, whole);
  } else if (suits<Medium, Small>(p)) {
    launch_tiles<Medium>(call, p, whole);
  } else {
    launch_tiles<Small>(call, p, whole);
  }
}

}  // namespace kassay::cuda

KASSAY_EXPORT(gemm)
