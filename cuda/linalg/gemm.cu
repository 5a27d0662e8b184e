// gemm: a block for each tile of c. Where the tiles would leave much of the GPU idle in their last
// wave, each is cut into slices of k. A slice goes on from the sums that the one before left in
// the workspace, so the order of the terms, and with it every bit, stays the same.
//
// A narrow product with a long sum may have too few tiles for that. Its slices each start from
// zero, and are added in order. They depend on n and k alone, so a row has the same bits whether
// blocks take them side by side or one after the other.
//
// Reference: reference/linalg/gemm.hpp
// Contract: contracts/ops/linalg/gemm.cpp
// Check: kassay check gemm
#include <cuda_runtime_api.h>

#include <utility>

#include "cuda/common/dataflow.cuh"
#include "cuda/common/real_setting.hpp"
#include "cuda/linalg/matrix.hpp"
#include "cuda/linalg/tile_product.cuh"
#include "kassay/kernels/linalg.h"

namespace kassay::cuda {
namespace {

using Large = Tiling<128, 128, 16, 8, 16, 3>;
using Medium = Tiling<64, 64, 8, 4, 16, 3>;
using Small = Tiling<32, 32, 4, 4, 16, 4>;
constexpr int kLargeOnMultiprocessor = 2;  // blocks, as their registers allow

// A tiling needs about a tile for each multiprocessor to beat the next smaller one.
constexpr Size kFewestTiles = 100;
// Tiles are taken in bands of this many rows, so that those in flight share their factors in L2.
constexpr int kBand = 16;
constexpr int kMostSlices = 8;
constexpr int kAddingThreads = 64;
// What it costs to hand sums on, in steps of k.
constexpr Size kHandOverCost = 32;

struct Slices {
  Size count = 1;
  Size length = 0;
  bool apart = false;  // each starts from zero
  float* sums = nullptr;
  Counter* counters = nullptr;  // for each tile its finished slices, and then the tickets
};

struct Corner {
  Size row, col;
};

// Each warp passes its sums through shared memory, 16 rows at a time, so that c and e are
// accessed in whole lines at any alignment. It writes from `owned` on.
template <class Tile>
__device__ void finish_tile(const typename Tile::Sums& sums, const Product& p, Corner corner,
                            Corner owned, float* shared) {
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
        store_crossed(own + (Tile::lane_row() + i) * Tile::kWarpN + Tile::lane_col() + 8 * j,
                      &sums[4 * group + i][j]);
      }
    }
    __syncwarp();
#pragma unroll 1
    for (int part = 0; part < kRows / kBatch * Tile::kWarpN / kWarp; ++part) {
      const int own_row = part % (kRows / kBatch) * kBatch;
      const int own_col = part / (kRows / kBatch) * kWarp + lane;
      const Size row = corner.row + Tile::warp_row() + group * kRows + own_row;
      const Size col = corner.col + Tile::warp_col() + own_col;
      const Size top = p.lower ? max(owned.row, col) : owned.row;
      const int begin = static_cast<int>(min(max(top - row, Size{0}), Size{kBatch}));
      const int end =
          col >= owned.col && col < p.n ? static_cast<int>(min(p.m - row, Size{kBatch})) : 0;
      float* const c = p.c.data + row * p.c.stride + col;
      const float* const e = p.e.data + row * p.e.stride + col;
      float results[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const bool live = i >= begin && i < end;
        const float factor = live && p.e.data != nullptr ? e[i * p.e.stride] : 1.0F;
        const float old = live && p.beta != 0 ? c[i * p.c.stride] : 0.0F;
        results[i] =
            fmaf(p.beta, old, p.alpha * own[(own_row + i) * Tile::kWarpN + (own_col ^ 1)] * factor);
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

// The corner of a tile, counting down the columns of each band.
template <class Tile>
__device__ Corner corner_of(const Product& p, unsigned tile) {
  const unsigned tile_cols = ceil_div(p.n, Tile::kN);
  const unsigned band = tile / tile_cols / kBand * kBand;
  const unsigned height = min(ceil_div(p.m, Tile::kM) - band, Size{kBand});
  const unsigned within = tile - band * tile_cols;
  return {Size{band + within % height} * Tile::kM, Size{within / height} * Tile::kN};
}

// With room for their sums, each slice has a block of its own. With `InTurn`, one takes them all.
template <class Tile, bool InTurn>
__global__ void __launch_bounds__(Tile::kThreads)
    any_kernel(Product p, Factor a, Factor b, unsigned tiles, Slices slices) {
  __shared__ __align__(16) float shared[Tile::kSharedFloats];
  const Corner corner = corner_of<Tile>(p, blockIdx.x % tiles);
  if (p.lower && corner.col >= corner.row + Tile::kM) return;
  const auto add_slice = [&](typename Tile::Sums& sums, Size slice) {
    add_tile_product<Tile, AnyCopier<Tile, Tile::kM>, AnyCopier<Tile, Tile::kN>>(
        sums, a, {corner.row, p.m - corner.row}, b, {corner.col, p.n - corner.col},
        slice * slices.length, min((slice + 1) * slices.length, p.k), shared);
  };
  typename Tile::Sums sums = {};
  if constexpr (InTurn) {
    for (Size slice = 0; slice < slices.count; ++slice) {
      typename Tile::Sums own = {};
      add_slice(own, slice);
#pragma unroll
      for (int index = 0; index < Tile::kThreadM * Tile::kThreadN; ++index)
        sums[index / Tile::kThreadN][index % Tile::kThreadN] +=
            own[index / Tile::kThreadN][index % Tile::kThreadN];
    }
  } else {
    const Size slice = blockIdx.x / tiles;
    add_slice(sums, slice);
    if (slices.sums != nullptr)
      p = {.m = p.m, .n = p.n, .c = {slices.sums + slice * p.m * p.n, p.n}, .lower = p.lower};
  }
  finish_tile<Tile>(sums, p, corner, corner, shared);
}

// A thread adds the slices of one element.
__global__ void __launch_bounds__(kAddingThreads) add_slices_kernel(Product p, Slices slices) {
  constexpr int kInFlight = 32;
  const Size element = Size{blockIdx.x} * kAddingThreads + threadIdx.x;
  const Size row = element / p.n;
  const Size col = element - row * p.n;
  if (row >= p.m || (p.lower && col > row)) return;
  float* const c = p.c.data + row * p.c.stride + col;
  const float factor = p.e.data != nullptr ? p.e.data[row * p.e.stride + col] : 1.0F;
  const float old = p.beta != 0 ? *c : 0.0F;
  float sum = 0.0F;
  const float* next = slices.sums + element;
  for (int left = static_cast<int>(slices.count); left > 0; left -= kInFlight) {
    float terms[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k, next += p.m * p.n) terms[k] = k < left ? *next : 0.0F;
#pragma unroll
    for (const float term : terms) sum += term;
  }
  *c = fmaf(p.beta, old, p.alpha * sum * factor);
}

// A tile at an edge moves inwards until it is whole, and writes only the part that is its own.
template <Order kOrderA, Order kOrderB>
__global__ void __launch_bounds__(Large::kThreads, kLargeOnMultiprocessor)
    large_kernel(Product p, Factor a, Factor b, unsigned tiles, Slices slices) {
  extern __shared__ __align__(16) float stages[];
  const unsigned task = slices.count > 1 ? take_ticket(slices.counters + tiles) : blockIdx.x;
  const unsigned slice = task / tiles;
  const unsigned tile = task % tiles;
  const Corner owned = corner_of<Large>(p, tile);
  if (p.lower && owned.col >= owned.row + Large::kM) return;
  const Corner corner{min(owned.row, p.m - Large::kM), min(owned.col, p.n - Large::kN)};

  Large::Sums sums = {};
  float* const handed = slices.sums + Size{tile} * Large::kM * Large::kN;
  const auto await_slice_before = [&] {
    if (threadIdx.x == 0) await_past(slices.counters + tile, slice - 1);
    __syncthreads();
  };
  if (slice > 0 && !slices.apart) {
    await_slice_before();
    for_each_pack<Large>(sums, handed, [](float* own, float* kept) { load_crossed(own, kept); });
  }
  const Size begin = slice * slices.length;
  add_tile_product<Large, WholeCopier<Large, Large::kM, kOrderA>,
                   WholeCopier<Large, Large::kN, kOrderB>>(sums, a, {corner.row, Large::kM}, b,
                                                           {corner.col, Large::kN}, begin,
                                                           min(begin + slices.length, p.k), stages);
  if (slices.apart) {
    if (slice > 0) await_slice_before();
    for_each_pack<Large>(sums, handed, [&](float* own, float* kept) {
      float before[4] = {};
      if (slice > 0) load_crossed(before, kept);
#pragma unroll
      for (int i = 0; i < 4; ++i) own[i] += before[i];
    });
  }
  if (slice + 1 < slices.count) {
    for_each_pack<Large>(sums, handed, [](float* own, float* kept) { store_crossed(kept, own); });
    publish(slices.counters + tile, slice + 1);
    return;
  }
  finish_tile<Large>(sums, p, corner, owned, stages);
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

// With few tiles, the last wave decides: a large tile takes about as long as 10/3 medium ones.
bool is_large(const Product& p) {
  if (!suits<Large, Medium>(p) || p.m < Large::kM || p.n < Large::kN) return false;
  const Size multiprocessors = multiprocessor_count();
  const Size waves = ceil_div(tile_count<Large>(p), multiprocessors);
  return waves > kLargeOnMultiprocessor ||
         10 * waves <= 3 * ceil_div(tile_count<Medium>(p), multiprocessors);
}

// Both factors are copied in packs or neither is, which saves kernels.
std::pair<Factor, Factor> factors_of(const Product& p) {
  const auto in_packs = [](Block block, Size extent) {
    return reinterpret_cast<std::uintptr_t>(block.data) % 16 == 0 && block.stride % 4 == 0 &&
           extent % 4 == 0;
  };
  const Order along = (!p.trans_a || in_packs(p.a, p.m)) && (p.trans_b || in_packs(p.b, p.n))
                          ? Order::x_in_aligned_packs
                          : Order::x_contiguous;
  return {{p.a.data, p.a.stride, p.trans_a ? along : Order::k_contiguous},
          {p.b.data, p.b.stride, p.trans_b ? Order::k_contiguous : along}};
}

template <Order kAlong>
auto large_kernel_for(const Product& p) {
  constexpr Order kAcross = Order::k_contiguous;
  if (p.trans_a) return p.trans_b ? large_kernel<kAlong, kAcross> : large_kernel<kAlong, kAlong>;
  return p.trans_b ? large_kernel<kAcross, kAcross> : large_kernel<kAcross, kAlong>;
}

template <class Tile, bool InTurn = false>
void launch_any(const Call& call, const Product& p, const Slices& slices) {
  const auto [a, b] = factors_of(p);
  const Size tiles = tile_count<Tile>(p);
  call.launch(any_kernel<Tile, InTurn>, {tiles * (InTurn ? 1 : slices.count), Tile::kThreads}, p, a,
              b, static_cast<unsigned>(tiles), slices);
}

void launch_large(const Call& call, const Product& p, const Slices& slices) {
  const auto [a, b] = factors_of(p);
  const auto kernel = a.order == Order::x_contiguous || b.order == Order::x_contiguous
                          ? large_kernel_for<Order::x_contiguous>(p)
                          : large_kernel_for<Order::x_in_aligned_packs>(p);
  constexpr std::size_t kBytes = Large::kSharedFloats * sizeof(float);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes);
  const Size tiles = tile_count<Large>(p);
  if (slices.count > 1) clear_counters(call, slices.counters, tiles + 1);
  call.launch(kernel, {tiles * slices.count, Large::kThreads, 1, kBytes}, p, a, b,
              static_cast<unsigned>(tiles), slices);
}

// The number of slices with which the last wave ends soonest.
Slices plan_slices(const Product& p) {
  const Size tiles = tile_count<Large>(p);
  const Size resident = multiprocessor_count() * kLargeOnMultiprocessor;
  const auto time = [&](const Slices& slices) {
    return ceil_div(tiles * slices.count, resident) * (slices.length + kHandOverCost);
  };
  Slices best{1, p.k};
  // With fewer tiles, a slice would only wait for the one before.
  if (p.lower || tiles <= resident || p.k == 0) return best;
  for (int count = 2; count <= kMostSlices; ++count) {
    const Size length = ceil_div(ceil_div(p.k, count), Large::kDepth) * Large::kDepth;
    const Slices other{ceil_div(p.k, length), length};
    // It must gain enough to be worth the workspace.
    if (time(other) < time(best) - time(best) / 50) best = other;
  }
  return best;
}

// One slice unless the product is narrow and its sum long.
Slices slices_apart(const Product& p) {
  constexpr Size kWidest = 512;
  constexpr Size kMost = 128;
  // The wider the product, the more it costs to hand its sums on.
  const Size least = 2 * Large::kN * ceil_div(p.n, Large::kN);
  if (p.n == 0 || p.n > kWidest || p.k < 4 * least) return {1, p.k};
  const Size length = std::max(least, ceil_div(p.k, kMost * Large::kDepth) * Large::kDepth);
  return {ceil_div(p.k, length), length, true};
}

void multiply_in_any_tiles(Call& call, const Product& p, Slices slices) {
  constexpr Size kTilesToFill = 512;
  if (tile_count<Medium>(p) >= kTilesToFill) {
    if (call.ready()) launch_any<Medium, true>(call, p, slices);
    return;
  }
  slices.sums = call.scratch(slices.count * p.m * p.n);
  if (!call.ready()) return;
  const bool is_medium = tile_count<Medium>(p) * slices.count >= kTilesToFill &&
                         tile_count<Small>(p) > 3 * tile_count<Medium>(p);
  (is_medium ? launch_any<Medium> : launch_any<Small>)(call, p, slices);
  call.launch(add_slices_kernel, {ceil_div(p.m * p.n, kAddingThreads), kAddingThreads}, p, slices);
}

void gemm(const kassay_gemm_args& args, Call& call) {
  Product p{.trans_a = args.trans_a != 0, .trans_b = args.trans_b != 0, .lower = args.lower != 0};
  const Tensor a = call.input("a", args.a, {kAny, kAny}, kF32);
  p.m = p.trans_a ? a.cols : a.rows;
  p.k = p.trans_a ? a.rows : a.cols;
  if (p.k > Size{1} << 32) refuse("a has more than 2^32 terms to a sum");
  const Tensor b = call.input("b", args.b, {p.trans_b ? kAny : p.k, p.trans_b ? p.k : kAny}, kF32);
  p.n = p.trans_b ? b.rows : b.cols;
  p.a = Block::of(a);
  p.b = Block::of(b);
  p.e = Block::of(call.input("e", args.e, {p.m, p.n}, kOptionalF32));
  p.c = Block::of(call.output("c", args.c, {p.m, p.n}, kF32));
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  p.alpha = real_setting("alpha", args.alpha, kLowest);
  p.beta = real_setting("beta", args.beta, kLowest);

  Slices slices = slices_apart(p);
  if (slices.apart && !is_large(p)) return multiply_in_any_tiles(call, p, slices);
  if (!slices.apart && is_large(p)) slices = plan_slices(p);
  if (slices.count == 1) {
    if (call.ready()) run_product(call, p);
    return;
  }
  const Size tiles = tile_count<Large>(p);
  slices.sums = call.scratch(tiles * Large::kM * Large::kN);
  slices.counters = scratch_counters(call, tiles + 1);
  if (call.ready()) launch_large(call, p, slices);
}

}  // namespace

void run_product(const Call& call, const Product& p) {
  if (is_large(p)) return launch_large(call, p, {1, p.k});
  if (suits<Medium, Small>(p)) return launch_any<Medium>(call, p, {1, p.k});
  launch_any<Small>(call, p, {1, p.k});
}

}  // namespace kassay::cuda

KASSAY_EXPORT(gemm)
