// Transposition where one axis is thin, so that a tile has all of it. On the woven side the tile is
// one run of memory, and on the other it is a run for each position of that axis.
//
// The source's runs come to shared memory in whole packs, each at its own offset from a pack's
// boundary. The destination's are cut into aligned packs, which are gathered from there.

#include "cuda/common/divisor32.cuh"
#include "cuda/skeleton/row_cuts.cuh"
#include "cuda/skeleton/row_staging.cuh"
#include "cuda/skeleton/strided.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
// Of a run of the destination, side by side: two sectors.
constexpr int kLanes = 4;

// Tiles for what is written in runs, and for what is written woven.
constexpr int kUnwovenBytes = 16 << 10;
constexpr int kWovenBytes = 24 << 10;
// Past these a tile's runs are so short that square tiles measured faster.
constexpr Size kMostWrittenRuns = 159;
constexpr Size kMostWrittenRunsOfHalves = 272;
constexpr Size kWidestWrittenBytes = 400;
// A block would be mostly idle on fewer.
constexpr Size kFewestElements = 1024;

struct Weave {
  Walk batch;
  Size length, run_stride;
  Divisor tiles;
  int width, tile_length;
  Divisor32 per_width, per_run;  // the second counts packs
  // For the runs in shared memory: from one to the next, and a mask of its index to add.
  int pitch, spread;
  Type type;
  bool accumulate;
};

// Copies `runs` of `length` elements. Run k goes to place(k), which must be as far from a pack's
// boundary as its source. A pack that a run shares with its neighbours in memory must be its own
// there. The whole block calls it together.
template <class Bits, class Place>
__device__ void stage(const Bits* from, Size stride, int runs, int length, const Weave& t,
                      Place place) {
  constexpr int N = kPackSize<Bits>;
#pragma unroll 2
  for (unsigned index = threadIdx.x;; index += kThreads) {
    const auto [run, pack] = runs == 1 ? Divisor32::Result{0, index} : t.per_run.divide(index);
    if (runs == 1 ? pack * N >= length : run >= runs) break;
    const Bits* const source = from + run * stride;
    const int at = Cuts<Bits>(source, length).first_whole(pack);
    if (at + N <= length) copy_pack(place(run) + at, source + at);
  }
  for (int end = threadIdx.x; end < 2 * runs; end += kThreads) {
    const Bits* const source = from + end / 2 * stride;
    const Cuts<Bits> cuts(source, length);
    const int at = end % 2 == 0 ? -cuts.lead : cuts.end;
    const unsigned live = end % 2 == 0 ? elements_within(cuts.lead, cuts.lead + cuts.begin)
                                       : elements_within(0, length - cuts.end);
    if (live != 0)
      *reinterpret_cast<Words<Bits, N>*>(place(end / 2) + at) =
          fetch<N, false>(source + at, 1, live);
  }
  await_packs();
  __syncthreads();
}

// `to` starts a vector, whose elements from `begin` to before `end` exist.
template <class Bits, int N>
__device__ void write(const Weave& t, Bits* to, Words<Bits, N> pack, int begin, int end) {
  const unsigned written = elements_within(pack_count<N>(begin), pack_count<N>(end));
  if (t.accumulate) add_to(pack, t.type, fetch<N, false>(to, 1, written));
  put<false>(to, pack, written);
}

// A sector that two blocks each wrote a part of would cost more than a second read. So each run is
// cut at its own sector boundaries, and a tile also has that many positions before its own.
template <class Bits>
__global__ void __launch_bounds__(kThreads)
    unweave_kernel(Weave t, const Bits* source, Bits* target) {
  constexpr int N = kPackSize<Bits>;
  constexpr int kBefore = kSectorBytes / sizeof(Bits);
  const auto [position, index] = t.tiles.divide(blockIdx.x);
  const Route route = t.batch(position);
  const Size top = index * t.tile_length - kBefore;
  const int begin = top < 0 ? kBefore : 0;
  const int end = static_cast<int>(min(t.length - top, Size{kBefore + t.tile_length}));
  const Bits* const from = source + route.from + top * t.width;
  Bits* const tile = reinterpret_cast<Bits*>(staging()) + Cuts<Bits>(from, 0).lead;
  stage(from + begin * t.width, 0, 1, (end - begin) * t.width, t,
        [&](int) { return tile + begin * t.width; });

  const int stretches = t.width * t.tile_length / (kLanes * N);
#pragma unroll 2
  for (int own = threadIdx.x / kLanes; own < stretches; own += kThreads / kLanes) {
    const auto [stretch, run] = t.per_width.divide(own);
    Bits* const to = target + route.to + run * t.run_stride + top;
    const int lead = reinterpret_cast<std::uintptr_t>(to) / sizeof(Bits) % kBefore;
    const int along = kBefore - lead + (stretch * kLanes + threadIdx.x % kLanes) * N;
    const Bits* const first = tile + along * t.width + run;
    write(t, to + along, assemble<Bits, N>([&](int i) { return first[i * t.width]; }),
          begin - along, end - along);
  }
}

template <class Bits>
__global__ void __launch_bounds__(kThreads)
    weave_kernel(Weave t, const Bits* source, Bits* target) {
  constexpr int N = kPackSize<Bits>;
  const auto [position, index] = t.tiles.divide(blockIdx.x);
  const Route route = t.batch(position);
  const Size top = index * t.tile_length;
  const int length = static_cast<int>(min(t.length - top, Size{t.tile_length}));
  const Bits* const from = source + route.from + top;
  // The first pack of the destination may start before the tile.
  Bits* const tile = reinterpret_cast<Bits*>(staging() + 1) + Cuts<Bits>(from, 0).lead;
  const auto place = [&](int run) { return tile + run * t.pitch + (run & t.spread); };
  stage(from, t.run_stride, t.width, length, t, place);

  Bits* const to = target + route.to + top * t.width;
  const int count = length * t.width;
#pragma unroll 2
  for (int at = threadIdx.x * N - Cuts<Bits>(to, 0).lead; at < count; at += kThreads * N) {
    const auto first = t.per_width.divide(at + N * t.width);
    int along = static_cast<int>(first.quotient) - N;
    int run = static_cast<int>(first.remainder);
    const auto elements = generate<N>([&](int) {
      const Bits element = place(run)[along];
      if (++run == t.width) {
        run = 0;
        ++along;
      }
      return element;
    });
    write(t, to + at, assemble<Bits, N>([&](int i) { return elements[i]; }), -at, count - at);
  }
}

}  // namespace

bool can_weave(const Axis& rows, const Axis& cols, Size element_bytes) {
  const Size width = std::min(rows.size, cols.size);
  if (width == 1 || rows.size * cols.size < kFewestElements) return false;
  if (cols.size > rows.size)
    return cols.to == width && width * element_bytes <= kWidestWrittenBytes;
  // A warp's gathers meet in the same banks at a multiple of its size.
  const bool has_more = element_bytes == 2 && width % kWarp != 0;
  return rows.from == width && width <= (has_more ? kMostWrittenRunsOfHalves : kMostWrittenRuns);
}

void weave(const Call& call, const Tensor& from, const Tensor& to, const Walk& batch,
           const Axis& rows, const Axis& cols, bool accumulate) {
  const bool from_woven = cols.size <= rows.size;
  const auto width = static_cast<int>(std::min(rows.size, cols.size));
  const Size length = std::max(rows.size, cols.size);
  const Size run_stride = from_woven ? cols.to : rows.from;
  with_bits(to, [&]<class Bits>() {
    constexpr int N = kPackSize<Bits>;
    constexpr int kStretch = kLanes * N;
    const int before = from_woven ? kSectorBytes / sizeof(Bits) : 0;
    const Size reach = length + std::max(before - 1, 0);
    const Size stretches = std::min<Size>(
        std::max((from_woven ? kUnwovenBytes : kWovenBytes) / (width * kLanes * kPackBytes), 2),
        ceil_div(reach, kStretch));
    const auto tile_length = static_cast<int>(stretches * kStretch);
    const Size tiles = ceil_div(reach, tile_length);
    // A warp gathers from every N-th run, and these put those in different banks.
    const int pitch = tile_length + N + static_cast<int>(run_stride & (N - 1));
    const int spread = pitch % 2 == 0 ? -N : 0;
    const int elements = width * (from_woven ? before + tile_length : pitch + 1) + 3 * N;
    call.launch(from_woven ? unweave_kernel<Bits> : weave_kernel<Bits>,
                {batch.positions() * tiles, kThreads, 1, elements * sizeof(Bits)},
                {batch, length, run_stride, Divisor(tiles), width, tile_length, Divisor32(width),
                 Divisor32(tile_length / N), pitch, spread, to.type, accumulate},
                static_cast<const Bits*>(from.data), static_cast<Bits*>(to.data));
  });
}

}  // namespace kassay::cuda
