// A warp scans a run of 1024 elements in registers, and up to eight warps make a tile. A longer row
// takes one pass too: each tile publishes its sum, and the last of every 128 that of its group. A
// tile adds up the groups before it and the tiles before it in its own, always in the same order.
// Blocks that wait load nothing, so each first asks L2 for a later tile.
//
// Reference: reference/select/rows.hpp
// Contract: contracts/ops/select/rows.cpp
// Check: kassay check cumsum

#include "cuda/common/any_layout.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kHeld = 32;
constexpr int kRun = kHeld * kWarp;
constexpr int kWarps = 8;
constexpr int kGroup = 128;
constexpr Size kBytesAhead = 4 << 20;
constexpr int kLineBytes = 128;

// A sum with a mark that it is there. One word needs no fence.
using Cell = unsigned long long;

__device__ void publish(Cell* cell, float sum) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(cell),
               "l"(Cell{1} << 32 | __float_as_uint(sum))
               : "memory");
}

// By a warp, which waits for them.
__device__ float sum_of_cells(const Cell* cells, Size count) {
  constexpr int kAtOnce = 4;
  float sum = 0;
  for (Size first = threadIdx.x % kWarp; first < count; first += kAtOnce * kWarp) {
    auto own =
        generate<kAtOnce>([&](int j) { return first + j * kWarp < count ? 0 : Cell{1} << 32; });
    while ((own[0] & own[1] & own[2] & own[3]) >> 32 == 0) {
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        if (own[j] == 0)
          asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];"
                       : "=l"(own[j])
                       : "l"(cells + first + j * kWarp)
                       : "memory");
      }
    }
#pragma unroll
    for (const Cell cell : own.items) sum += __uint_as_float(static_cast<std::uint32_t>(cell));
  }
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2)
    sum += __shfl_xor_sync(kAllLanes, sum, distance);
  return sum;
}

struct LongRows {
  Size tiles;  // of a row
  Divisor by_tiles;
  Cell* cells;  // a counter; then for each row, its tiles' and its groups'

  [[nodiscard]] __host__ __device__ Size cells_of_row() const { return tiles + tiles / kGroup; }

  // Tiles are handed out in order, so that those which one waits for are running.
  __device__ Size take_tile() const {
    __shared__ Size ticket;
    if (threadIdx.x == 0) ticket = static_cast<Size>(atomicAdd(cells, 1));
    __syncthreads();
    return ticket;
  }

  __device__ float sum_before(Size row, Size tile, float own) const {
    __shared__ float parts[2];
    Cell* const of_tiles = cells + 1 + row * cells_of_row();
    const int warp = threadIdx.x / kWarp;
    const int in_group = tile % kGroup;
    if (threadIdx.x == 0) publish(of_tiles + tile, own);
    if (warp < 2) {
      const float sum = warp == 0 ? sum_of_cells(of_tiles + tile - in_group, in_group)
                                  : sum_of_cells(of_tiles + tiles, tile / kGroup);
      if (threadIdx.x == 0 && in_group == kGroup - 1)
        publish(of_tiles + tiles + tile / kGroup, sum + own);
      if (threadIdx.x % kWarp == 0) parts[warp] = sum;
    }
    __syncthreads();
    return parts[1] + parts[0];
  }
};

__global__ void __launch_bounds__(kWarps* kWarp) clear_kernel(Cell* cells, Size count) {
  if (const Size index = Size{blockIdx.x} * blockDim.x + threadIdx.x; index < count)
    cells[index] = 0;
}

template <class T>
__global__ void __launch_bounds__(kWarps* kWarp, 4)
    cumsum_kernel(View<const T> x, View<T> y, Size rows, Size cols, LongRows long_rows) {
  constexpr int N = kPackSize<T>;
  constexpr int kPacks = kHeld / N;
  const auto [row, tile] = long_rows.tiles > 1
                               ? long_rows.by_tiles.divide(long_rows.take_tile())
                               : Divisor::Result{Size{blockIdx.x} * blockDim.y + threadIdx.y, 0};
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const Size first = (tile * kWarps + warp) * kRun;
  const int count = row < rows ? pack_count<kRun>(cols - first) : 0;
  const T* const from = x.at(row, first + lane * N);
  const auto packs = generate<kPacks>(
      [&](int k) { return load_pack(from + k * kWarp * N, count - (k * kWarp + lane) * N); });
  if (long_rows.tiles > 1) {
    constexpr Size kTile = kWarps * kRun;
    const auto [later_row, later] =
        long_rows.by_tiles.divide(row * long_rows.tiles + tile + kBytesAhead / sizeof(T) / kTile);
    for (int col = threadIdx.x * (kLineBytes / sizeof(T)); col < kTile;
         col += blockDim.x * (kLineBytes / sizeof(T))) {
      if (later_row < rows && later * kTile + col < cols)
        prefetch(x.at(later_row, later * kTile + col));
    }
  }

  // What comes before each of the lane's packs, within the warp's run.
  Floats<kPacks> before{};
  float total = 0;
#pragma unroll
  for (int k = 0; k < kPacks; ++k) {
    if (k * kWarp * N >= count) break;
    float sum = packs[k][0];
#pragma unroll
    for (int i = 1; i < N; ++i) sum += packs[k][i];
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const float earlier = __shfl_up_sync(kAllLanes, sum, distance);
      if (lane >= distance) sum += earlier;
    }
    const float earlier = __shfl_up_sync(kAllLanes, sum, 1);
    before[k] = lane > 0 ? total + earlier : total;
    total += __shfl_sync(kAllLanes, sum, kWarp - 1);
  }

  float base = 0;
  if (blockDim.x > kWarp) {
    __shared__ float of_warps[kWarps];
    const int warps = blockDim.x / kWarp;
    float* const own = of_warps + threadIdx.y * warps;
    if (lane == 0) own[warp] = total;
    __syncthreads();
    total = 0;
    for (int other = 0; other < warps; ++other) {
      if (other == warp) base = total;
      total += own[other];
    }
    if (long_rows.tiles > 1) base += long_rows.sum_before(row, tile, total);
  }

  T* const to = y.at(row, first + lane * N);
#pragma unroll
  for (int k = 0; k < kPacks; ++k) {
    if (k * kWarp * N >= count) break;
    float sum = before[k];
    write_pack(to + k * kWarp * N, generate<N>([&](int i) { return base + (sum += packs[k][i]); }),
               count - (k * kWarp + lane) * N);
  }
}

void cumsum(const kassay_cumsum_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&x}});
  const Size tiles = ceil_div(x.cols, kWarps * kRun);
  LongRows long_rows{tiles, Divisor(tiles)};
  const Size cells = tiles > 1 ? 1 + x.rows * long_rows.cells_of_row() : 0;
  long_rows.cells = reinterpret_cast<Cell*>(call.scratch(2 * cells));
  if (!call.ready()) return;
  call.launch(clear_kernel, {ceil_div(cells, kWarps * kWarp), kWarps * kWarp}, long_rows.cells,
              cells);
  const unsigned warps = lanes_for(ceil_div(x.cols, kRun), kWarps);
  const unsigned teams = warps >= 4 ? 1 : 4 / warps;
  with_storage(call, [&]<class T>() {
    call.launch(cumsum_kernel<T>, {ceil_div(x.rows, teams) * tiles, warps * kWarp, teams}, x, y,
                x.rows, x.cols, long_rows);
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(cumsum)
