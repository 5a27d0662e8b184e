// im2col1d is a move whose rows are the taps of each output row; neighbouring taps find their
// source in L1. col2im1d gathers: a thread adds up the taps that one pack of the image went to.
// narrow_im2col1d.cu has both for few channels.
//
// Reference: reference/conv/im2col1d.hpp
// Contract: contracts/ops/conv/im2col1d.cpp
// Check: kassay check col2im1d im2col1d

#include "cuda/conv/shapes.hpp"
#include "cuda/conv/unfolding1d.cuh"
#include "cuda/skeleton/move.cuh"
#include "kassay/kernels/conv.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTapsInFlight = 4;

template <class A, class B>
constexpr int kSharedPack = std::min(kPackSize<A>, kPackSize<B>);

template <class A, class B>
struct Rounded {
  using From = BitsOf<A>;
  using To = BitsOf<B>;
  static constexpr int N = kSharedPack<A, B>;
  // It may write half packs, and so has fewer instructions to spend on each.
  static constexpr int kPacks = 4;
  static constexpr Reuse kReuse = Reuse::possible;

  __device__ auto operator()(const Words<From, N>& words) const {
    const auto values = generate<N>([&](int i) { return value_of<A>(element_of(words, i)); });
    using Result = Words<To, N>;
    return __builtin_bit_cast(Result, (Words<B, N>::round(values)));
  }
};

void im2col1d(const kassay_im2col1d_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Unfolding u(args, x.rows);
  const Tensor y =
      call.output("y", args.y, {u.out_rows(), u.taps * x.cols}, {.type = Type::second});
  if (!call.ready()) return;
  const Move move{x, y, y.rows * u.taps, x.cols, std::gcd(x.stride, y.stride)};
  const TapLocator locate{u, Divisor(u.taps), Divisor(u.out_seg), x.cols, x.stride, y.stride};
  if (try_narrow_unfold(call, locate, x, y)) return;
  with_type(x.type, [&]<class A>() {
    with_type(y.type, [&]<class B>() {
      if constexpr (std::is_same_v<A, B>) {
        run_move(call, move, locate);
      } else {
        run_move(call, move, locate, Rounded<A, B>{});
      }
    });
  });
}

struct Folding {
  Unfolding u;
  Divisor packs_per_row, per_segment;
  Size channels;
  bool accumulate;
};

template <class A, class B, bool Aligned>
__global__ void __launch_bounds__(kThreads) col2im1d_kernel(Folding f, View<const A> x, View<B> y) {
  constexpr int N = kSharedPack<A, B>;
  const Unfolding& u = f.u;
  const auto [row, pack] = f.packs_per_row.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  const auto [segment, position] = f.per_segment.divide(row);
  const Size col = pack * N;
  const int count = row >= u.rows ? 0 : Aligned ? N : pack_count<N>(f.channels - col);
  const auto length = static_cast<std::uint64_t>(max(u.length_of(segment) + u.growth, Size{0}));
  const Pack<B, N, Aligned> old(y.at(row, col), f.accumulate ? count : 0);

  // Tap j of the segment's unfolded row `source` is this row.
  Size source = position + u.padding;
  const A* from = x.at(segment * u.out_seg + source, col);
  const Size step = f.channels - u.dilation * x.stride;
  Floats<N> sum{};

#pragma unroll 1
  for (int left = static_cast<int>(u.taps); left > 0; left -= kTapsInFlight) {
    const auto terms = generate<kTapsInFlight>([&](int k) {
      const bool exists = k < left && static_cast<std::uint64_t>(source) < length;
      const Pack<A, N, Aligned, Reuse::none> term(from, exists ? count : 0);
      from = anchored(from + step);
      source -= u.dilation;
      return term;
    });
#pragma unroll
    for (int k = 0; k < kTapsInFlight; ++k) {
#pragma unroll
      for (int i = 0; i < N; ++i) sum[i] += terms[k][i];
    }
  }
  store_pack<Aligned, N>(y.at(row, col), generate<N>([&](int i) { return sum[i] + old[i]; }), count,
                         col > 0);
}

void col2im1d(const kassay_col2im1d_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor y = call.output("y", args.y, {kAny, kAny}, {.type = Type::second});
  const Unfolding u(args, y.rows);
  require_shape(x, {u.out_rows(), u.taps * y.cols}, y);
  if (!call.ready() || try_narrow_fold(call, u, x, y, args.accumulate != 0)) return;
  with_type(x.type, [&]<class A>() {
    with_type(y.type, [&]<class B>() {
      constexpr int N = kSharedPack<A, B>;
      const Size packs = ceil_div(y.cols, N);
      const bool aligned = in_whole_packs({x}, N * sizeof(A)) && in_whole_packs({y}, N * sizeof(B));
      call.launch(aligned ? col2im1d_kernel<A, B, true> : col2im1d_kernel<A, B, false>,
                  {ceil_div(y.rows * packs, kThreads), kThreads},
                  {u, Divisor(packs), Divisor(u.seg), y.cols, args.accumulate != 0}, x, y);
    });
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(im2col1d)
KASSAY_EXPORT(col2im1d)
