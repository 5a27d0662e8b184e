// Depthwise convolution with tens of taps. A block stages 128 rows of 64 channels in shared memory,
// with zeros outside the segment, so the inner loop has no bounds and no addresses. A lane has two
// channels, and each row that it reads serves eight taps.
//
// Reference: reference/conv/depthwise_conv1d.hpp
// Contract: contracts/ops/conv/depthwise_conv1d.cpp
// Check: kassay check depthwise_conv1d depthwise_conv1d_backward

#include "cuda/common/feed.cuh"
#include "cuda/common/large_shared.hpp"
#include "cuda/conv/depthwise.cuh"
#include "cuda/skeleton/stencil.cuh"

namespace kassay::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kBand = 2 * kWarp;  // channels
constexpr int kRows = kLongRows;
constexpr int kWarpRows = kRows / kWarps;
constexpr int kStagedTaps = kWarps * kTapGroup;
static_assert(kWarpRows == kLongRun);

template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T channels[2];
};

template <class T>
using StagedRow = Pair<T>[kWarp];

template <class T>
__device__ Floats<2> own_pair(const StagedRow<T>& row) {
  if constexpr (sizeof(T) == 4) {
    return __builtin_bit_cast(Floats<2>, reinterpret_cast<const float2*>(row)[threadIdx.x]);
  } else {
    const std::uint32_t word = reinterpret_cast<const std::uint32_t*>(row)[threadIdx.x];
    const Pack<T, 4, true> both(Words<T, 4>{{word, 0}});
    return {{both[0], both[1]}};
  }
}

template <class T>
struct LongProblem : DepthwiseViews<T> {
  Tiling tiling;
  Size channels, taps, reach, chunk_tiles;
  unsigned bands;
  bool aligned;

  LongProblem(const Depthwise& o, Size chunk_tiles)
      : DepthwiseViews<T>(o),
        tiling(o.signal.rows, o.seg, kRows),
        channels(o.signal.cols),
        taps(o.weights.rows),
        reach(o.reach()),
        chunk_tiles(chunk_tiles),
        bands(static_cast<unsigned>(ceil_div(channels, kBand))),
        aligned(in_whole_packs({o.signal, o.weights, o.other, o.out}, kPackBytes)) {}

  __device__ Size tap(Size j) const { return this->flipped ? taps - 1 - j : j; }
  __device__ Size band_col() const { return Size{blockIdx.x % bands} * kBand; }

  // Row i of `to` is the band of row first + i·step, if i is from `begin` to before `end`.
  template <int Rows>
  __device__ void stage(StagedRow<T>* to, View<const T> view, Size first, int step, int begin,
                        int end) const {
    constexpr int N = kPackSize<T>;
    constexpr int kAcross = kBand / N;
    const int thread = threadIdx.y * kWarp + threadIdx.x;
    const int col = thread % kAcross * N;
    const int count = pack_count<N>(channels - band_col() - col);
    constexpr int kDown = kThreads / kAcross;
    const int own = thread / kAcross;
    const T* from = view.at(first + own * step, band_col() + col);
    const Size down = kDown * step * view.stride;
    const unsigned real_rows = count > 0 ? max(end - begin, 0) : 0;
    const auto is_real = [&](int row) {
      return static_cast<unsigned>(own - begin + row) < real_rows;
    };
    if (aligned) {
#pragma unroll
      for (int row = 0; row < Rows; row += kDown, from = anchored(from + down))
        start_copy(&to[own + row][col / 2], from, is_real(row));
    } else {
#pragma unroll 2
      for (int row = 0; row < Rows; row += kDown, from += down)
        *reinterpret_cast<uint4*>(&to[own + row][col / 2]) =
            gathered(from, is_real(row) ? count : 0);
    }
  }

  // The rows that a tile's taps from `first` on reach.
  __device__ void stage_signal(StagedRow<T>* to, const Tile& tile, Size first) const {
    constexpr int kStaged = kRows + kStagedTaps;
    const Size shift = first - reach;
    const int wanted = kRows + pack_count<kStagedTaps>(taps - first) - 1;
    stage<kStaged>(to, this->signal, tile.row + shift, 1, pack_count<kStaged>(-tile.before - shift),
                   min(pack_count<kStaged>(tile.left - shift), wanted));
  }
};

// out[r] += Σⱼ window[r + j]·weights[j], in the order of j.
template <int Taps, class T>
__device__ void add_taps(Array<Floats<2>, kWarpRows>& out, const StagedRow<T>* window,
                         const StagedRow<T>* weights) {
  const auto factors = generate<Taps>([&](int j) { return own_pair(weights[j]); });
#pragma unroll
  for (int row = 0; row < kWarpRows + Taps - 1; ++row) {
    const Floats<2> values = own_pair(window[row]);
#pragma unroll
    for (int j = 0; j < Taps; ++j) {
      if (row - j < 0 || row - j >= kWarpRows) continue;
#pragma unroll
      for (int i = 0; i < 2; ++i) out[row - j][i] = fmaf(values[i], factors[j][i], out[row - j][i]);
    }
  }
}

// A warp takes 32 rows of the tile.
template <class T>
__global__ void __launch_bounds__(kThreads, 4) convolve_kernel(LongProblem<T> p) {
  __shared__ __align__(kPackBytes) StagedRow<T> window[kRows + kStagedTaps];
  __shared__ __align__(kPackBytes) StagedRow<T> weights[kStagedTaps];
  const Tile tile = p.tiling[blockIdx.x / p.bands];
  const Size col = p.band_col() + 2 * threadIdx.x;
  const int cols = pack_count<2>(p.channels - col);
  const int rows = pack_count<kWarpRows>(tile.left - threadIdx.y * kWarpRows);
  const auto bias =
      generate<2>([&](int i) -> float { return p.bias && i < cols ? p.bias[col + i] : T{}; });
  auto out = generate<kWarpRows>([&](int) { return bias; });

  for (Size first = 0; first < p.taps; first += kStagedTaps) {
    const int taps = pack_count<kStagedTaps>(p.taps - first);
    if (first > 0) __syncthreads();
    p.stage_signal(window, tile, first);
    p.template stage<kStagedTaps>(weights, p.weights, p.tap(first), p.flipped ? -1 : 1, 0, taps);
    finish_copies();
    __syncthreads();
    if (rows == 0) continue;
    // A tap past the last cannot be padded with a zero: the row that it meets may be infinite.
    const StagedRow<T>* const own = window + threadIdx.y * kWarpRows;
    int j = 0;
#pragma unroll 1
    for (; j + kTapGroup <= taps; j += kTapGroup) add_taps<kTapGroup>(out, own + j, weights + j);
    if (taps - j == kTapGroup - 1) {
      add_taps<kTapGroup - 1>(out, own + j, weights + j);
      continue;
    }
#pragma unroll 1
    for (; j + 3 <= taps; j += 3) add_taps<3>(out, own + j, weights + j);
#pragma unroll 1
    for (; j < taps; ++j) add_taps<1>(out, own + j, weights + j);
  }

  T* const first = p.out.at(tile.row + threadIdx.y * kWarpRows, col);
  const auto for_each_row = [&](auto use) {
    T* at = first;
#pragma unroll
    for (int r = 0; r < kWarpRows; ++r, at = anchored(at + p.out.stride)) {
      if (r < rows && cols > 0) use(at, out[r]);
    }
  };
  if (p.accumulate) {
    for_each_row([&](const T* at, Floats<2>& sums) {
      sums[0] += static_cast<float>(at[0]);
      if (cols > 1) sums[1] += static_cast<float>(at[1]);
    });
  }
  if (p.aligned) {
    for_each_row([](T* at, const Floats<2>& sums) {
      if constexpr (sizeof(T) == 4) {
        __stwb(reinterpret_cast<float2*>(at), float2{sums[0], sums[1]});
      } else {
        *reinterpret_cast<std::uint32_t*>(at) = Words<T, 2>::round(sums).word[0];
      }
    });
  } else {
    for_each_row([&](T* at, const Floats<2>& sums) {
      at[0] = static_cast<T>(sums[0]);
      if (cols > 1) at[1] = static_cast<T>(sums[1]);
    });
  }
}

// A block takes 32 taps over a chunk of tiles, and a warp eight of them. Each 32 rows are summed
// on their own first.
template <class T>
__global__ void __launch_bounds__(kThreads, 4) correlate_kernel(LongProblem<T> p, unsigned stages) {
  extern __shared__ uint4 memory[];
  auto* const window = reinterpret_cast<StagedRow<T>*>(memory);
  auto* const other = window + kRows + kStagedTaps;
  const Size first = Size{blockIdx.x / p.bands % stages} * kStagedTaps;
  const Size chunk = blockIdx.x / p.bands / stages;
  const int taps = pack_count<kTapGroup>(p.taps - first - threadIdx.y * kTapGroup);

  Array<Floats<2>, kTapGroup> sums{};
  const Size end = min((chunk + 1) * p.chunk_tiles, p.tiling.count());
  for (Size index = chunk * p.chunk_tiles; index < end; ++index) {
    const Tile tile = p.tiling[index];
    const int rows = pack_count<kRows>(tile.left);
    p.stage_signal(window, tile, first);
    p.template stage<kRows>(other, p.other, tile.row, 1, 0, rows);
    finish_copies();
    __syncthreads();
#pragma unroll 1
    for (int start = 0; start < rows && taps > 0; start += kWarpRows) {
      const auto values = generate<kWarpRows + kTapGroup - 1>(
          [&](int row) { return own_pair(window[start + threadIdx.y * kTapGroup + row]); });
      Array<Floats<2>, kTapGroup> own{};
#pragma unroll
      for (int r = 0; r < kWarpRows; ++r) {
        const Floats<2> factors = own_pair(other[start + r]);
#pragma unroll
        for (int k = 0; k < 2 * kTapGroup; ++k)
          own[k / 2][k % 2] = fmaf(values[r + k / 2][k % 2], factors[k % 2], own[k / 2][k % 2]);
      }
#pragma unroll
      for (int k = 0; k < 2 * kTapGroup; ++k) sums[k / 2][k % 2] += own[k / 2][k % 2];
    }
    __syncthreads();
  }

  const Size col = p.band_col() + 2 * threadIdx.x;
#pragma unroll
  for (int k = 0; k < 2 * kTapGroup; ++k) {
    const Size tap = p.tap(first + threadIdx.y * kTapGroup + k / 2);
    if (k / 2 < taps && col + k % 2 < p.channels)
      p.sums[(chunk * p.taps + tap) * p.channels + col + k % 2] = sums[k / 2][k % 2];
  }
}

}  // namespace

bool is_long_stencil(const Depthwise& problem) {
  return problem.weights.rows > kTapGroup && problem.seg >= kRows / 2;
}

void convolve_long(const Call& call, const Depthwise& problem) {
  with_storage(call, [&]<class T>() {
    const LongProblem<T> p(problem, 1);
    call.launch(convolve_kernel<T>, {p.tiling.count() * p.bands, kWarp, kWarps}, p);
  });
}

void correlate_long(const Call& call, const Depthwise& problem, const TileChunks& chunks) {
  with_storage(call, [&]<class T>() {
    constexpr std::size_t kBytes = (2 * kRows + kStagedTaps) * sizeof(StagedRow<T>);
    const LongProblem<T> p(problem, chunks.length);
    const Size stages = ceil_div(p.taps, kStagedTaps);
    allow_shared(correlate_kernel<T>, kBytes);
    call.launch(correlate_kernel<T>, {chunks.count * stages * p.bands, kWarp, kWarps, kBytes}, p,
                static_cast<unsigned>(stages));
  });
}

}  // namespace kassay::cuda
