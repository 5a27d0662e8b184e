// A thread takes one pack of y, and adds its terms in order, with four of them in flight.
//
// Reference: reference/select/moe.hpp
// Contract: contracts/ops/select/moe.cpp
// Check: kassay check moe_combine

#include "cuda/common/any_layout.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kInFlight = 4;

template <class T>
__global__ void __launch_bounds__(kThreads)
    combine_kernel(View<const T> x, View<const float> weights, View<const std::uint32_t> places,
                   View<T> y, Size rows, Size cols, Size k, Divisor by_packs_in_row) {
  constexpr int N = kPackSize<T>;
  const auto [row, pack] = by_packs_in_row.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  if (row >= rows) return;
  const Size col = pack * N;
  Floats<N> sums{};
  for (Size first = 0; first < k; first += kInFlight) {
    const auto from = generate<kInFlight>([&, row = row](int j) {
      return first + j >= k ? rows * k : places ? *places.at(row, first + j) : row * k + first + j;
    });
    const auto factors = generate<kInFlight>([&, row = row](int j) {
      return weights && first + j < k ? *weights.at(row, first + j) : 1.0F;
    });
    const auto terms = generate<kInFlight>(
        [&](int j) { return load_pack(x.at(from[j], col), from[j] < rows * k ? cols - col : 0); });
#pragma unroll
    for (int j = 0; j < kInFlight; ++j) {
      if (from[j] >= rows * k) continue;
#pragma unroll
      for (int i = 0; i < N; ++i) sums[i] = fmaf(factors[j], terms[j][i], sums[i]);
    }
  }
  write_pack(y.at(row, col), sums, cols - col);
}

void moe_combine(const kassay_moe_combine_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  setting("the number of rows of x", x.rows, 0, Size{1} << 31);
  const Tensor weights =
      call.input("weights", args.weights, {kAny, kAny}, {.type = Type::f32, .optional = true});
  const Tensor places =
      call.input("places", args.places,
                 {weights.present ? weights.rows : kAny, weights.present ? weights.cols : kAny},
                 {.type = Type::i32, .optional = true});
  const Tensor& choices = weights.present ? weights : places;
  const Tensor y = call.output("y", args.y, {choices.present ? choices.rows : kAny, x.cols});
  const Size k = choices.present ? choices.cols : y.rows > 0 ? x.rows / y.rows : 0;
  if (x.rows != y.rows * k) refuse("x needs a row for each choice of each row of y");
  if (!call.ready()) return;
  with_storage(call, [&]<class T>() {
    const Size packs_in_row = ceil_div(y.cols, kPackSize<T>);
    call.launch(combine_kernel<T>, {ceil_div(y.rows * packs_in_row, kThreads), kThreads}, x,
                weights, places, y, y.rows, y.cols, k, Divisor(packs_in_row));
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(moe_combine)
