// One sum over a vector, without atomics. The blocks take tiles in turn, and one block then sums
// their results with the same kernel. The number of blocks depends on n alone.

#include <algorithm>

#include "cuda/common/team.cuh"
#include "kassay/kernels/reduce.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kPacksInFlight = 4;
constexpr Size kLeastBlockElements = 8192;
constexpr Size kMostBlocks = 1056;  // what an H100 holds at once

struct AddSquare {
  __device__ float operator()(float sum, float x) const { return fmaf(x, x, sum); }
};

// For each position of its packs, a thread sums a tile and then adds that to a running sum.
template <class T, bool Aligned, class Step>
__global__ void __launch_bounds__(kThreads)
    sum_kernel(const T* x, Size n, float* sums, bool accumulate) {
  constexpr int N = kPackSize<T>;
  constexpr Size kTile = kPacksInFlight * kThreads * N;
  Floats<N> running{};
  for (Size start = blockIdx.x * kTile + threadIdx.x * N; start < n; start += gridDim.x * kTile) {
    const int left = pack_count<kTile>(n - start);
    const auto packs = generate<kPacksInFlight>([&](int k) {
      return Pack<T, N, Aligned, Reuse::none>(x + start + k * kThreads * N,
                                              left - k * kThreads * N);
    });
#pragma unroll
    for (int i = 0; i < N; ++i) {
      float of_tile = 0.0F;
#pragma unroll
      for (const auto& pack : packs.items) of_tile = Step{}(of_tile, pack[i]);
      running[i] += of_tile;
    }
  }
  const float sum = Team().reduce(Plus{}, Floats<1>{fold<N>(Plus{}, running)})[0];
  if (threadIdx.x == 0) sums[blockIdx.x] = accumulate ? sums[blockIdx.x] + sum : sum;
}

void sum_squares(const kassay_sum_squares_args& args, Call& call) {
  const Operand x = call.input("x", args.x, {kAny});
  const Operand y = call.output("y", args.y, {1}, {.type = Type::f32});
  const Size blocks = std::clamp<Size>(ceil_div(x.cols, kLeastBlockElements), 1, kMostBlocks);
  auto* const total = static_cast<float*>(y.data);
  float* const sums = blocks > 1 ? call.scratch(blocks) : total;
  if (!call.ready()) return;

  const bool accumulate = args.accumulate != 0;
  with_storage(call, [&]<class T>() {
    call.launch(in_whole_packs({x}, kPackBytes) ? sum_kernel<T, true, AddSquare>
                                                : sum_kernel<T, false, AddSquare>,
                {blocks, kThreads}, static_cast<const T*>(x.data), x.cols, sums,
                accumulate && blocks == 1);
  });
  if (blocks > 1) {
    call.launch(blocks % kPackSize<float> == 0 ? sum_kernel<float, true, Plus>
                                               : sum_kernel<float, false, Plus>,
                {1, kThreads}, sums, blocks, total, accumulate);
  }
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(sum_squares)
