// `quantize` and `dequantize` where rows or groups are no whole packs. The matrix is one run of
// packs, which pass from row to row and from scale to scale.
//
// To quantize, a block brings some pieces of rows to shared memory, and its teams find their
// largest magnitudes. Where each piece has a scale of its own, the block then converts them.
// Otherwise a second launch joins the maxima, and a third reads the matrix again.
//
// Reference: reference/quantize/quantize.hpp
// Contract: contracts/ops/quantize/quantize.cpp
// Check: kassay check quantize --emulate h100

#include "cuda/quantize/flat.cuh"

#include <numeric>

#include "cuda/quantize/sm90/codes.cuh"
#include "cuda/skeleton/row_runs.cuh"

namespace kassay::cuda::quantizing {
namespace {

constexpr int kThreads = 128;
constexpr int kMostPieceThreads = 512;
constexpr Size kMostElements = 1 << 30;
constexpr Size kBlockBytes = 12 << 10;
// Two blocks still share a multiprocessor.
constexpr int kMostPieceBytes = 111 << 10;

// A word of codes for each four elements.
template <class T>
using CodeWords = Array<std::uint32_t, kPackSize<T> / 4>;
template <class T>
using CodeVector = std::conditional_t<sizeof(T) == 2, uint2, unsigned>;

// The scales by the index of an element in the joined rows.
class FlatScales {
 public:
  FlatScales(const Tensor& matrix, const Scales& scales)
      : scales_(scales),
        by_cols_(matrix.cols),
        by_tile_rows_(std::min(scales.tile_rows, matrix.rows)),
        by_tile_cols_(std::min(scales.tile_cols, matrix.cols)) {}

  // factor(scale) for each of N elements.
  template <int N, class Factor>
  __device__ Floats<N> from(unsigned first, Factor factor) const {
    int done = 0;
    const auto next = [&] {
      const auto [row, col] = by_cols_.divide(first + done);
      const auto [across, within] = by_tile_cols_.divide(col);
      done += min(by_tile_cols_.value() - within, by_cols_.value() - col);
      return factor(scales_.of_tile(static_cast<unsigned>(by_tile_rows_.quotient(row)), across));
    };
    Floats<N> all = generate<N>([own = next()](int) { return own; });
#pragma unroll 1
    while (done < N) {
      const int begin = done;
      const float own = next();
#pragma unroll
      for (int i = 1; i < N; ++i) all[i] = i >= begin ? own : all[i];
    }
    return all;
  }

 private:
  Scales scales_;
  Divisor32 by_cols_, by_tile_rows_, by_tile_cols_;
};

// Rows cut into pieces that each lie within a tile.
struct Pieces {
  Pieces(const Tensor& x, Size longest)
      : cols(x.cols),
        length(std::min(x.cols, longest)),
        by_across(ceil_div(cols, length)),
        count(x.rows * by_across.value()) {}

  __device__ unsigned start(unsigned index) const {
    const auto [row, across] = by_across.divide(min(index, count));
    return row * cols + across * length;
  }

  unsigned cols, length;
  Divisor32 by_across;
  unsigned count;
};

Pieces pieces_within(const Tensor& x, const Scales& scales) {
  const Size tile_cols = std::min(scales.tile_cols, x.cols);
  if (tile_cols * x.element_bytes <= (scales.tile_rows == 1 ? kMostPieceBytes : kBlockBytes))
    return {x, tile_cols};
  const Size longest = kBlockBytes / x.element_bytes;
  return {x, scales.is_grouped ? std::gcd(scales.tile_cols, longest) : longest};
}

bool are_tiles(const Pieces& pieces, const Scales& scales) {
  return scales.tile_rows == 1 && pieces.length == std::min<Size>(scales.tile_cols, pieces.cols);
}

// By a team, of elements in shared memory.
template <class T>
__device__ float largest_of(Team& team, const T* piece, int length) {
  const Cuts<T> cuts(piece, length);
  float top = 0;
#pragma unroll 2
  for (int at = cuts.first_whole(); at < cuts.end; at += blockDim.x * cuts.N) {
    using Vector = Words<T, kPackSize<T>>;
    top =
        fmaxf(top, largest_size(Array<Vector, 1>{{*reinterpret_cast<const Vector*>(piece + at)}}));
  }
#pragma unroll 1
  for (int single = threadIdx.x; cuts.single(single) < length; single += blockDim.x)
    top = fmaxf(top, fabsf(piece[cuts.single(single)]));
  return team.reduce(Larger{}, Floats<1>{top})[0];
}

template <class T>
__global__ void __launch_bounds__(kMostPieceThreads, 3)
    quantize_kernel(const T* x, std::uint8_t* q, Type format, Scaling scaling, FlatScales scales,
                    Pieces pieces, unsigned block_pieces, Job job, float* maxima) {
  constexpr int N = kPackSize<T>;
  // The maxima go from the end, so that the conversion finds its first pieces in L2.
  const unsigned first =
      (job == Job::measure ? gridDim.x - 1 - blockIdx.x : blockIdx.x) * block_pieces;
  const unsigned begin = pieces.start(first);
  const auto length = static_cast<int>(pieces.start(first + block_pieces) - begin);
  const T* const run = RowRun<T>(x + begin, 0, 1, length).row(0);
  await_runs();

  if (job != Job::convert) {
    Team team;
#pragma unroll 1
    for (unsigned index = first + threadIdx.y; index - threadIdx.y < first + block_pieces;
         index += blockDim.y) {
      const auto [row, across] = pieces.by_across.divide(index);
      const unsigned col = across * pieces.length;
      const bool exists = index < pieces.count;
      const float top = largest_of(team, run + (exists ? row * pieces.cols + col - begin : 0),
                                   exists ? min(pieces.length, pieces.cols - col) : 0);
      if (threadIdx.x != 0 || !exists) continue;
      if (job == Job::measure) {
        maxima[index] = top;
      } else {
        scaling.scales.of_tile(row, across) = scaling.scale_for(top);
      }
    }
    if (job == Job::measure) return;
    __syncthreads();
  }

  const auto inverse = [](float scale) { return 1.0F / scale; };
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const Cuts<T> cuts(run, length);
  std::uint8_t* const to = anchored(q + begin);
#pragma unroll 1
  for (int at = cuts.first_whole(thread); at < cuts.end; at += blockDim.x * blockDim.y * N) {
    const Pack<T, N, true> pack(*reinterpret_cast<const Words<T, N>*>(run + at));
    const Floats<N> inverses = scales.from<N>(begin + at, inverse);
    const CodeWords<T> words = with_format(format, [&]<Type Format>() {
      return generate<N / 4>([&](int w) {
        return encode<Format>(
            generate<4>([&](int i) { return pack[4 * w + i] * inverses[4 * w + i]; }));
      });
    });
    __stwb(reinterpret_cast<CodeVector<T>*>(to + at), __builtin_bit_cast(CodeVector<T>, words));
  }
  if (const int at = cuts.single(thread); at < length) {
    const Floats<4> quotient{
        {static_cast<float>(run[at]) * scales.from<1>(begin + at, inverse)[0]}};
    to[at] = with_format(format, [&]<Type Format>() { return encode<Format>(quotient); });
  }
}

// A team joins the maxima of one tile, which are `down` rows by `across` of a matrix of them.
struct Joining {
  unsigned rows, cols, down, across;
  Divisor32 by_tiles_across;
};

__global__ void __launch_bounds__(kMostThreads)
    join_kernel(const float* maxima, Joining g, Scaling scaling) {
  const auto [tile_row, tile_col] = g.by_tiles_across.divide(blockIdx.x * blockDim.y + threadIdx.y);
  const unsigned first_row =
      min(tile_row, g.rows) * Size{g.down} < g.rows ? tile_row * g.down : g.rows;
  const unsigned first_col = tile_col * g.across;
  const unsigned cols = min(g.across, g.cols - first_col);
  const unsigned count = min(g.down, g.rows - first_row) * cols;
  float top = 0;
#pragma unroll 4
  for (unsigned at = threadIdx.x; at < count; at += blockDim.x)
    top = fmaxf(top, maxima[(first_row + at / cols) * g.cols + first_col + at % cols]);
  top = Team().reduce(Larger{}, Floats<1>{top})[0];
  if (threadIdx.x == 0 && count > 0)
    scaling.scales.of_tile(tile_row, tile_col) = scaling.scale_for(top);
}

void join(const Call& call, const Pieces& pieces, const float* maxima, const Scaling& scaling) {
  constexpr Size kOfThread = 4;
  const Size cols = pieces.by_across.value();
  const Size rows = pieces.count / cols;
  const Size down = std::min(scaling.scales.tile_rows, rows);
  const Size across = std::min(ceil_div(scaling.scales.tile_cols, pieces.length), cols);
  const Size tiles_across = ceil_div(cols, across);
  const unsigned lanes = lanes_for(ceil_div(down * across, kOfThread), kMostThreads);
  const unsigned teams = std::max(kThreads / lanes, 1U);
  call.launch(join_kernel, {ceil_div(ceil_div(rows, down) * tiles_across, teams), lanes, teams},
              maxima,
              {static_cast<unsigned>(rows), static_cast<unsigned>(cols),
               static_cast<unsigned>(down), static_cast<unsigned>(across), Divisor32(tiles_across)},
              scaling);
}

constexpr int kDequantizedPacks = 2;  // of a thread

template <class T>
__global__ void __launch_bounds__(kThreads)
    dequantize_kernel(const std::uint8_t* q, Type format, FlatScales scales, T* y, unsigned count) {
  constexpr int N = kPackSize<T>;
  const auto itself = [](float scale) { return scale; };
  const auto start = [](int k) {
    return ((blockIdx.x * kDequantizedPacks + k) * kThreads + threadIdx.x) * N;
  };
  const auto codes = generate<kDequantizedPacks>([&](int k) {
    const auto* const from = reinterpret_cast<const CodeVector<T>*>(q + start(k));
    return __builtin_bit_cast(CodeWords<T>, start(k) + N <= count ? __ldg(from) : CodeVector<T>{});
  });
#pragma unroll
  for (int k = 0; k < kDequantizedPacks; ++k) {
    if (start(k) + N > count) break;
    const Floats<N> factors = scales.from<N>(start(k), itself);
    const auto fours = with_format(format, [&]<Type Format>() {
      return generate<N / 4>([&](int w) { return decode<Format>(codes[k][w]); });
    });
    Words<T, N>::round(generate<N>([&](int i) {
      return fours[i / 4][i % 4] * factors[i];
    })).store(y + start(k));
  }
  if (const unsigned at = count / N * N + threadIdx.x; blockIdx.x == 0 && at < count) {
    const float value =
        with_format(format, [&]<Type Format>() { return decode<Format>(q[at])[0]; });
    y[at] = static_cast<T>(value * scales.from<1>(at, itself)[0]);
  }
}

}  // namespace

bool are_flat(const Tensor& values, const Tensor& codes) {
  const auto is_flat = [&](const Tensor& one) {
    return (one.rows == 1 || one.stride == one.cols) && reinterpret_cast<std::uintptr_t>(one.data) *
                                                                values.element_bytes /
                                                                one.element_bytes % kPackBytes ==
                                                            0;
  };
  const Size count = values.rows * values.cols;
  return count > 0 && count <= kMostElements && is_flat(values) && is_flat(codes);
}

Size flat_maxima(const Tensor& x, const Scales& scales) {
  if (x.rows * x.cols == 0 || x.rows * x.cols > kMostElements) return 0;
  const Pieces pieces = pieces_within(x, scales);
  return are_tiles(pieces, scales) ? 0 : pieces.count;
}

void quantize_flat(const Call& call, const Tensor& x, const Tensor& q, const Scaling& scaling,
                   bool finds_scales, float* maxima) {
  const auto run = [&](const Pieces& pieces, Job job) {
    constexpr Size kLaneBytes = 128;
    const Size bytes = pieces.length * x.element_bytes;
    const unsigned lanes = lanes_for(ceil_div(bytes, kLaneBytes), kMostPieceThreads);
    const unsigned teams = std::max(kThreads / lanes, 1U);
    const Size block_pieces = std::max<Size>(kBlockBytes / (teams * bytes), 1) * teams;
    const auto shared = static_cast<std::size_t>(block_pieces * bytes + kPackBytes);
    with_storage(call, [&]<class T>() {
      // Always the same value, so that calls from several threads do not undo each other's.
      cudaFuncSetAttribute(quantize_kernel<T>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                           kMostPieceBytes + kPackBytes);
      call.launch(quantize_kernel<T>, {ceil_div(pieces.count, block_pieces), lanes, teams, shared},
                  static_cast<const T*>(x.data), static_cast<std::uint8_t*>(q.data), q.type,
                  scaling, {x, scaling.scales}, pieces, static_cast<unsigned>(block_pieces), job,
                  maxima);
    });
  };
  if (finds_scales) {
    const Pieces pieces = pieces_within(x, scaling.scales);
    if (are_tiles(pieces, scaling.scales)) return run(pieces, Job::find_and_convert);
    run(pieces, Job::measure);
    join(call, pieces, maxima, scaling);
  }
  run({Tensor{.rows = 1, .cols = x.rows * x.cols}, kBlockBytes / x.element_bytes}, Job::convert);
}

void dequantize_flat(const Call& call, const Tensor& q, const Scales& scales, const Tensor& y) {
  const Size count = y.rows * y.cols;
  with_storage(call, [&]<class T>() {
    call.launch(dequantize_kernel<T>,
                {ceil_div(count, kThreads * kDequantizedPacks * kPackSize<T>), kThreads},
                static_cast<const std::uint8_t*>(q.data), q.type, {y, scales},
                static_cast<T*>(y.data), static_cast<unsigned>(count));
  });
}

}  // namespace kassay::cuda::quantizing
