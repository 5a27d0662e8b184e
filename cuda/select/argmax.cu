// A team reads a row. With too few rows to fill the GPU, teams take segments, and a second launch
// joins those. Short rows pass through shared memory, many at a time. The result is exact, and so
// the same either way.
//
// Reference: reference/select/rows.hpp
// Contract: contracts/ops/select/rows.cpp
// Check: kassay check argmax

#include <algorithm>

#include "cuda/select/maxima.cuh"
#include "cuda/skeleton/row_runs.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kPacks = 8;
constexpr unsigned kLeastThreads = 64;
constexpr Size kMostThreads = 512;
constexpr Size kRowsToFillAGpu = 128;

struct Winners {
  AnyReals x, value;
  View<std::uint32_t> index;

  __device__ void write(Size row, Ranked entry) const {
    index[row] = position_of(entry);
    if (value) value.set(0, row, x.at(row, position_of(entry)));
  }
};

// The whole block calls it together.
__device__ Ranked largest_of_team(Ranked own) {
  own = largest_across(own, min(blockDim.x, kWarp));
  if (blockDim.x <= kWarp) return own;
  __shared__ Ranked of_warps[kMostThreads / kWarp];
  const unsigned warps = blockDim.x / kWarp;
  const unsigned lane = threadIdx.x % kWarp;
  Ranked* const of_team = of_warps + threadIdx.y * warps;
  if (lane == 0) of_team[threadIdx.x / kWarp] = own;
  __syncthreads();
  return largest_across(of_team[min(lane, warps - 1)], warps);
}

template <class T>
__global__ void __launch_bounds__(kMostThreads, 2)
    argmax_kernel(View<const T> x, Size rows, int cols, Maxima maxima, Divisor by_segments,
                  Winners winners) {
  constexpr int N = kPackSize<T>;
  const Size index = Size{blockIdx.x} * blockDim.y + threadIdx.y;
  const auto [row, segment] = by_segments.divide(index);
  const int first = static_cast<int>(segment) * maxima.length;
  // Segments count from the row's first whole pack, and the first also has what lies before that.
  const T* const from = x.at(row, 0);
  const int head = Cuts<T>(from, cols).begin;
  const int end = row < rows ? head + first + min(maxima.length, cols - head - first) : 0;
  const int step = blockDim.x * N;
  Ranked best = 0;
#pragma unroll 1
  for (int col = head + first + threadIdx.x * N; col < end; col += kPacks * step) {
    const auto packs = load_packs<kPacks, Reuse::none>(from + col, step, end - col, -kInfinity);
    best = max(best, largest_in(packs, col, step));
  }
  if (head > 0 && segment == 0 && row < rows) {
#pragma unroll 1
    for (int col = threadIdx.x; col < head; col += blockDim.x)
      best = max(best, ranked(from[col], col));
  }
  best = largest_of_team(best);
  if (row >= rows || threadIdx.x != 0) return;
  if (maxima.segments == 1) return winners.write(row, best);
  maxima.entries[index] = best;
}

__global__ void __launch_bounds__(kWarp) join_kernel(Maxima maxima, Winners winners) {
  const Ranked best = maxima.of_row(blockIdx.x, kWarp);
  if (threadIdx.x == 0) winners.write(blockIdx.x, best);
}

template <class T>
__global__ void __launch_bounds__(kMostRunThreads)
    short_rows_kernel(RunPlan plan, View<const T> x, View<std::uint32_t> index, View<T> value) {
  const int rows = plan.own_rows();
  const RowRun<T> run(x.at(plan.first_row(), 0), x.stride, rows, plan.cols);
  await_runs();
#pragma unroll 1
  for (int turn = 0; turn < rows; turn += blockDim.y) {
    const int own = min(turn + static_cast<int>(threadIdx.y), rows - 1);
    const T* const row = run.row(own);
    float top = -kInfinity;
    int position = plan.begin();
#pragma unroll 4
    for (int col = plan.begin(); col < plan.end(); ++col) {
      const float entry = row[col];
      if (top == top && !(entry <= top)) position = col;
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(top) : "f"(entry));
    }
    // The turn before has read the warps' entries.
    if (blockDim.x > kWarp && turn > 0) __syncthreads();
    position = position_of(largest_of_team(ranked(top, position)));
    if (threadIdx.x != 0 || own != turn + threadIdx.y) continue;
    index[plan.first_row() + own] = position;
    // Through f32, as in Winners, so that a NaN has the same bits in any layout.
    if (value) value[plan.first_row() + own] = static_cast<T>(static_cast<float>(row[position]));
  }
}

bool has_short_rows(const Tensor& x) {
  constexpr Size kLongestInPacks = 48;  // bytes
  return in_whole_packs({x}, kPackBytes) ? x.cols * x.element_bytes <= kLongestInPacks
                                         : x.cols <= RunPlan::longest_row(x.element_bytes);
}

void argmax(const kassay_argmax_args& args, Call& call) {
  const Tensor x = rows_to_rank(call, args.x);
  const Tensor index = call.output("index", args.index, {x.rows}, {.type = Type::i32});
  const Tensor value = call.output("value", args.value, {x.rows}, {.optional = true});
  if (has_short_rows(x)) {
    if (!call.ready()) return;
    const RunPlan plan(x, 1, 1);
    return with_storage(call, [&]<class T>() {
      call.launch(short_rows_kernel<T>, plan.launch(), plan, x, index, value);
    });
  }
  const Size of_thread = kPacks * kPackBytes / x.element_bytes;
  const unsigned threads = lanes_for(ceil_div(x.cols, of_thread), kMostThreads);
  const Size round = threads * of_thread;
  const Size wanted =
      x.rows >= kRowsToFillAGpu ? 1 : 2 * kRowsToFillAGpu / std::max<Size>(x.rows, 1);
  const Size length = ceil_div(x.cols, wanted * round) * round;
  Maxima maxima{nullptr, static_cast<int>(ceil_div(x.cols, length)), static_cast<int>(length)};
  if (maxima.segments > 1) claim_maxima(call, x, maxima);
  if (!call.ready()) return;
  const unsigned teams = std::max(kLeastThreads / threads, 1U);
  with_storage(call, [&]<class T>() {
    call.launch(argmax_kernel<T>, {ceil_div(x.rows * maxima.segments, teams), threads, teams}, x,
                x.rows, x.cols, maxima, Divisor(maxima.segments), {x, value, index});
  });
  if (maxima.segments > 1) call.launch(join_kernel, {x.rows, kWarp}, maxima, {x, value, index});
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(argmax)
