// Depthwise convolution on the stencil skeleton. A thread keeps a window of rows in registers and
// slides eight taps at a time over it, so each row is loaded about twice, not once per tap.
//
// The backward slides the same window over dy: against the flipped weights that gives dx, and
// against x it gives dw, so up to eight taps both come from one pass. dw is summed as the column
// skeleton does, with tiles for rows. Tens of taps go to long_stencil.cu, and few channels to
// narrow_stencil.cu.
//
// Limit: the backward's registers keep occupancy under 25%.
//
// Reference: reference/conv/depthwise_conv1d.hpp
// Contract: contracts/ops/conv/depthwise_conv1d.cpp
// Check: kassay check depthwise_conv1d depthwise_conv1d_backward

#include <bit>

#include "cuda/conv/depthwise.cuh"
#include "cuda/reduce/column_sums.hpp"
#include "cuda/skeleton/column.cuh"
#include "cuda/skeleton/stencil.cuh"
#include "kassay/kernels/conv.h"

namespace kassay::cuda {
namespace {

// Four channels in every type: a window of eight halves a row would not fit the registers.
constexpr int kChannels = 4;
constexpr int kWindowRows = kTileRows + kTapGroup - 1;
constexpr int kThreads = 128;
// These ask for all their weights at once. Later blocks find them in L2.
constexpr unsigned kFirstBlocks = 1024;
static_assert(kTileSlots == kThreads / kBandPacks);

enum Work : unsigned { kConvolve = 1, kCorrelate = 2 };

template <class T>
struct Problem : DepthwiseViews<T> {
  Tiling tiling;
  Size channels, taps, reach, chunk_tiles;
  unsigned bands, tap_groups;

  __device__ Size tap(Size j) const { return this->flipped ? taps - 1 - j : j; }
};

// The width of a band, in threads. Halves are written fastest with a whole warp in one row.
template <class T, unsigned Does>
constexpr int kLanes = sizeof(T) == 2 && Does == kConvolve ? kWarp : kBandPacks;

// Blocks to a multiprocessor, which sets the registers: correlating also holds its sums, and a
// window of aligned halves is small.
template <class T, bool Aligned, unsigned Does>
constexpr int kLeastBlocks =
    (Does == kConvolve ? 4 : 3) +
    (Aligned && sizeof(T) == 2 && Does != (kConvolve | kCorrelate) ? 1 : 0);

// A correlating block takes one group of taps; one that only convolves takes them all.
template <class T, bool Aligned, unsigned Does>
__global__ void __launch_bounds__(kThreads, kLeastBlocks<T, Aligned, Does>)
    depthwise_kernel(Problem<T> p) {
  constexpr bool kConvolves = (Does & kConvolve) != 0;
  constexpr bool kCorrelates = (Does & kCorrelate) != 0;
  constexpr int kWidth = kLanes<T, Does>;
  const Size band_col = Size{blockIdx.x % p.bands} * blockDim.x * kChannels;
  const Size own_tap = kConvolves ? 0 : Size{blockIdx.x / p.bands % p.tap_groups} * kTapGroup;
  const Size chunk = blockIdx.x / p.bands / (kConvolves ? 1 : p.tap_groups);
  const Columns<T, kChannels, kWidth, Aligned> columns(band_col, p.channels);

  if (kConvolves && blockIdx.x < kFirstBlocks && threadIdx.y < p.taps && columns.count > 0)
    prefetch(p.weights.at(p.tap(threadIdx.y), columns.first));

  Array<Floats<kChannels>, kTapGroup> sums{};
  Size start = chunk * p.chunk_tiles;
  const Size end = min(start + p.chunk_tiles, p.tiling.count());
  do {
    const Tile tile = p.tiling[start + threadIdx.y];
    const auto other =
        load_window<kTileRows>(p.other, tile, 0, kCorrelates ? kTileRows : 0, columns);
    // The slot's next tile. It measured slower where the registers allow more blocks, and in f32.
    if (kCorrelates && sizeof(T) == 2 && (kConvolves || !Aligned) && start + kTileSlots < end) {
      const Size row = tile.row + kTileSlots * kTileRows + threadIdx.x % kTileRows;
      if (row < p.tiling.rows())
        prefetch((threadIdx.x < kTileRows ? p.signal : p.other).at(row, band_col));
    }
    const auto bias = columns.load(p.bias.at(0, columns.first), !kCorrelates && p.bias);
    auto out = generate<kTileRows>(
        [&](int) { return generate<kChannels>([&](int i) { return bias[i]; }); });

    Size first = own_tap;
    do {
      const int taps = pack_count<kTapGroup>(p.taps - first);
      const auto packs =
          load_window<kWindowRows>(p.signal, tile, first - p.reach, kTileRows + taps - 1, columns);
      const T* weights = p.weights.at(p.tap(first), columns.first);
#pragma unroll
      for (int j = 0; j < kTapGroup; ++j) {
        if (j >= taps) break;
        const auto weight = columns.load(weights, kConvolves);
        weights = anchored(weights + (p.flipped ? -p.weights.stride : p.weights.stride));
#pragma unroll
        for (int r = 0; r < kTileRows; ++r) {
#pragma unroll
          for (int i = 0; i < kChannels; ++i) {
            if (kConvolves) out[r][i] = fmaf(packs[r + j][i], weight[i], out[r][i]);
            if (kCorrelates) sums[j][i] = fmaf(packs[r + j][i], other[r][i], sums[j][i]);
          }
        }
      }
      first += kTapGroup;
    } while (!kCorrelates && first < p.taps);

    if constexpr (kConvolves) {
      if (p.accumulate) {
        const auto old = load_window<kTileRows>(p.out, tile, 0, kTileRows, columns);
#pragma unroll
        for (int r = 0; r < kTileRows; ++r) {
#pragma unroll
          for (int i = 0; i < kChannels; ++i) out[r][i] += old[r][i];
        }
      }
      const int rows = pack_count<kTileRows>(tile.left);
      T* to = p.out.at(tile.row, columns.first);
#pragma unroll
      for (int r = 0; r < kTileRows; ++r) {
        columns.store(to, out[r], r < rows);
        to = anchored(to + p.out.stride);
      }
    }
    start += kTileSlots;
  } while (kCorrelates && start < end);

  if constexpr (kCorrelates) {
#pragma unroll
    for (int j = 0; j < kTapGroup; ++j) {
      if (own_tap + j >= p.taps) break;
      float* const row = p.sums + (chunk * p.taps + p.tap(own_tap + j)) * p.channels;
      write_band_sums<kTileSlots, kWidth, !Aligned>(sums[j], row + band_col, p.channels - band_col);
    }
  }
}

template <unsigned Does>
void launch(const Call& call, const Depthwise& o, const TileChunks& chunks = {}) {
  const Tiling tiling(o.signal.rows, o.seg);
  const Size taps = o.weights.rows;
  const Size tap_groups = Does == kConvolve ? 1 : ceil_div(taps, kTapGroup);
  with_storage(call, [&]<class T>() {
    const bool aligned =
        in_whole_packs({o.signal, o.weights, o.bias, o.other, o.out}, kChannels * sizeof(T));
    // With few channels, the idle lanes take further tiles.
    const auto needed = static_cast<unsigned>(
        std::clamp<Size>(ceil_div(o.signal.cols, kChannels), 1, kLanes<T, Does>));
    const unsigned lanes = aligned && Does == kConvolve ? std::bit_ceil(needed) : kLanes<T, Does>;
    const unsigned slots = kThreads / lanes;
    const Size chunk_tiles = Does == kConvolve ? slots : chunks.length;
    const Size chunk_count = Does == kConvolve ? ceil_div(tiling.count(), slots) : chunks.count;
    const Size bands = ceil_div(o.signal.cols, lanes * kChannels);
    call.launch(aligned ? depthwise_kernel<T, true, Does> : depthwise_kernel<T, false, Does>,
                {bands * tap_groups * chunk_count, lanes, slots},
                {DepthwiseViews<T>(o), tiling, o.signal.cols, taps, o.reach(), chunk_tiles,
                 static_cast<unsigned>(bands), static_cast<unsigned>(tap_groups)});
  });
}

// Whether the kernels for many channels would leave most lanes idle, or move element by element.
// All kernels give the same bits, so the choice may depend on the channels and the layout.
bool is_narrow(const Depthwise& o, Size most_aligned_channels) {
  constexpr Size kMostChannels = 128;
  const Size pack = is_long_stencil(o) ? kPackBytes : kChannels * o.signal.element_bytes;
  const bool aligned = in_whole_packs({o.signal, o.weights, o.other, o.out}, pack);
  return o.signal.cols <= (aligned ? most_aligned_channels : kMostChannels);
}

void convolve(const Call& call, const Depthwise& problem) {
  constexpr Size kMostAlignedWithManyTaps = 40;
  const bool is_long = is_long_stencil(problem);
  if (is_narrow(problem, is_long ? kMostAlignedWithManyTaps : kChannels) &&
      can_convolve_narrow(problem))
    return convolve_narrow(call, problem);
  if (is_long) return convolve_long(call, problem);
  launch<kConvolve>(call, problem);
}

void correlate(const Call& call, const Depthwise& problem, const TileChunks& chunks) {
  constexpr Size kMostAligned = 32;
  if (is_narrow(problem, kMostAligned) && can_correlate_narrow(problem))
    return correlate_narrow(call, problem, chunks);
  (is_long_stencil(problem) ? correlate_long : launch<kCorrelate>)(call, problem, chunks);
}

// At least 512 rows each. Few channels need that many chunks to fill a GPU.
TileChunks chunks_of(const Depthwise& problem) {
  constexpr Size kLeastRows = 512;
  constexpr Size kMostChunks = 4096;
  const int height = is_long_stencil(problem) ? kLongRows : kTileRows;
  const Size tiles = Tiling(problem.signal.rows, problem.seg, height).count();
  const Size least = kLeastRows / height;
  const Size length = least * std::max<Size>(ceil_div(tiles, least * kMostChunks), 1);
  return {length, std::max<Size>(ceil_div(tiles, length), 1)};
}

Tensor weights_of(Call& call, const DLTensor* tensor, Size channels) {
  const Tensor w = call.input("w", tensor, {kAny, channels});
  if (w.rows == 0) refuse("w has no taps, and needs at least one");
  return w;
}

void depthwise_conv1d(const kassay_depthwise_conv1d_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor w = weights_of(call, args.w, x.cols);
  const Tensor bias = call.input("bias", args.bias, {x.cols}, {.optional = true});
  const Tensor y = call.output("y", args.y, {x.rows, x.cols});
  const Depthwise problem{.signal = x,
                          .weights = w,
                          .bias = bias,
                          .out = y,
                          .seg = segment_rows(args.seg, x.rows),
                          .causal = args.causal != 0};
  if (call.ready()) convolve(call, problem);
}

void depthwise_conv1d_backward(const kassay_depthwise_conv1d_backward_args& args, Call& call) {
  constexpr Rule kSum{.type = Type::f32, .optional = true};
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor w = weights_of(call, args.w, x.cols);
  const Tensor dy = call.input("dy", args.dy, {x.rows, x.cols});
  const Tensor dx = call.output("dx", args.dx, {x.rows, x.cols}, {.optional = true});
  const Tensor dw = call.output("dw", args.dw, {w.rows, w.cols}, kSum);
  const Tensor dbias = call.output("dbias", args.dbias, {w.cols}, kSum);
  Depthwise problem{.signal = dy,
                    .weights = w,
                    .other = x,
                    .out = dx,
                    .seg = segment_rows(args.seg, x.rows),
                    .causal = args.causal != 0,
                    .flipped = true,
                    .accumulate = args.accumulate != 0};
  const TileChunks chunks = chunks_of(problem);
  const Partials partials(call, dw, chunks.count, problem.accumulate);
  if (dbias.present) sum_columns(call, dy, dbias, problem.accumulate);
  if (!call.ready()) return;

  problem.sums = partials.data;
  // With fewer channels, two passes on all lanes are faster than one on a few.
  constexpr Size kLeastChannelsInOnePass = 33;
  if (dx.present && dw.present && w.rows <= kTapGroup && x.cols >= kLeastChannelsInOnePass) {
    launch<kConvolve | kCorrelate>(call, problem, chunks);
  } else {
    if (dx.present) convolve(call, problem);
    if (dw.present) correlate(call, problem, chunks);
  }
  finish(call, partials);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(depthwise_conv1d)
KASSAY_EXPORT(depthwise_conv1d_backward)
