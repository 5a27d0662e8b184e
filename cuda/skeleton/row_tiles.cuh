// Short rows that lie end to end, off alignment. A block copies a tile of many rows to shared
// memory in whole packs, its teams take the rows in turn, and the results leave in whole packs too.
#pragma once

#include <algorithm>

#include "cuda/skeleton/row_cuts.cuh"
#include "cuda/skeleton/row_in_tile.cuh"
#include "cuda/skeleton/row_staging.cuh"

namespace kassay::cuda {

inline constexpr int kTileThreads = 128;

// A block's shared memory: the streamed operands as f32, then a tile of each of the others, at its
// own offset from a pack's boundary.
struct TileShape {
  Size rows;
  int cols;
  int tile_rows;
  int groups;                      // that a team's first thread has
  int streamed_packs, tile_packs;  // of one operand
};

template <class Op>
concept OnlyTinyTiles = requires { Op::kLongestTiledRow; };

// An op with two outputs has time enough for Row's instructions, unless its rows are tiny.
template <class Op, class T>
inline constexpr int kMostTileGroups = [] {
  if constexpr (OnlyTinyTiles<Op>) {
    return Op::kLongestTiledRow;
  } else {
    return std::min(OperandsOf<Op>::kStored > 1 ? 8 : kMostShortRowPacks * kPackSize<T>,
                    Op::kHeldElements);
  }
}() / kTileGroup;

template <class Op, class T>
__global__ void __launch_bounds__(kTileThreads)
    tile_kernel(const __grid_constant__ Op op, TileShape shape) {
  using Operands = OperandsOf<Op>;
  constexpr int N = kPackSize<T>;
  constexpr int kStep = kTileThreads * N;
  constexpr Size kAhead = (Size{2} << 20) / (Operands::kLoaded * sizeof(T));
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const Size first_row = Size{blockIdx.x} * shape.tile_rows;
  const Size first = first_row * shape.cols;
  const int rows = static_cast<int>(min(shape.rows - first_row, Size{shape.tile_rows}));
  const int length = rows * shape.cols;

  Tiles<T, Operands> tiles{op.operands(), first_row, rows, shape.cols};
  const Operands& operands = tiles.operands;
  const auto tile_of = [&](int place, const T* all) {
    return reinterpret_cast<T*>(staging() + Operands::kStreamed * shape.streamed_packs +
                                place * shape.tile_packs) +
           Cuts<T>(all + first, length).lead;
  };
  const auto copy_in = [&](T* tile, const T* all) {
    if (all == nullptr) return;
    const T* const from = anchored(all + first);
    const Cuts<T> cuts(from, length);
#pragma unroll 1
    for (int at = cuts.first_whole(thread); at < cuts.end; at += kStep)
      copy_pack(tile + at, from + at);
    if (first + kAhead + length <= shape.rows * shape.cols) {
      // One thread asks L2 for each 128-byte line of a later block's tile.
#pragma unroll 1
      for (int at = thread * 8 * N; at < length; at += 8 * kStep) prefetch(from + kAhead + at);
    }
    if (cuts.single(thread) < length) tile[cuts.single(thread)] = from[cuts.single(thread)];
  };
#pragma unroll
  for (int place = 0; place < Operands::kLoaded; ++place) {
    tiles.loaded[place] = tile_of(place, operands.loaded[place]->data);
    copy_in(tiles.loaded[place], operands.loaded[place]->data);
  }
#pragma unroll
  for (int place = 0; place < Operands::kStored; ++place)
    tiles.stored[place] = tile_of(Operands::kLoaded + place, operands.stored[place]->data);
  if (operands.accumulates) copy_in(tiles.stored[0], operands.stored[0]->data);
#pragma unroll
  for (int place = 0; place < Operands::kStreamed; ++place) {
    const View<const T> view = *operands.streamed[place];
    auto* const all = reinterpret_cast<float4*>(staging() + place * shape.streamed_packs);
    tiles.streamed[place] = all;
#pragma unroll 1
    for (int group = threadIdx.y; group < shape.groups; group += blockDim.y) {
      const int col = group_column<T>(threadIdx.x, group);
      all[group * blockDim.x + threadIdx.x] = __builtin_bit_cast(
          float4, generate<kTileGroup>([&](int i) {
            return view && col + i < shape.cols ? static_cast<float>(view[col + i])
                                                : operands.fills[place];
          }));
    }
  }
  await_packs();
  __syncthreads();

  [&]<int... Fewer>(std::integer_sequence<int, Fewer...>) {
    const auto each_row = [&]<int Groups>(std::integral_constant<int, Groups>) {
      if (shape.groups != Groups) return;
#pragma unroll 1
      for (int turn = 0; turn < rows; turn += blockDim.y)
        op(TileRow<T, Operands, Groups>(tiles, turn + threadIdx.y));
    };
    (each_row(std::integral_constant<int, Fewer + 1>{}), ...);
  }(std::make_integer_sequence<int, kMostTileGroups<Op, T>>{});
  __syncthreads();

#pragma unroll
  for (int place = 0; place < Operands::kStored; ++place) {
    if (!*operands.stored[place]) continue;
    const T* const tile = tiles.stored[place];
    T* const to = anchored(operands.stored[place]->data + first);
    const Cuts<T> cuts(to, length);
#pragma unroll 2
    for (int at = cuts.first_whole(thread); at < cuts.end; at += kStep)
      reinterpret_cast<const Words<T, N>*>(tile + at)->store(to + at);
    if (cuts.single(thread) < length) to[cuts.single(thread)] = tile[cuts.single(thread)];
  }
}

// For rows that a team of that size holds. False if they are too long, or have gaps between them.
template <class T, class Op>
bool try_tiles(Call& call, const Op& op, std::initializer_list<Tensor> packed, unsigned team) {
  using Operands = OperandsOf<Op>;
  constexpr int N = kPackSize<T>;
  constexpr int kTiles = Operands::kLoaded + Operands::kStored;
  constexpr Size kBlockBytes = 24 << 10;
  constexpr Size kBlocksToFill = 1024;
  const Tensor& x = *packed.begin();
  const auto is_run = [](const Tensor& one) { return one.rows <= 1 || one.stride == one.cols; };
  if (x.cols == 0 || team > kWarp || !std::ranges::all_of(packed, is_run)) return false;

  // A team reads this many columns at each step, even past the end of its row.
  const int step = static_cast<int>(team) * N;
  const auto cols = static_cast<int>(x.cols);
  const int whole_steps = (cols - 1) / step;
  const int reach = (whole_steps + 1) * step;
  const int own = whole_steps * N + std::min(cols - whole_steps * step, N);
  const auto groups = static_cast<int>(ceil_div(own, kTileGroup));
  if (groups > kMostTileGroups<Op, T>) return false;
  if (!call.ready()) return true;

  const unsigned teams = kTileThreads / team;
  const Size row_bytes = cols * Size{sizeof(T)};
  const Size fitting = kBlockBytes / (kTiles * teams * row_bytes);
  const Size turns = std::max<Size>(std::min(fitting, x.rows / (teams * kBlocksToFill)), 1);
  const auto tile_rows = static_cast<int>(turns * teams);
  const TileShape shape{
      .rows = x.rows,
      .cols = cols,
      .tile_rows = tile_rows,
      .groups = groups,
      .streamed_packs = groups * static_cast<int>(team),
      .tile_packs = static_cast<int>(ceil_div((tile_rows - 1) * cols + reach, N)) + 2};
  const std::size_t packs = Operands::kStreamed * shape.streamed_packs + kTiles * shape.tile_packs;
  call.launch(tile_kernel<Op, T>, {ceil_div(x.rows, tile_rows), team, teams, packs * kPackBytes},
              op, shape);
  return true;
}

}  // namespace kassay::cuda
