// A thread takes one pack of y, or two if they have few terms. It adds those in order, with four
// loads in flight.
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

// A thread's packs lie `lanes` apart.
template <class T, int Packs>
__global__ void __launch_bounds__(kThreads)
    combine_kernel(View<const T> x, View<const float> weights, View<const std::uint32_t> places,
                   View<T> y, Size rows, Size cols, Size k, Size lanes, Divisor by_lanes) {
  constexpr int N = kPackSize<T>;
  constexpr int kTerms = kInFlight / Packs;
  const auto [row, lane] = by_lanes.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  if (row >= rows) return;
  const auto col = [&, lane = lane](int pack) { return (lane + pack * lanes) * N; };
  Array<Floats<N>, Packs> sums{};
  for (Size first = 0; first < k; first += kTerms) {
    const auto from = generate<kTerms>([&, row = row](int j) {
      return first + j >= k ? rows * k : places ? *places.at(row, first + j) : row * k + first + j;
    });
    const auto factors = generate<kTerms>([&, row = row](int j) {
      return weights && first + j < k ? *weights.at(row, first + j) : 1.0F;
    });
    const auto terms = generate<kInFlight>([&](int load) {
      const Size own = from[load / Packs];
      return load_pack(x.at(own, col(load % Packs)), own < rows * k ? cols - col(load % Packs) : 0);
    });
#pragma unroll
    for (int load = 0; load < kInFlight; ++load) {
      if (from[load / Packs] >= rows * k) continue;
      Floats<N>& own = sums[load % Packs];
#pragma unroll
      for (int i = 0; i < N; ++i) own[i] = fmaf(factors[load / Packs], terms[load][i], own[i]);
    }
  }
#pragma unroll
  for (int pack = 0; pack < Packs; ++pack)
    write_pack(y.at(row, col(pack)), sums[pack], cols - col(pack));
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
    const bool has_few_terms = k <= kInFlight / 2;
    const Size lanes = ceil_div(y.cols, kPackSize<T> * (has_few_terms ? 2 : 1));
    call.launch(has_few_terms ? combine_kernel<T, 2> : combine_kernel<T, 1>,
                {ceil_div(y.rows * lanes, kThreads), kThreads}, x, weights, places, y, y.rows,
                y.cols, k, lanes, Divisor(lanes));
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(moe_combine)
