// A warp scans a run of four or eight packs to a lane, which may be several short rows, and up to
// eight warps make a tile. Where rows are no whole packs, a lane scans a stretch of elements in
// shared memory instead.
//
// A longer row is read from memory once too. A block publishes the sum of one tile, and then scans
// an earlier one, which L2 still holds. So the sums that it needs are there, and it seldom waits.
// They are those of groups of 128 tiles, and of the tiles since, always added in the same order.
//
// Reference: reference/select/rows.hpp
// Contract: contracts/ops/select/rows.cpp
// Check: kassay check cumsum

#include <algorithm>
#include <optional>

#include "cuda/common/any_layout.cuh"
#include "cuda/common/feed.cuh"
#include "cuda/common/team.cuh"
#include "cuda/select/maxima.cuh"
#include "cuda/skeleton/row_runs.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kFewPacks = 4;
constexpr int kManyPacks = 8;
constexpr int kWarps = 8;
constexpr int kGroup = 128;
// From the tile that a block scans to the one that it sums. From 64 to 192 measured alike.
constexpr Size kTilesAhead = 96;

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
    sum += fold<kAtOnce>(Plus{}, generate<kAtOnce>([&](int j) {
                           return __uint_as_float(static_cast<std::uint32_t>(own[j]));
                         }));
  }
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2)
    sum += __shfl_xor_sync(kAllLanes, sum, distance);
  return sum;
}

struct LongRows {
  Size tiles;  // of a row
  Size ahead;
  Divisor by_tiles;
  bool in_place;  // so that a tile's sum must also order its reading before its writing
  Cell* cells;    // a counter; then for each row, its tiles' and its groups'

  [[nodiscard]] __host__ __device__ Size cells_of_row() const { return tiles + tiles / kGroup; }

  // Tiles are handed out in order, so that those which one waits for are running.
  __device__ Size take_tile() const {
    __shared__ Size ticket;
    if (threadIdx.x == 0) ticket = static_cast<Size>(atomicAdd(cells, 1));
    __syncthreads();
    return ticket;
  }

  __device__ Cell* cells_of(Size row) const { return cells + 1 + row * cells_of_row(); }

  // Of the block's threads.
  __device__ void publish_sum(Size row, Size tile, float own) const {
    const float sum = Team().reduce(Plus{}, Floats<1>{own})[0];
    if (threadIdx.x != 0) return;
    if (in_place) __threadfence();
    publish(cells_of(row) + tile, sum);
  }

  // The first tile of a group publishes the sum of the group before, for those of the next.
  __device__ float sum_before(Size row, Size tile) const {
    __shared__ float parts[3];
    Cell* const of_tiles = cells_of(row);
    Cell* const of_groups = of_tiles + tiles;
    const int warp = threadIdx.x / kWarp;
    const Size groups = max(tile / kGroup - 1, Size{0});
    if (warp < 3) {
      // The third warp waits for the tile's own sum: in place, it must have been read by now.
      const Size first = warp == 0 ? groups * kGroup : warp == 1 ? tiles : tile;
      const float sum = sum_of_cells(of_tiles + first, warp == 0   ? tile - first
                                                       : warp == 1 ? groups
                                                                   : 1);
      if (threadIdx.x == 0 && tile > 0 && tile % kGroup == 0) publish(of_groups + groups, sum);
      if (warp == 2 && in_place) __threadfence();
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

// By the whole block.
template <bool Aligned, class T>
__device__ void publish_tile(View<const T> x, Size rows, Size cols, const LongRows& long_rows,
                             Size index) {
  constexpr int N = kPackSize<T>;
  constexpr int kStep = kWarps * kWarp * N;
  const auto [row, tile] = long_rows.by_tiles.divide(index);
  if (row >= rows) return;
  const Size col = tile * kManyPacks * kStep + threadIdx.x * N;
  const int count = pack_count<kManyPacks * kStep>(cols - col);
  const T* const from = anchored(x.at(row, col));
  const auto packs = Aligned ? generate<kManyPacks>([&](int k) {
    return Pack<T, N, true>(from + k * kStep, count - k * kStep);
  })
                             : load_at_once<kManyPacks, Reuse::possible>(from, kStep, count, 0);
  const auto sums = generate<kManyPacks>([&](int k) { return fold<N>(Plus{}, packs[k]); });
  long_rows.publish_sum(row, tile, fold<kManyPacks>(Plus{}, sums));
}

// Within a team of several warps, from the `total` of each one's last lane. By the whole block.
__device__ float sum_of_warps_before(float total) {
  __shared__ float of_warps[kWarps];
  float* const own = of_warps + threadIdx.y * (blockDim.x / kWarp);
  const int warp = threadIdx.x / kWarp;
  if (threadIdx.x % kWarp == kWarp - 1) own[warp] = total;
  __syncthreads();
  float sum = 0;
#pragma unroll
  for (int other = 0; other + 1 < kWarps; ++other) {
    if (other < warp) sum += own[other];
  }
  return sum;
}

// A lane has `Packs`, and a row 2^row_bits of those of a run.
template <class T, bool Aligned, int Packs>
__global__ void __launch_bounds__(kWarps* kWarp, !Aligned             ? 3
                                                 : Packs == kFewPacks ? 6
                                                                      : 4)
    cumsum_kernel(View<const T> x, View<T> y, Size rows, Size cols, int row_bits,
                  LongRows long_rows) {
  constexpr int N = kPackSize<T>;
  constexpr int kRun = Packs * kWarp * N;
  const bool is_long = Packs == kManyPacks && long_rows.tiles > 1;
  const Size ticket = is_long ? long_rows.take_tile() : 0;
  // The first blocks have nothing to scan, and the last nothing to sum.
  const auto [team, tile] =
      !is_long                   ? Divisor::Result{Size{blockIdx.x} * blockDim.y + threadIdx.y, 0}
      : ticket < long_rows.ahead ? Divisor::Result{rows, 0}
                                 : long_rows.by_tiles.divide(ticket - long_rows.ahead);
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const int warps = blockDim.x / kWarp;
  const int in_row = (1 << row_bits) - 1;
  const int place = lane & in_row;
  const Size row = team * (Packs * kWarp >> row_bits) + (lane >> row_bits);
  const Size first = (tile * kWarps + warp) * kRun + place * N;
  const int rows_left = pack_count<kRun>(rows - row);
  const int cols_left = pack_count<kRun>(cols - first);
  // From the lane's first pack to its k-th.
  const auto row_of = [&](int k) { return k * kWarp >> row_bits; };
  const auto col_of = [&](int k) { return (k * kWarp & in_row) * N; };
  const auto count_of = [&](int k) { return row_of(k) < rows_left ? cols_left - col_of(k) : 0; };

  // Aligned to less than a line, the copies make the whole scan a tenth slower.
  extern __shared__ __align__(128) uint4 memory[];
  auto* const held =
      reinterpret_cast<Words<T, N>*>(memory) + (threadIdx.y * warps + warp) * Packs * kWarp + lane;
  const T* const from = anchored(x.at(row, first));
  const auto source = [&](int k) { return from + row_of(k) * x.stride + col_of(k); };
  if constexpr (Aligned) {
#pragma unroll
    for (int k = 0; k < Packs; ++k) start_copy(held + k * kWarp, source(k), count_of(k) > 0);
  } else {
    const auto packs =
        generate<Packs>([&](int k) { return Pack<T, N, false>(source(k), count_of(k)); });
#pragma unroll
    for (int k = 0; k < Packs; ++k) held[k * kWarp] = Words<T, N>::round(packs[k]);
  }
  if (is_long) {
    publish_tile<Aligned>(x, rows, cols, long_rows, ticket);
  }
  finish_copies();
  if (is_long && team >= rows) return;
  const auto pack_of = [&](int k) { return Pack<T, N, true>(held[k * kWarp]); };

  // What comes before each of the lane's packs, within its row and the warp's run.
  float total = 0;
  const auto before = generate<Packs>([&](int k) {
    float sum = fold<N>(Plus{}, pack_of(k));
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const float earlier = __shfl_up_sync(kAllLanes, sum, distance);
      if (place >= distance) sum += earlier;
    }
    const float earlier = __shfl_up_sync(kAllLanes, sum, 1);
    const float carried = col_of(k) > 0 ? total : 0;
    total = carried + __shfl_sync(kAllLanes, sum, kWarp - 1);
    return place > 0 ? carried + earlier : carried;
  });

  float base = 0;
  if (warps > 1) {
    base = sum_of_warps_before(total);
    if (is_long) base += long_rows.sum_before(row, tile);
  }

  T* const to = anchored(y.at(row, first));
#pragma unroll
  for (int k = 0; k < Packs; ++k) {
    float sum = before[k];
    const auto pack = pack_of(k);
    store_pack<Aligned, N>(to + row_of(k) * y.stride + col_of(k),
                           generate<N>([&](int i) { return base + (sum += pack[i]); }), count_of(k),
                           place > 0);
  }
}

// In a long row, the plan's columns are those of a tile.
template <class T>
__global__ void __launch_bounds__(kMostRunThreads, 5)
    stretches_kernel(RunPlan plan, View<const T> x, View<T> y, Size cols, LongRows long_rows) {
  const bool is_long = long_rows.tiles > 1;
  const Size ticket = is_long ? long_rows.take_tile() : 0;
  const auto [first_row, tile] = !is_long ? Divisor::Result{plan.first_row(), 0}
                                 : ticket < long_rows.ahead
                                     ? Divisor::Result{plan.rows, 0}
                                     : long_rows.by_tiles.divide(ticket - long_rows.ahead);
  const auto cols_of = [&](Size index) {
    return static_cast<int>(min(cols - index * plan.cols, Size{plan.cols}));
  };
  const auto rows = static_cast<int>(min(plan.rows - first_row, Size{plan.block_rows}));
  const RowRun<T> run(x.at(first_row, tile * plan.cols), x.stride, rows, cols_of(tile));
  const int lane = threadIdx.x % kWarp;
  if (const auto [row, later] = long_rows.by_tiles.divide(ticket); is_long && row < plan.rows) {
    constexpr int kStretch = RunPlan::longest_stretch(sizeof(T));
    const int first = threadIdx.x / kWarp * kWarp * kStretch + lane;
    const T* const from = anchored(x.at(row, later * plan.cols + first));
    const int left = cols_of(later) - first;
    Floats<2> sums{};
#pragma unroll
    for (int k = 0; k < kStretch; ++k)
      sums[k % 2] += Pack<T, 1, false>(from + k * kWarp, k * kWarp < left)[0];
    long_rows.publish_sum(row, later, sums[0] + sums[1]);
  }
  await_runs();
  if (rows == 0) return;

#pragma unroll 1
  for (int turn = 0; turn < rows; turn += blockDim.y) {
    T* const row = run.row(turn + threadIdx.y);
    const int end = turn + threadIdx.y < rows ? min(plan.end(), cols_of(tile)) : 0;
    float base = 0;
    if (blockDim.x > 1) {
      float total = 0;
#pragma unroll 4
      for (int col = plan.begin(); col < end; ++col) total += static_cast<float>(row[col]);
#pragma unroll 1
      for (int distance = 1; distance < min(blockDim.x, kWarp); distance *= 2) {
        const float earlier = __shfl_up_sync(kAllLanes, total, distance);
        if (lane >= distance) total += earlier;
      }
      base = __shfl_up_sync(kAllLanes, total, 1);
      if (lane == 0) base = 0;
      if (blockDim.x > kWarp) {
        // The turn before has read the warps' sums.
        if (turn > 0) __syncthreads();
        base += sum_of_warps_before(total);
      }
      if (is_long) base += long_rows.sum_before(first_row, tile);
    }
    float sum = 0;
#pragma unroll 4
    for (int col = plan.begin(); col < end; ++col)
      row[col] = static_cast<T>(base + (sum += static_cast<float>(row[col])));
  }
  run.store(y.at(first_row, tile * plan.cols), y.stride);
}

// Ends validation, and clears the cells. Nothing where the call is not ready.
std::optional<LongRows> prepare_tiles(Call& call, const Tensor& x, const Tensor& y, Size tiles) {
  LongRows long_rows{tiles, tiles > 1 ? std::min(x.rows * tiles, kTilesAhead) : 0, Divisor(tiles),
                     x.data == y.data};
  const Size cells = tiles > 1 ? 1 + x.rows * long_rows.cells_of_row() : 0;
  long_rows.cells = reinterpret_cast<Cell*>(call.scratch(2 * cells));
  if (!call.ready()) return std::nullopt;
  call.launch(clear_kernel, {ceil_div(cells, kWarps * kWarp), kWarps * kWarp}, long_rows.cells,
              cells);
  return long_rows;
}

void scan_stretches(Call& call, const Tensor& x, const Tensor& y) {
  constexpr int kAccesses = 3;
  const Size tiles = ceil_div(x.cols, RunPlan::longest_row(x.element_bytes));
  const std::optional<LongRows> long_rows = prepare_tiles(call, x, y, tiles);
  if (!long_rows) return;
  // A tile is over half of the longest, and so a block takes one, with the three warps it needs.
  Tensor tile = x;
  tile.cols = ceil_div(x.cols, tiles);
  const RunPlan plan(tile, 1, kAccesses);
  Launch shape = plan.launch();
  shape.blocks = shape.blocks * tiles + long_rows->ahead;
  with_storage(call, [&]<class T>() {
    call.launch(stretches_kernel<T>, shape, plan, x, y, x.cols, *long_rows);
  });
}

void cumsum(const kassay_cumsum_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&x}});
  if (x.cols * x.element_bytes % kPackBytes != 0) return scan_stretches(call, x, y);
  const Size packs_of_row = x.cols * x.element_bytes / kPackBytes;
  // Short runs stream best. Long rows need more in flight.
  const bool is_short = packs_of_row <= kWarps * kWarp * kFewPacks;
  const int packs = is_short ? kFewPacks : kManyPacks;
  const int run = packs * kWarp;
  const auto warps =
      static_cast<unsigned>(std::clamp<Size>(ceil_div(packs_of_row, run), 1, kWarps));
  const Size tiles = ceil_div(packs_of_row, warps * run);
  const std::optional<LongRows> long_rows = prepare_tiles(call, x, y, tiles);
  if (!long_rows) return;
  const int row_bits = std::countr_zero(lanes_for(packs_of_row, run));
  const unsigned teams = std::max<unsigned>(4 / warps, 1U);
  const bool aligned = in_whole_packs({x, y}, kPackBytes);
  with_storage(call, [&]<class T>() {
    call.launch(
        is_short
            ? (aligned ? cumsum_kernel<T, true, kFewPacks> : cumsum_kernel<T, false, kFewPacks>)
            : (aligned ? cumsum_kernel<T, true, kManyPacks> : cumsum_kernel<T, false, kManyPacks>),
        {ceil_div(x.rows, teams * (run >> row_bits)) * tiles + long_rows->ahead, warps * kWarp,
         teams, std::size_t{teams} * warps * run * kPackBytes},
        x, y, x.rows, x.cols, row_bits, *long_rows);
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(cumsum)
