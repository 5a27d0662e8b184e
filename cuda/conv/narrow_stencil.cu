// Depthwise convolution with few channels. A thread has one channel, and a warp several tiles of
// rows. Every sum has the order that the other two files give it, so a channel has the same bits in
// a matrix of any width.
//
// Reference: reference/conv/depthwise_conv1d.hpp
// Contract: contracts/ops/conv/depthwise_conv1d.cpp
// Check: kassay check depthwise_conv1d depthwise_conv1d_backward

#include <algorithm>

#include "cuda/common/divisor32.cuh"
#include "cuda/common/feed.cuh"
#include "cuda/conv/depthwise.cuh"
#include "cuda/skeleton/bits.cuh"
#include "cuda/skeleton/stencil.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
// Odd, so that the tiles of a warp start in different banks.
constexpr int kRows = 17;
constexpr int kLineBytes = 128;
constexpr Size kMostSharedWithoutAsking = 48 << 10;
// So that 32 bits hold any row.
constexpr Size kMostRows = 1 << 30;

struct SmallTile {
  int row, before, left;
};

// A Tiling in 32 bits. A thread with one channel has too little other work to hide those of 64.
class SmallTiling {
 public:
  SmallTiling(Size rows, Size seg, int height)
      : count(Tiling(rows, seg, height).count()),
        rows_(rows),
        seg_(seg),
        height_(height),
        per_segment_(ceil_div(seg, height)) {}

  __device__ SmallTile operator[](int index) const {
    const auto [segment, tile] = per_segment_.divide(index);
    const int before = tile * height_;
    const int row = segment * seg_ + before;
    return index < count ? SmallTile{row, before, min(seg_ - before, rows_ - row)} : SmallTile{};
  }

  int count;

 private:
  int rows_, seg_, height_;
  Divisor32 per_segment_;
};

// The thread's channel in the rows from `first` on. Outside those from `begin` to before `end`,
// counted from there, it has zeros.
template <int Rows, class T>
__device__ auto load_rows(View<T> view, int first, int begin, int end) {
  using Bits = BitsOf<T>;
  const Bits* next = reinterpret_cast<const Bits*>(view.at(first, threadIdx.x));
  const auto step = [&] {
    const Bits* const from = anchored(next);
    next = from + view.stride;
    return from;
  };
  if (begin <= 0 && end >= Rows)
    return generate<Rows>([&](int) -> std::uint32_t { return *step(); });
  return generate<Rows>([&](int i) -> std::uint32_t {
    const Bits* const from = step();
    return i >= begin && i < end ? *from : 0;
  });
}

template <class T>
struct NarrowProblem : DepthwiseViews<T> {
  SmallTiling tiling;
  int rows, taps, reach;

  NarrowProblem(const Depthwise& o, int tile_rows)
      : DepthwiseViews<T>(o),
        tiling(o.signal.rows, o.seg, tile_rows),
        rows(o.signal.rows),
        taps(o.weights.rows),
        reach(o.reach()) {}

  __device__ int tap(int j) const { return this->flipped ? taps - 1 - j : j; }
};

// Rows of a matrix, side by side in shared memory. They start as far into a line as they do in the
// matrix, so rows with no gap between them move as whole packs at any width.
template <class T>
class Mirror {
 public:
  using Element = std::remove_const_t<T>;

  __device__ Mirror(View<T> matrix, int first_row, void* memory)
      : far_(anchored(matrix.at(first_row, 0))),
        stride_(matrix.stride),
        shift_(reinterpret_cast<std::uintptr_t>(far_) % kLineBytes / sizeof(T)),
        near_(static_cast<Element*>(memory) + shift_) {}

  __device__ Element* own_channel(int row) const { return near_ + row * blockDim.x + threadIdx.x; }

  // Calls one of the two with (near, far), all over the rows from `begin` to before `end`.
  template <class MovePack, class MoveElement>
  __device__ void move(int begin, int end, MovePack move_pack, MoveElement move_element) const {
    constexpr int N = kPackSize<T>;
    if (stride_ != blockDim.x) {
#pragma unroll 4
      for (int row = begin + threadIdx.y; row < end; row += blockDim.y)
        move_element(own_channel(row), far_ + row * stride_ + threadIdx.x);
      return;
    }
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int first = begin * blockDim.x;
    const int last = end * blockDim.x;
    const int packs_begin = min(((first + shift_ + N - 1) & -N) - shift_, last);
    const int packs_end = max(((last + shift_) & -N) - shift_, packs_begin);
#pragma unroll 1
    for (int at = packs_begin + thread * N; at < packs_end; at += blockDim.x * blockDim.y * N)
      move_pack(near_ + at, far_ + at);
    const int at = thread < N ? first + thread : packs_end + thread - N;
    if (at < (thread < N ? packs_begin : last)) move_element(near_ + at, far_ + at);
  }

 private:
  T* far_;
  Size stride_;
  int shift_;
  Element* near_;
};

// A block's tiles are neighbours. Their rows come and go through shared memory.
template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    convolve_kernel(NarrowProblem<T> p, int staged_packs) {
  extern __shared__ __align__(kLineBytes) uint4 memory[];
  const int taps = p.taps;
  const int first_tile = blockIdx.x * blockDim.y;
  const int first = p.tiling[first_tile].row;
  const SmallTile last = p.tiling[min(first_tile + blockDim.y, p.tiling.count) - 1];
  const int rows = last.row - first + min(last.left, kRows);
  const Mirror<const T> signal(p.signal, first - p.reach, memory);
  signal.move(
      max(p.reach - first, 0), min(rows + taps - 1, p.rows - first + p.reach),
      [](T* near, const T* far) { start_copy(near, far); },
      [](T* near, const T* far) { *near = *far; });
  float* weight = reinterpret_cast<float*>(memory + staged_packs) + threadIdx.x;
#pragma unroll 1
  for (int j = threadIdx.y; j < taps; j += blockDim.y)
    weight[j * blockDim.x] = *p.weights.at(p.tap(j), threadIdx.x);
  const float bias = p.bias ? p.bias[threadIdx.x] : T{};
  const SmallTile tile = p.tiling[first_tile + threadIdx.y];
  const int own_rows = min(tile.left, kRows);
  const int own_first = tile.row - first;
  finish_copies();
  __syncthreads();

  auto out = generate<kRows>([&](int) { return bias; });
  if (own_rows > 0) {
    // Of the window's rows, those that lie in the segment.
    const int begin = max(p.reach - tile.before, 0);
    const unsigned live = tile.left + p.reach - begin;
    const T* next = signal.own_channel(own_first);
    unsigned place = -begin;
    slide<kRows>(
        taps,
        [&] {
          const float value = *next;
          next += blockDim.x;
          return place++ < live ? value : 0;
        },
        [&](auto window) {
          const float factor = *weight;
          weight += blockDim.x;
#pragma unroll
          for (int r = 0; r < kRows; ++r) out[r] = fmaf(window(r), factor, out[r]);
        });
  }
  if (p.accumulate) {
    const auto old = load_rows<kRows>(p.out, tile.row, 0, tile.left);
#pragma unroll
    for (int r = 0; r < kRows; ++r) out[r] += value_of<T>(old[r]);
  }
  __syncthreads();

  const Mirror<T> result(p.out, first, memory);
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (r < own_rows) *result.own_channel(own_first + r) = static_cast<T>(out[r]);
  }
  __syncthreads();
  result.move(
      0, rows,
      [](const T* near, T* far) {
        reinterpret_cast<const Words<T, kPackSize<T>>*>(near)->store(far);
      },
      [](const T* near, T* far) { *far = *near; });
}

// A team takes one group of taps over a chunk, in the order of the short stencil or the long one.
template <class T, bool Long>
__global__ void __launch_bounds__(kThreads, Long ? 2 : 4)
    correlate_kernel(NarrowProblem<T> p, TileChunks chunks, Divisor by_groups) {
  constexpr int kStep = Long ? kLongRun : kTileRows;
  constexpr int kTeam = Long ? 1 : kTileSlots;
  constexpr int kWindow = kStep + kTapGroup - 1;
  const int slot = threadIdx.y % kTeam;
  const auto [chunk, group] =
      by_groups.divide((Size{blockIdx.x} * blockDim.y + threadIdx.y) / kTeam);
  const int first = group * kTapGroup;
  const int taps = p.taps - first;
  const int shift = first - p.reach;

  Floats<kTapGroup> sums{};
  const int end = min((chunk + 1) * chunks.length, Size{p.tiling.count});
#pragma unroll 1
  for (int index = min(chunk * chunks.length, Size{end}); index < end; index += kTeam) {
    const SmallTile tile = p.tiling[index + slot];
    int start = 0;
    do {
      const int row = tile.row + start;
      const auto other = load_rows<kStep>(p.other, row, 0, tile.left - start);
      const auto window = load_rows<kWindow>(p.signal, row + shift, -tile.before - start - shift,
                                             tile.left - start - shift);
#pragma unroll
      for (int j = 0; j < kTapGroup; ++j) {
        float sum = Long ? 0 : sums[j];
#pragma unroll
        for (int r = 0; r < kStep; ++r)
          sum = fmaf(value_of<T>(window[r + j]), value_of<T>(other[r]), sum);
        sums[j] = Long ? sums[j] + sum : sum;
      }
      start += kStep;
    } while (Long && start < min(tile.left, kLongRows));
  }

  const auto write = [&, chunk = chunk](int j, float sum) {
    if (j < taps && chunk < chunks.count)
      p.sums[(chunk * p.taps + p.tap(first + j)) * blockDim.x + threadIdx.x] = sum;
  };
  if constexpr (Long) {
#pragma unroll
    for (int j = 0; j < kTapGroup; ++j) write(j, sums[j]);
  } else {
    static_assert(kTileSlots == kTapGroup, "a slot adds up each tap");
    __shared__ float of_slots[kTapGroup][kThreads];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
    for (int j = 0; j < kTapGroup; ++j) of_slots[j][thread] = sums[j];
    __syncthreads();
    const float* const terms = &of_slots[slot][thread - slot * blockDim.x];
    float sum = terms[0];
#pragma unroll
    for (int other = 1; other < kTileSlots; ++other) sum += terms[other * blockDim.x];
    write(slot, sum);
  }
}

// Of a block that convolves.
struct Staging {
  Size tiles, packs, bytes;

  explicit Staging(const Depthwise& o)
      : tiles(kThreads / o.signal.cols),
        packs(ceil_div((tiles * kRows + o.weights.rows) * o.signal.cols * o.signal.element_bytes,
                       kPackBytes) +
              kLineBytes / kPackBytes),
        bytes(packs * kPackBytes + o.weights.rows * o.signal.cols * Size{sizeof(float)}) {}
};

}  // namespace

bool can_convolve_narrow(const Depthwise& problem) {
  const Size channels = problem.signal.cols;
  return channels > 0 && channels <= kThreads && problem.signal.rows <= kMostRows &&
         Staging(problem).bytes <= kMostSharedWithoutAsking;
}

bool can_correlate_narrow(const Depthwise& problem) {
  const Size channels = problem.signal.cols;
  return channels > 0 && channels * (is_long_stencil(problem) ? 1 : kTileSlots) <= kThreads &&
         problem.signal.rows + problem.weights.rows <= kMostRows;
}

void convolve_narrow(const Call& call, const Depthwise& problem) {
  const Staging staging(problem);
  with_storage(call, [&]<class T>() {
    const NarrowProblem<T> p(problem, kRows);
    call.launch(
        convolve_kernel<T>,
        {ceil_div(p.tiling.count, staging.tiles), static_cast<unsigned>(problem.signal.cols),
         static_cast<unsigned>(staging.tiles), static_cast<std::size_t>(staging.bytes)},
        p, static_cast<int>(staging.packs));
  });
}

void correlate_narrow(const Call& call, const Depthwise& problem, const TileChunks& chunks) {
  const bool is_long = is_long_stencil(problem);
  const auto channels = static_cast<unsigned>(problem.signal.cols);
  const unsigned slots = is_long ? 1 : kTileSlots;
  const unsigned teams = std::max(kThreads / 2 / (channels * slots), 1U);
  const Size groups = ceil_div(problem.weights.rows, kTapGroup);
  with_storage(call, [&]<class T>() {
    call.launch(is_long ? correlate_kernel<T, true> : correlate_kernel<T, false>,
                {ceil_div(chunks.count * groups, teams), channels, slots * teams},
                {problem, is_long ? kLongRows : kTileRows}, chunks, Divisor(groups));
  });
}

}  // namespace kassay::cuda
