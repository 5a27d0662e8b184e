// Axes that step as one are joined first. If the source is then contiguous along another axis than
// the destination, those two are transposed in tiles, so that both sides see long runs. Otherwise
// the move skeleton copies rows.

#include <bit>
#include <vector>

#include "cuda/skeleton/strided.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTile = 64;
// Along a shorter axis most of a tile would be idle.
constexpr Size kLeastTransposed = 8;

// to[c][r] = from[r][c], for each position of `batch`.
struct Transposition {
  Walk batch;
  Size rows, cols, from_stride, to_stride;
  Divisor row_tiles, col_tiles;
  Type type;
  bool accumulate;
};

struct TilePlace {
  Route route;
  Size row_tile, col_tile;
};

// Neighbouring blocks continue the destination's rows.
__device__ TilePlace place_of_block(const Transposition& t) {
  const auto [rest, row_tile] = t.row_tiles.divide(blockIdx.x);
  const auto [position, col_tile] = t.col_tiles.divide(rest);
  return {t.batch(position), row_tile, col_tile};
}

// A thread turns a square of N packs in its registers, with no shared memory. threadIdx.x runs
// along the destination's rows, so a warp writes whole lines and reads whole sectors.
template <class Bits>
__global__ void __launch_bounds__(kThreads)
    transpose_packs_kernel(Transposition t, const Bits* source, Bits* target) {
  constexpr int N = kPackSize<Bits>;
  const TilePlace place = place_of_block(t);
  const Size row = (place.row_tile * blockDim.x + threadIdx.x) * N;
  const Size col = (place.col_tile * blockDim.y + threadIdx.y) * N;
  if (row >= t.rows || col >= t.cols) return;
  const auto load_square = [](const Bits* first, Size stride) {
    return generate<N>(
        [=](int i) { return Words<Bits, N>::template load<Reuse::possible>(first + i * stride); });
  };
  Bits* const to = target + place.route.to + col * t.to_stride + row;
  const auto square =
      load_square(source + place.route.from + row * t.from_stride + col, t.from_stride);
  auto turned = generate<N>(
      [&](int c) { return assemble<Bits, N>([&](int r) { return element_of(square[r], c); }); });
  if (t.accumulate) {
    const auto old = load_square(to, t.to_stride);
#pragma unroll
    for (int c = 0; c < N; ++c) add_to(turned[c], t.type, old[c]);
  }
#pragma unroll
  for (int c = 0; c < N; ++c) turned[c].store(to + c * t.to_stride);
}

// Element by element through shared memory, for any address and size. threadIdx.x runs along the
// source's rows and then along the destination's.
template <class Bits>
__global__ void __launch_bounds__(kThreads)
    transpose_elements_kernel(Transposition t, const Bits* source, Bits* target) {
  constexpr int kSlots = kThreads / kTile;
  constexpr int kEach = kTile / kSlots;
  // One word of padding puts a column's elements in different banks.
  __shared__ Bits tile[kTile][kTile + 4 / sizeof(Bits)];
  const TilePlace place = place_of_block(t);
  const Size row = place.row_tile * kTile;
  const Size col = place.col_tile * kTile;
  const int rows = pack_count<kTile>(t.rows - row);
  const int cols = pack_count<kTile>(t.cols - col);
  const int lane = threadIdx.x;
  const int first = threadIdx.y * kEach;
  const auto load_column = [](const Bits* next, Size stride, int count) {
    return generate<kEach>([&](int k) -> Bits {
      const Bits* const from = anchored(next);
      next = from + stride;
      return k < count ? *from : 0;
    });
  };

  const auto read =
      load_column(source + place.route.from + (row + first) * t.from_stride + col + lane,
                  t.from_stride, lane < cols ? rows - first : 0);
#pragma unroll
  for (int k = 0; k < kEach; ++k) tile[first + k][lane] = read[k];
  __syncthreads();

  Bits* to = target + place.route.to + (col + first) * t.to_stride + row + lane;
  const int count = lane < rows ? cols - first : 0;
  auto turned = generate<kEach>([&](int k) { return tile[lane][first + k]; });
  if (t.accumulate) {
    const auto old = load_column(to, t.to_stride, count);
#pragma unroll
    for (int k = 0; k < kEach; ++k) turned[k] = add_bits<Bits>(t.type, turned[k], old[k]);
  }
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (k < count) *to = turned[k];
    to = anchored(to + t.to_stride);
  }
}

// The source is contiguous along `cols`, and the destination along `rows`.
void transpose(const Call& call, const Operand& from, const Operand& to, const Walk& batch,
               const Axis& rows, const Axis& cols, bool accumulate) {
  with_bits(to, [&]<class Bits>() {
    constexpr int N = kPackSize<Bits>;
    const bool aligned =
        std::ranges::all_of(std::array{batch.unit(), rows.size, rows.from, cols.size, cols.to,
                                       reinterpret_cast<Size>(from.data) / from.element_bytes,
                                       reinterpret_cast<Size>(to.data) / to.element_bytes},
                            [](Size elements) { return elements % N == 0; });
    const auto lanes_for = [](const Axis& axis, unsigned most) {
      return std::bit_ceil(static_cast<unsigned>(std::min<Size>(axis.size / N, most)));
    };
    // Eight packs by 32, unless one side has fewer and leaves its lanes to the other.
    const unsigned width = aligned ? lanes_for(rows, kThreads / lanes_for(cols, kWarp)) : kTile;
    const unsigned height = aligned ? lanes_for(cols, kThreads / width) : kThreads / kTile;
    const Size row_tiles = ceil_div(rows.size, aligned ? width * N : kTile);
    const Size col_tiles = ceil_div(cols.size, aligned ? height * N : kTile);
    call.launch(aligned ? transpose_packs_kernel<Bits> : transpose_elements_kernel<Bits>,
                {batch.positions() * row_tiles * col_tiles, width, height},
                {batch, rows.size, cols.size, rows.from, cols.to, Divisor(row_tiles),
                 Divisor(col_tiles), to.type, accumulate},
                static_cast<const Bits*>(from.data), static_cast<Bits*>(to.data));
  });
}

// The same copy in as few axes as will do, and at least one.
std::vector<Axis> joined(std::initializer_list<Axis> axes) {
  std::vector<Axis> result;
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    if (!result.empty() && result.back().from == axis.size * axis.from &&
        result.back().to == axis.size * axis.to) {
      result.back() = {result.back().size * axis.size, axis.from, axis.to};
    } else {
      result.push_back(axis);
    }
  }
  if (result.empty() || result.back().to != 1) result.push_back({1, 1, 1});
  return result;
}

}  // namespace

void run_strided(const Call& call, const Operand& from, const Operand& to,
                 std::initializer_list<Axis> axes, bool accumulate) {
  if (std::ranges::count(axes, 0, &Axis::size) > 0) return;
  std::vector<Axis> outer = joined(axes);
  const Axis last = outer.back();
  outer.pop_back();
  const auto contiguous = std::ranges::find_if(
      outer, [](const Axis& axis) { return axis.from == 1 && axis.size >= kLeastTransposed; });
  if (std::abs(last.from) > 1 && last.size >= kLeastTransposed && contiguous != outer.end()) {
    const Axis cols = *contiguous;
    outer.erase(contiguous);
    transpose(call, from, to, Walk(outer), last, cols, accumulate);
  } else {
    const Walk walk(outer);
    run_move(call, {from, to, walk.positions(), last.size, walk.unit(), last.from, accumulate},
             walk);
  }
}

}  // namespace kassay::cuda
