// Axes that step as one are joined first. If the source is then contiguous along another axis than
// the destination, those two are transposed in tiles, so that both sides see long runs. Otherwise
// the move skeleton copies rows, or the repeat skeleton one row.

#include <bit>
#include <vector>

#include "cuda/skeleton/repeat.cuh"
#include "cuda/skeleton/strided.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
// The tile for any alignment: columns of the source, and bytes of a row of the destination.
constexpr int kTileCols = 64;
constexpr int kTileBytes = 256;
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
        [=](int i) { return Words<Bits, N>::template load<Reuse::nearby>(first + i * stride); });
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

// For any address and size: elements are loaded one by one into shared memory, and leave it in
// packs. A sector that two blocks each wrote a part of would cost far more than a second read. So
// every row of the destination is cut at its own sector boundaries, up to a sector before the
// tile's edges, and a tile also loads that many rows of the source before its own.
template <class Bits>
__global__ void __launch_bounds__(kThreads, 4)
    transpose_elements_kernel(Transposition t, const Bits* source, Bits* target) {
  constexpr int N = kPackSize<Bits>;
  constexpr int kRows = kTileBytes / sizeof(Bits);
  constexpr int kBefore = kSectorBytes / sizeof(Bits);
  constexpr int kLoads = (kBefore + kRows) * kTileCols / kThreads;
  // One word of padding puts a column's elements in different banks.
  __shared__ Bits tile[kBefore + kRows][kTileCols + 4 / sizeof(Bits)];
  const TilePlace place = place_of_block(t);
  const Size top = place.row_tile * kRows - kBefore;
  const Size left = place.col_tile * kTileCols;
  const int cols = pack_count<kTileCols>(t.cols - left);
  // The rows of `tile` that the source has.
  const int begin = top < 0 ? kBefore : 0;
  const int end = pack_count<kBefore + kRows>(t.rows - top);

  const int first = threadIdx.y * kLoads;
  const unsigned live = threadIdx.x < cols ? max(end - begin, 0) : 0;
  const Bits* next = source + place.route.from + (top + first) * t.from_stride + left + threadIdx.x;
  const auto elements = generate<kLoads>([&](int k) -> Bits {
    const Bits* const from = anchored(next);
    next = from + t.from_stride;
    return static_cast<unsigned>(first + k - begin) < live ? *from : 0;
  });
#pragma unroll
  for (int k = 0; k < kLoads; ++k) tile[first + k][threadIdx.x] = elements[k];
  __syncthreads();

  // Four lanes share a row of the destination, and write two sectors of it at a time.
  constexpr int kLanes = kThreads / kTileCols;
  const int thread = threadIdx.y * kTileCols + threadIdx.x;
  const int col = thread / kLanes;
  if (col >= cols) return;
  Bits* const to = target + place.route.to + (left + col) * t.to_stride + top;
  const int lead = reinterpret_cast<std::uintptr_t>(to) / sizeof(Bits) % kBefore;
#pragma unroll
  for (int k = 0; k < kRows / N / kLanes; ++k) {
    const int row = kBefore - lead + (k * kLanes + thread % kLanes) * N;
    const unsigned written = elements_within(pack_count<N>(begin - row), pack_count<N>(end - row));
    auto pack = assemble<Bits, N>([&](int i) { return tile[row + i][col]; });
    if (t.accumulate) add_to(pack, t.type, fetch<N, false>(to + row, 1, written));
    put<false>(to + row, pack, written);
  }
}

// For what weave.cu leaves. Where one axis is thin, a tile has all of it. On the woven side that
// axis is contiguous, and on the other each of its positions is a long run. Both sides go element
// by element, a warp's side by side.
constexpr int kThinElements = 16;  // to a thread
constexpr Size kThinnestTiled = 32;

struct ThinTransposition {
  Walk batch;
  Size length, woven_stride, run_stride;
  Divisor tiles;
  unsigned width;
  unsigned slots;  // positions of the long axis that the block covers at once on the woven side
  Type type;
  bool accumulate;
};

template <class Bits, bool FromWoven>
__global__ void __launch_bounds__(kThreads)
    transpose_thin_kernel(ThinTransposition t, const Bits* source, Bits* target) {
  // An odd pitch spreads a run over the banks. It adds at most a half.
  __shared__ std::uint32_t tile[kThreads * kThinElements * 3 / 2];
  const unsigned pitch = t.width | 1;
  const auto [position, index] = t.tiles.divide(blockIdx.x);
  const Route route = t.batch(position);
  const Size first = index * t.slots * kThinElements;
  const auto length = static_cast<unsigned>(min(t.length - first, Size{t.slots * kThinElements}));

  struct Element {
    Size offset;
    unsigned staged;
    bool live;
  };
  const unsigned slot = threadIdx.x / t.width;
  const unsigned across = threadIdx.x % t.width;
  const Size woven_first = (first + slot) * t.woven_stride + across;
  const Size woven_step = t.slots * t.woven_stride;
  const auto woven = [&](int k) {
    const unsigned along = slot + k * t.slots;
    return Element{woven_first + k * woven_step, along * pitch + across,
                   slot < t.slots && along < length};
  };
  // A warp takes neighbouring stretches of 32, of which a run has slots / 2.
  const unsigned stretches = t.slots * kThinElements / kWarp;
  const unsigned reciprocal = (1U << 16) / stretches + 1;
  const auto in_runs = [&](int k) {
    const unsigned stretch = threadIdx.x / kWarp * kThinElements + k;
    const unsigned run = stretch * reciprocal >> 16;
    const unsigned along = (stretch - run * stretches) * kWarp + threadIdx.x % kWarp;
    return Element{run * t.run_stride + first + along, along * pitch + run,
                   run < t.width && along < length};
  };
  const auto read = [&](int k) { return FromWoven ? woven(k) : in_runs(k); };
  const auto written = [&](int k) { return FromWoven ? in_runs(k) : woven(k); };

  const Bits* const from = anchored(source + route.from);
  const auto elements = generate<kThinElements>(
      [&](int k) -> Bits { return read(k).live ? from[read(k).offset] : 0; });
#pragma unroll
  for (int k = 0; k < kThinElements; ++k) {
    if (read(k).live) tile[read(k).staged] = elements[k];
  }
  __syncthreads();
  Bits* const to = anchored(target + route.to);
  const auto write_all = [&](auto result) {
#pragma unroll
    for (int k = 0; k < kThinElements; ++k) {
      const Element own = written(k);
      if (own.live) to[own.offset] = static_cast<Bits>(result(tile[own.staged], to + own.offset));
    }
  };
  if (!t.accumulate) return write_all([](std::uint32_t bits, const Bits*) { return bits; });
  write_all(
      [&](std::uint32_t bits, const Bits* old) { return add_bits<Bits>(t.type, bits, *old); });
}

// A tile of a short matrix would be mostly idle.
bool is_thin(const Axis& rows, const Axis& cols) {
  const Size width = std::min(rows.size, cols.size);
  return width > 1 && width < kThinnestTiled &&
         4 * rows.size * cols.size >= kThreads * kThinElements;
}

void transpose_thin(const Call& call, const Tensor& from, const Tensor& to, const Walk& batch,
                    const Axis& rows, const Axis& cols, bool accumulate) {
  const bool from_woven = cols.size <= rows.size;
  const auto width = static_cast<unsigned>(std::min(rows.size, cols.size));
  const Size length = std::max(rows.size, cols.size);
  const unsigned slots = kThreads / width / 2 * 2;
  const Size tiles = ceil_div(length, slots * kThinElements);
  with_bits(to, [&]<class Bits>() {
    call.launch(from_woven ? transpose_thin_kernel<Bits, true> : transpose_thin_kernel<Bits, false>,
                {batch.positions() * tiles, kThreads},
                {batch, length, from_woven ? rows.from : cols.to, from_woven ? cols.to : rows.from,
                 Divisor(tiles), width, slots, to.type, accumulate},
                static_cast<const Bits*>(from.data), static_cast<Bits*>(to.data));
  });
}

// The source is contiguous along `cols`, and the destination along `rows`.
void transpose(const Call& call, const Tensor& from, const Tensor& to, const Walk& batch,
               const Axis& rows, const Axis& cols, bool accumulate) {
  with_bits(to, [&]<class Bits>() {
    constexpr int N = kPackSize<Bits>;
    const bool aligned =
        std::ranges::all_of(std::array{batch.unit(), rows.size, rows.from, cols.size, cols.to,
                                       reinterpret_cast<Size>(from.data) / from.element_bytes,
                                       reinterpret_cast<Size>(to.data) / to.element_bytes},
                            [](Size elements) { return elements % N == 0; });
    // Then the squares of packs leave no lane idle.
    const bool fits = aligned && std::has_single_bit<std::uint64_t>(std::min(rows.size, cols.size));
    if (!fits && can_weave(rows, cols, to.element_bytes))
      return weave(call, from, to, batch, rows, cols, accumulate);
    if (!fits && is_thin(rows, cols))
      return transpose_thin(call, from, to, batch, rows, cols, accumulate);
    const auto lanes_for = [](const Axis& axis, unsigned most) {
      return std::bit_ceil(static_cast<unsigned>(std::min<Size>(axis.size / N, most)));
    };
    // Sixteen packs by sixteen, unless one side has fewer and leaves its lanes to the other.
    const unsigned width = aligned ? lanes_for(rows, kThreads / lanes_for(cols, 16)) : kTileCols;
    const unsigned height = aligned ? lanes_for(cols, kThreads / width) : kThreads / kTileCols;
    const Size row_tiles =
        aligned ? ceil_div(rows.size, width * N)
                : ceil_div((rows.size - 1) * to.element_bytes + kSectorBytes, kTileBytes);
    const Size col_tiles = ceil_div(cols.size, aligned ? height * N : kTileCols);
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

void run_strided(const Call& call, const Tensor& from, const Tensor& to,
                 std::initializer_list<Axis> axes, bool accumulate) {
  if (std::ranges::count(axes, 0, &Axis::size) > 0) return;
  std::vector<Axis> outer = joined(axes);
  const Axis last = outer.back();
  outer.pop_back();
  if (!accumulate && last.from == 1 && outer.size() == 1 && outer[0].from == 0 &&
      outer[0].to == last.size) {
    bool repeated = false;
    with_bits(to, [&]<class Bits>() {
      repeated = try_repeat(call, {from, to, 1, outer[0].size, last.size}, Unchanged<Bits>{});
    });
    if (repeated) return;
  }
  const auto contiguous = std::ranges::find_if(outer, [&](const Axis& axis) {
    return axis.from == 1 &&
           (std::min(axis.size, last.size) >= kLeastTransposed || is_thin(last, axis));
  });
  if (std::abs(last.from) > 1 && contiguous != outer.end()) {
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
