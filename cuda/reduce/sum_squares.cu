// One sum over a vector, without atomics. Each block sums a contiguous span, and one block then
// sums the blocks' results with the same kernel. Spans depend on n alone.

#include <algorithm>

#include "cuda/common/team.cuh"
#include "kassay/kernels/reduce.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kPacksInFlight = 4;
constexpr Size kLeastSpan = 8192;
constexpr Size kMostBlocks = 4096;

struct AddSquare {
  __device__ float operator()(float sum, float x) const { return fmaf(x, x, sum); }
};

// A thread keeps one running sum for each position of its packs.
template <class T, bool Aligned, class Step>
__global__ void __launch_bounds__(kThreads)
    span_kernel(const T* x, Size n, Size span, float* sums, bool accumulate) {
  constexpr int N = kPackSize<T>;
  const Size end = min(n, (blockIdx.x + 1) * span);
  Floats<N> running{};
  for (Size start = blockIdx.x * span + threadIdx.x * N; start < end;
       start += kPacksInFlight * kThreads * N) {
    const auto packs = generate<kPacksInFlight>([&](int k) {
      const Size at = start + k * kThreads * N;
      return Pack<T, N, Aligned>(x + at, pack_count<N>(end - at));
    });
#pragma unroll
    for (const auto& pack : packs.items) {
#pragma unroll
      for (int i = 0; i < N; ++i) running[i] = Step{}(running[i], pack[i]);
    }
  }
  const float sum = Team().reduce(Plus{}, Floats<1>{fold<N>(Plus{}, running)})[0];
  if (threadIdx.x == 0) sums[blockIdx.x] = accumulate ? sums[blockIdx.x] + sum : sum;
}

void sum_squares(const kassay_sum_squares_args& args, Call& call) {
  const Operand x = call.input("x", args.x, {kAny});
  const Operand y = call.output("y", args.y, {1}, {.type = Type::f32});
  const Size span = kLeastSpan * std::max<Size>(ceil_div(x.cols, kLeastSpan * kMostBlocks), 1);
  const Size blocks = std::max<Size>(ceil_div(x.cols, span), 1);
  auto* const total = static_cast<float*>(y.data);
  float* const sums = blocks > 1 ? call.scratch(blocks) : total;
  if (!call.ready()) return;

  const bool accumulate = args.accumulate != 0;
  with_storage(call, [&]<class T>() {
    call.launch(in_whole_packs({x}, kPackBytes) ? span_kernel<T, true, AddSquare>
                                                : span_kernel<T, false, AddSquare>,
                {blocks, kThreads}, static_cast<const T*>(x.data), x.cols, span, sums,
                accumulate && blocks == 1);
  });
  if (blocks > 1) {
    call.launch(span_kernel<float, false, Plus>, {1, kThreads}, sums, blocks, blocks, total,
                accumulate);
  }
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(sum_squares)
