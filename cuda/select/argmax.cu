// A team reads a row. With too few rows to fill the GPU, teams take segments, and a second launch
// joins those. The result is exact, and so the same either way.
//
// Reference: reference/select/rows.hpp
// Contract: contracts/ops/select/rows.cpp
// Check: kassay check argmax

#include <algorithm>

#include "cuda/select/maxima.cuh"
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

template <class T>
__global__ void __launch_bounds__(kMostThreads, 2)
    argmax_kernel(View<const T> x, Size rows, int cols, Maxima maxima, Divisor by_segments,
                  Winners winners) {
  constexpr int N = kPackSize<T>;
  const Size index = Size{blockIdx.x} * blockDim.y + threadIdx.y;
  const auto [row, segment] = by_segments.divide(index);
  const int first = static_cast<int>(segment) * maxima.length;
  const int end = row < rows ? first + min(maxima.length, cols - first) : 0;
  const int step = blockDim.x * N;
  Ranked best = 0;
#pragma unroll 1
  for (int col = first + threadIdx.x * N; col < end; col += kPacks * step) {
    const auto packs =
        load_at_once<kPacks, Reuse::none>(x.at(row, col), step, end - col, -kInfinity);
    best = max(best, largest_in(packs, col, step));
  }
  best = largest_across(best, min(blockDim.x, kWarp));
  if (blockDim.x > kWarp) {
    __shared__ Ranked of_warps[kMostThreads / kWarp];
    const int warps = blockDim.x / kWarp;
    if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = best;
    __syncthreads();
    best = largest_across(of_warps[threadIdx.x & (warps - 1)], warps);
  }
  if (row >= rows || threadIdx.x != 0) return;
  if (maxima.segments == 1) return winners.write(row, best);
  maxima.entries[index] = best;
}

__global__ void __launch_bounds__(kWarp) join_kernel(Maxima maxima, Winners winners) {
  const Ranked best = maxima.of_row(blockIdx.x, kWarp);
  if (threadIdx.x == 0) winners.write(blockIdx.x, best);
}

void argmax(const kassay_argmax_args& args, Call& call) {
  const Tensor x = rows_to_rank(call, args.x);
  const Tensor index = call.output("index", args.index, {x.rows}, {.type = Type::i32});
  const Tensor value = call.output("value", args.value, {x.rows}, {.optional = true});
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
