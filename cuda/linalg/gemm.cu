// gemm: a block for each large tile of c, unless the tiles of fitted_gemm.cu would be faster.
//
// With few rows, a long sum has too few tiles to fill the GPU. So it is cut into slices, which each
// start from zero and are added in order. They depend on n and k alone, so a row has the same bits
// whether blocks take them side by side or one after the other.
//
// Where the tiles would leave much of the GPU idle in their last wave, each slice is cut into
// parts. A part goes on from the sums that the one before left in the workspace, so the order of
// the terms, and with it every bit, stays the same.
//
// Reference: reference/linalg/gemm.hpp
// Contract: contracts/ops/linalg/gemm.cpp
// Check: kassay check gemm
#include <cuda_runtime_api.h>

#include <bit>
#include <utility>

#include "cuda/common/dataflow.cuh"
#include "cuda/common/real_setting.hpp"
#include "cuda/common/view.cuh"
#include "cuda/linalg/fitted_tile.cuh"
#include "cuda/linalg/gemm_parts.cuh"
#include "cuda/linalg/tile_product.cuh"
#include "kassay/kernels/linalg.h"

namespace kassay::cuda {
namespace {

using Large = Tiling<128, 128, 16, 8, 16, 3>;
constexpr int kLargeOnMultiprocessor = 2;  // blocks, as their registers allow

constexpr int kMostParts = 8;  // of a whole sum
constexpr Size kTileFloats = Large::kM * Large::kN;

// How blocks share a large tile: one for each part of each slice.
struct Relay {
  Slices slices;
  bool side_by_side = false;  // each slice leaves its own sums, for a second launch to add
  unsigned parts = 1;
  Size part_length = slices.length;
  float* of_slices = nullptr;
  float* of_parts = nullptr;
  Counter* counters = nullptr;  // for each tile its finished blocks, and then the tickets

  [[nodiscard]] __host__ __device__ Size turns() const { return slices.count * parts; }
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
  const bool is_plain = p.beta == 0 && p.e.data == nullptr && !p.lower && corner.row == owned.row &&
                        corner.col == owned.col;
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
    if (is_plain) {
      float* c = p.c.data + (corner.row + Tile::warp_row() + group * kRows) * p.c.stride +
                 corner.col + Tile::warp_col() + lane;
#pragma unroll 4
      for (int row = 0; row < kRows; ++row, c = anchored(c + p.c.stride)) {
#pragma unroll
        for (int col = 0; col < Tile::kWarpN; col += kWarp)
          c[col] = result_of(p, own[row * Tile::kWarpN + col + (lane ^ 1)], 1, 0);
      }
      continue;
    }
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
        results[i] = result_of(p, own[(own_row + i) * Tile::kWarpN + (own_col ^ 1)], factor, old);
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

// One block's work. A tile at an edge moves inwards until it is whole, and writes only the part
// that is its own.
struct Task {
  unsigned tile, turn, slice, part;
  Corner owned, corner;

  __device__ Task(const Product& p, unsigned tiles, const Relay& relay, unsigned index)
      : tile(index % tiles),
        turn(index / tiles),
        slice(turn / relay.parts),
        part(turn % relay.parts),
        owned(corner_of(p, tile, Large::kM, Large::kN)),
        corner{min(owned.row, p.m - Large::kM), min(owned.col, p.n - Large::kN)} {}

  __device__ void await_turn(const Relay& relay) const {
    if (threadIdx.x == 0) await_past(relay.counters + tile, turn - 1);
    __syncthreads();
  }
};

// Adds the slices before to the sums at the end of a slice. False if they are then for a later
// block.
__device__ __forceinline__ bool ends_relay(Large::Sums& sums, const Relay& relay,
                                           const Task& task) {
  const bool ends_slice = task.part + 1 == relay.parts;
  float* const handed = (ends_slice ? relay.of_slices : relay.of_parts) + task.tile * kTileFloats;
  // Even a part that starts from zero waits, since the one before may still read of_parts.
  if (task.part == 0 && task.slice > 0) task.await_turn(relay);
  if (ends_slice && task.slice > 0) {
    for_each_pack<Large>(sums, handed, [](float* own, float* kept) {
      float before[4];
      load_crossed(before, kept);
#pragma unroll
      for (int i = 0; i < 4; ++i) own[i] += before[i];
    });
  }
  if (task.turn + 1 == relay.turns()) return true;
  for_each_pack<Large>(sums, handed, [](float* own, float* kept) { store_crossed(kept, own); });
  publish(relay.counters + task.tile, task.turn + 1);
  return false;
}

template <Order kOrderA, Order kOrderB>
__global__ void __launch_bounds__(Large::kThreads, kLargeOnMultiprocessor)
    large_kernel(Product p, Factor a, Factor b, unsigned tiles, Relay relay) {
  extern __shared__ __align__(16) float stages[];
  unsigned index = relay.counters != nullptr ? take_ticket(relay.counters + tiles) : blockIdx.x;
  Task task(p, tiles, relay, index);
  if (p.lower && task.owned.col >= task.owned.row + Large::kM) return;

  Large::Sums sums = {};
  if (task.part > 0) {
    task.await_turn(relay);
    for_each_pack<Large>(sums, relay.of_parts + task.tile * kTileFloats,
                         [](float* own, float* kept) { load_crossed(own, kept); });
  }
  const Size slice_begin = task.slice * relay.slices.length;
  const Size slice_end = min(slice_begin + relay.slices.length, p.k);
  const Size begin = min(slice_begin + task.part * relay.part_length, slice_end);
  add_tile_product<Large, WholeCopier<Large, Large::kM, kOrderA>,
                   WholeCopier<Large, Large::kN, kOrderB>>(
      sums, a, {task.corner.row, Large::kM}, b, {task.corner.col, Large::kN}, begin,
      min(begin + relay.part_length, slice_end), stages);
  // Worked out again, which leaves the loop all the registers.
  asm volatile("" : "+r"(index));
  task = Task(p, tiles, relay, index);
  if (relay.side_by_side) {
    p = slice_of(p, relay.of_slices, task.slice);
  } else if (!ends_relay(sums, relay, task)) {
    return;
  }
  finish_tile<Large>(sums, p, task.corner, task.owned, stages);
}

Size tile_count(const Product& p) { return ceil_div(p.m, Large::kM) * ceil_div(p.n, Large::kN); }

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

void launch_large(const Call& call, const Product& p, const Relay& relay) {
  const Slices& slices = relay.slices;
  const auto [a, b] = factors_of(p);
  const auto kernel = a.order == Order::x_contiguous || b.order == Order::x_contiguous
                          ? large_kernel_for<Order::x_contiguous>(p)
                          : large_kernel_for<Order::x_in_aligned_packs>(p);
  constexpr std::size_t kBytes = Large::kSharedFloats * sizeof(float);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes);
  const Size tiles = tile_count(p);
  if (relay.counters != nullptr) clear_counters(call, relay.counters, tiles + 1);
  call.launch(kernel, {tiles * relay.turns(), Large::kThreads, 1, kBytes}, p, a, b,
              static_cast<unsigned>(tiles), relay);
  if (relay.side_by_side) add_slices(call, p, relay.of_slices, slices.count);
}

// Enough slices for one row of c to fill the GPU, unless they would be too short. The usual shapes
// fill it most evenly with a power of two.
Slices slices_of(const Product& p) {
  constexpr Size kShortSum = 1024;
  constexpr Size kMost = 256;
  constexpr Size kColumnsToFill = 65536;
  if (p.k <= kShortSum || p.n == 0) return {1, p.k};
  // The wider the product, the more its speed with many rows counts.
  const Size least = p.n < Large::kN ? 192 : p.n <= 512 ? 384 : 768;
  const auto count = static_cast<Size>(
      std::bit_floor<std::uint64_t>(std::min({p.k / least, ceil_div(kColumnsToFill, p.n), kMost})));
  if (count == 1) return {1, p.k};
  const Size length = ceil_div(p.k, count * kMostFittedDepth) * kMostFittedDepth;
  return {ceil_div(p.k, length), length};
}

Size resident_blocks() {
  return std::max<Size>(multiprocessor_count(), 1) * kLargeOnMultiprocessor;
}

// An estimate in ns, as on an H200. A block takes nearly as long alone as beside another.
double time_of(const Product& p, const Relay& relay, Size resident) {
  constexpr double kStep = 161.5;
  constexpr double kLaunch = 5100;  // more than for fitted tiles
  constexpr double kBlock = 4850;   // to start, and to hand its sums on
  constexpr double kWait = 2150;    // for a slice that runs at the same time
  if (p.m < Large::kM || p.n < Large::kN) return kInfinity;
  const Size blocks = tile_count(p) * relay.turns();
  const Size steps = ceil_div(relay.part_length, Large::kDepth) * Large::kDepth;
  const Size waits = (std::min(blocks, resident) - 1) / tile_count(p);
  return kLaunch + ceil_div(blocks, resident) * (kStep * steps + kBlock) +
         (relay.side_by_side ? time_to_add(p, relay.slices.count) : kWait * waits);
}

// The relay with which the last wave ends soonest.
Relay plan_relay(const Product& p, const Slices& slices) {
  const Size resident = resident_blocks();
  Relay best{slices};
  const auto consider = [&](const Relay& other) {
    // It must gain enough to be worth the workspace.
    if (1.02 * time_of(p, other, resident) < time_of(p, best, resident)) best = other;
  };
  // With fewer tiles, a part would only wait for the one before.
  if (tile_count(p) <= resident) {
    if (slices.count > 1) consider({.slices = slices, .side_by_side = true});
  } else if (!p.lower) {
    for (unsigned parts = 2; parts * slices.count <= kMostParts; ++parts)
      consider(
          {.slices = slices,
           .parts = parts,
           .part_length = ceil_div(slices.length, Size{parts} * Large::kDepth) * Large::kDepth});
  }
  return best;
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

  const Slices slices = slices_of(p);
  Relay relay = plan_relay(p, slices);
  const FittedPlan fitted = plan_fitted(p, slices);
  if (fitted.time <= time_of(p, relay, resident_blocks())) {
    float* const sums = call.scratch(fitted.side_by_side ? slices.count * p.m * p.n : 0);
    if (call.ready()) launch_fitted(call, p, slices, fitted, sums);
    return;
  }
  if (relay.side_by_side) {
    relay.of_slices = call.scratch(slices.count * p.m * p.n);
  } else if (relay.turns() > 1) {
    relay.of_slices = call.scratch(slices.count > 1 ? tile_count(p) * kTileFloats : 0);
    relay.of_parts = call.scratch(relay.parts > 1 ? tile_count(p) * kTileFloats : 0);
    relay.counters = scratch_counters(call, tile_count(p) + 1);
  }
  if (call.ready()) launch_large(call, p, relay);
}

}  // namespace

void run_product(const Call& call, const Product& p) {
  const Slices whole{1, p.k};
  const FittedPlan fitted = plan_fitted(p, whole);
  if (time_of(p, {whole}, resident_blocks()) < fitted.time) return launch_large(call, p, {whole});
  launch_fitted(call, p, whole, fitted, nullptr);
}

}  // namespace kassay::cuda

KASSAY_EXPORT(gemm)
