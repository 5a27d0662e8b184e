// Softmax of rows too long for staged.cu. A warp summarises each piece of 1024 columns below the
// piece's own maximum, and a block merges the summaries. Lane l takes columns l, l + 32, ... of a
// piece wherever the row lies, so an odd width costs nothing.
//
// With rows enough to fill the GPU, a block takes one. It keeps what fits in shared memory, at the
// output's offset from a 16-byte boundary, and reads only the rest twice. Otherwise one launch
// leaves the summaries in the workspace, and in a second many blocks write each row. The bits are
// the same.
//
// Limit: a block that has its multiprocessor to itself reads and writes in turn, at 1.5 times the
// floor.

#include <algorithm>

#include "cuda/common/large_shared.hpp"
#include "cuda/common/team.cuh"
#include "cuda/skeleton/row_cuts.cuh"
#include "cuda/softmax/problem.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 512;  // of a block that finishes a run
constexpr int kMostThreads = 1024;
constexpr int kLaneColumns = 32;
constexpr int kPiece = kLaneColumns * kWarp;
constexpr int kSummarisingWarps = 4;

struct Summary {
  float largest;
  float total;  // of the exponentials below it
  float sum;    // of the logits, for smoothing
};

template <class Combine>
__device__ float over_warp(Combine combine, const Floats<kLaneColumns>& values) {
  float result = fold<kLaneColumns>(combine, values);
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2)
    result = combine(result, __shfl_xor_sync(kAllLanes, result, distance));
  return result;
}

// Of the first `count` logits from `piece` on, which are also copied to `kept` unless that is null.
// The whole warp calls it together.
template <class T>
__device__ void summarise(const SoftmaxProblem<T>& p, const T* piece, int count, Summary& summary,
                          T* kept = nullptr) {
  const int lane = threadIdx.x % kWarp;
  const T* const own = piece + lane;
  const auto is_live = [&](int k) { return k * kWarp < count - lane; };
  const auto stored = count >= kPiece
                          ? generate<kLaneColumns>([&](int k) { return own[k * kWarp]; })
                          : generate<kLaneColumns>([&](int k) {
                              return is_live(k) ? own[k * kWarp] : static_cast<T>(-kInfinity);
                            });
  if (kept != nullptr) {
#pragma unroll
    for (int k = 0; k < kLaneColumns; ++k) kept[k * kWarp + lane] = stored[k];
  }
  const auto logits = generate<kLaneColumns>([&](int k) -> float { return stored[k]; });
  const auto each = [&](auto function) { return generate<kLaneColumns>(function); };
  Summary result{.largest = over_warp(Larger{}, logits)};
  const auto term = p.terms_below(result.largest);
  result.total = over_warp(Plus{}, each([&](int k) { return term(logits[k]); }));
  if (p.smoothing != 0.0F)
    result.sum = over_warp(Plus{}, each([&](int k) { return is_live(k) ? logits[k] : 0.0F; }));
  if (lane == 0) summary = result;
}

// The whole block calls it together. Any block with a thread for each summary gives the same bits.
template <class T>
__device__ Summary merge(const SoftmaxProblem<T>& p, const Summary* summaries, Size live) {
  const Size count = ceil_div(live, kPiece);
  const Summary first = threadIdx.x < count ? summaries[threadIdx.x] : Summary{-kInfinity};
  Team team;
  float largest = first.largest;
  for (Size piece = threadIdx.x + blockDim.x; piece < count; piece += blockDim.x)
    largest = fmaxf(largest, summaries[piece].largest);
  largest = team.reduce(Larger{}, Floats<1>{largest})[0];
  const auto term = p.terms_below(largest);
  Floats<2> sums{{first.total * term(first.largest), first.sum}};
  for (Size piece = threadIdx.x + blockDim.x; piece < count; piece += blockDim.x) {
    const Summary own = summaries[piece];
    sums = {{fmaf(own.total, term(own.largest), sums[0]), sums[1] + own.sum}};
  }
  sums = team.reduce(Plus{}, sums);
  return {largest, sums[0], sums[1]};
}

// The block writes `cols` probabilities, of which `live` have logits. `InFlight` is in packs.
template <int InFlight, class T>
__device__ void write_run(const SoftmaxProblem<T>& p, const Summary& whole, const T* logits,
                          int live, T* to, int cols) {
  constexpr int N = kPackSize<T>;
  const int step = blockDim.x * N;
  const Cuts<T> cuts(to, cols);
  const auto scaled = [power = p.below(whole.largest), inverse = p.inverse_of(whole.total)](
                          float logit) { return power(logit) * inverse; };
  const auto result = [&](int col) { return col < live ? scaled(logits[col]) : 0.0F; };
  int col = cuts.first_whole();
  const int last = Cuts<T>(logits, cols).lead == cuts.lead ? min(cuts.end, live) - N : -1;
  while (col <= last) {
    const auto packs = generate<InFlight>([&](int k) {
      const auto* const from = reinterpret_cast<const uint4*>(logits + col + k * step);
      return __builtin_bit_cast(Words<T, N>, k == 0 || col + k * step <= last ? *from : uint4{});
    });
#pragma unroll
    for (int k = 0; k < InFlight && col <= last; ++k, col += step) {
      const Pack<T, N, true> pack(packs[k]);
      Words<T, N>::round(generate<N>([&](int i) { return scaled(pack[i]); })).store(to + col);
    }
  }
#pragma unroll 1
  for (; col < cuts.end; col += step)
    Words<T, N>::round(generate<N>([&](int i) { return result(col + i); })).store(to + col);
  if (cuts.single() < cols) to[cuts.single()] = static_cast<T>(result(cuts.single()));
}

// The target's logit is read before the merge's barrier, since the row may be written in place.
template <class T>
struct Scorer {
  bool counts = false;
  float chosen = 0.0F;

  __device__ Scorer(const SoftmaxProblem<T>& p, Size row, Size label, Size live)
      : counts(label < live), chosen(counts ? static_cast<float>(*p.x.at(row, label)) : 0.0F) {}

  __device__ float loss(const SoftmaxProblem<T>& p, const Summary& whole) const {
    return p.loss_of(counts, chosen, whole.largest, whole.total, whole.sum);
  }
};

__host__ __device__ constexpr int summary_packs(Size cols) {
  return static_cast<int>(ceil_div(ceil_div(cols, kPiece) * sizeof(Summary), kPackBytes));
}

// The first `kept` columns stay in shared memory, which has room for whole pieces.
template <class T>
__global__ void __launch_bounds__(kMostThreads)
    row_kernel(SoftmaxProblem<T> p, int cols, int kept) {
  extern __shared__ uint4 memory[];
  auto* const summaries = reinterpret_cast<Summary*>(memory);
  const Size row = blockIdx.x;
  const T* const from = p.x.at(row, 0);
  T* const to = p.y.at(row, 0);
  const int live = static_cast<int>(p.live_columns(row, cols));
  T* const logits = reinterpret_cast<T*>(memory + summary_packs(cols)) + Cuts<T>(to, cols).lead;
  const bool scores = p.loss && threadIdx.x == 0;
  const Scorer<T> scorer(p, row, scores ? p.label(row, live) : live, live);

  const int round = blockDim.x / kWarp * kPiece;
#pragma unroll 1
  for (int col = threadIdx.x / kWarp * kPiece; col < live; col += round) {
    const int later = col + round + threadIdx.x % kWarp * kLaneColumns;
    if (sizeof(T) == 2 && later < live) prefetch(from + later);
    summarise(p, from + col, live - col, summaries[col / kPiece],
              col < kept ? logits + col : nullptr);
  }
  __syncthreads();

  const Summary whole = merge(p, summaries, live);
  if (scores) p.loss[row] = scorer.loss(p, whole);
  // The rest goes first, while L2 has it.
  if (kept < cols) write_run<4>(p, whole, from + kept, live - kept, to + kept, cols - kept);
  write_run<2>(p, whole, logits, live, to, kept);
}

// The last pieces go first, so that L2 still has the first ones for the next launch.
template <class T>
__global__ void __launch_bounds__(kSummarisingWarps* kWarp)
    summary_kernel(SoftmaxProblem<T> p, Size rows, Size cols, Divisor per_row, Summary* summaries) {
  const Size index = Size{gridDim.x - 1 - blockIdx.x} * kSummarisingWarps + threadIdx.x / kWarp;
  const auto [row, piece] = per_row.divide(index);
  if (row >= rows) return;
  const int count = pack_count<kPiece>(p.live_columns(row, cols) - piece * kPiece);
  if (count > 0) summarise(p, p.x.at(row, piece * kPiece), count, summaries[index]);
}

// A block writes a run of a row. The one that has the target's column scores it.
template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    finishing_kernel(SoftmaxProblem<T> p, Size cols, Size length, unsigned runs,
                     const Summary* summaries) {
  const Size row = blockIdx.x / runs;
  const Size first = blockIdx.x % runs * length;
  const Size live = p.live_columns(row, cols);
  const auto within = [&](Size end) {
    return static_cast<int>(max(min(end - first, length), Size{0}));
  };
  const int ahead = threadIdx.x * kLaneColumns;
  if (p.y && ahead < within(live)) prefetch(p.x.at(row, first + ahead));
  const Size label = p.loss && threadIdx.x == 0 ? p.label(row, live) : live;
  const Size scored = label < live ? label : 0;
  const bool scores = p.loss && threadIdx.x == 0 && scored >= first && scored < first + length;
  const Scorer<T> scorer(p, row, scores ? label : live, live);

  const Summary whole = merge(p, summaries + row * ceil_div(cols, kPiece), live);
  if (scores) p.loss[row] = scorer.loss(p, whole);
  if (p.y)
    write_run<4>(p, whole, p.x.at(row, first), within(live), p.y.at(row, first), within(cols));
}

void run_by_rows(const Call& call, const SoftmaxOperands& operands) {
  constexpr int kOtherSharedBytes = 2048;  // the team's buffers
  const Tensor& x = operands.x;
  const int most = most_shared_bytes() - kOtherSharedBytes;
  // For halves, a second block to the multiprocessor is worth reading a third of the row twice.
  const bool shares = x.element_bytes == 2 && 8 * x.cols <= Size{3} * most;
  const Size fixed = Size{summary_packs(x.cols) + 1} * kPackBytes;
  const Size room = ((shares ? most / 2 - kOtherSharedBytes : most) - fixed) / x.element_bytes;
  const Size kept = std::min(x.cols, room / kPiece * kPiece);
  const auto bytes =
      static_cast<std::size_t>(fixed + ceil_div(kept, kPiece) * kPiece * x.element_bytes);
  const unsigned threads = shares ? kThreads : kMostThreads;
  with_storage(call, [&]<class T>() {
    // Always the same value, so that calls from several threads do not undo each other's.
    cudaFuncSetAttribute(row_kernel<T>, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
    call.launch(row_kernel<T>, {x.rows, threads, 1, bytes}, operands, static_cast<int>(x.cols),
                static_cast<int>(kept));
  });
}

void run_in_two_launches(Call& call, const SoftmaxOperands& operands) {
  constexpr Size kBlocksToFill = 264;
  constexpr Size kLeastRun = 4 * kPiece;
  constexpr Size kLongestRun = 64 * kPiece;
  const Tensor& x = operands.x;
  const Size pieces = ceil_div(x.cols, kPiece);
  auto* const summaries =
      reinterpret_cast<Summary*>(call.scratch(x.rows * pieces * sizeof(Summary) / sizeof(float)));
  if (!call.ready() || x.rows == 0) return;
  const Size even = ceil_div(pieces, ceil_div(kBlocksToFill, x.rows)) * kPiece;
  const Size length = operands.y.present ? std::clamp(even, kLeastRun, kLongestRun) : x.cols;
  const Size runs = ceil_div(x.cols, length);
  with_storage(call, [&]<class T>() {
    call.launch(summary_kernel<T>,
                {ceil_div(x.rows * pieces, kSummarisingWarps), kSummarisingWarps * kWarp}, operands,
                x.rows, x.cols, Divisor(pieces), summaries);
    call.launch(finishing_kernel<T>, {x.rows * runs, kThreads}, operands, x.cols, length,
                static_cast<unsigned>(runs), summaries);
  });
}

}  // namespace

void run_long_rows(Call& call, const SoftmaxOperands& operands) {
  constexpr Size kMostBytes = Size{768} << 10;
  constexpr Size kRowsToFill = 64;
  const Tensor& x = operands.x;
  const bool fills = x.rows >= kRowsToFill && x.cols * x.element_bytes < kMostBytes;
  if (!operands.y.present || !fills) return run_in_two_launches(call, operands);
  if (call.ready()) run_by_rows(call, operands);
}

}  // namespace kassay::cuda
