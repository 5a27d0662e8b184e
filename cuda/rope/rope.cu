// RoPE and its backward, which is the same with the sines negated. A thread takes a pack of pairs
// through a few heads of one row: the angles are the same in each, and cost more than the rotation.
//
// The part of a head that does not turn is dealt out as pairs too, which pass through.
//
// Half a head is too short a run for store_pack to join. So off alignment a thread takes one pair,
// and neighbouring lanes keep the narrow accesses together.
//
// Reference: reference/rope/rope.hpp
// Contract: contracts/ops/rope/rope.cpp
// Check: kassay check rope rope_backward

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "cuda/rope/rotation.cuh"
#include "kassay/kernels/rope.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;
// What a thread takes.
template <class T, bool Aligned>
struct Share {
  static constexpr int kPairs = Aligned ? kPackSize<T> : 1;
  // Off alignment f32 has time for more angles, and its partly written sectors then fill sooner.
  static constexpr int kHeads = Aligned ? 4 : sizeof(T) == 4 ? 2 : 8;
};

struct Geometry {
  Size rows, heads, half;
  Size turned;     // pairs of a head
  Divisor packs;   // to half a head
  Divisor groups;  // of heads, to a row
  Divisor seg;
  Size start, table_rows;
  const std::uint32_t* positions;
  bool interleaved;
};

// Pair i has the frequency 2^(i·exponent), which is `ratio` times that of the pair before.
struct Frequencies {
  double exponent, ratio;

  // In f32 an angle near 10^6 is only good to 0.06. So whole turns are taken off in f64, and the
  // result has f32's accuracy at any position.
  // Every variant steps from the first pair of a pack of T, and so gets the same bits.
  template <class T, int N>
  __device__ Rotation<N> rotation(Size position, Size first_pair) const {
    const int steps = N == 1 ? static_cast<int>(first_pair & (kPackSize<T> - 1)) : 0;
    double turns = static_cast<double>(position) * (std::numbers::inv_pi / 2) *
                   exp2(static_cast<double>(first_pair - steps) * exponent);
#pragma unroll
    for (int step = 0; step < kPackSize<T> - 1; ++step) turns *= step < steps ? ratio : 1.0;
    Rotation<N> result;
#pragma unroll
    for (int i = 0; i < N; ++i, turns *= ratio)
      sincospif(2.0F * static_cast<float>(turns - rint(turns)), &result.sin[i], &result.cos[i]);
    return result;
  }
};

// With `Woven`, the pairs of a thread are neighbours in two packs, rather than a pack of first and
// a pack of second halves.
template <class T, bool Aligned, bool Woven>
__global__ void __launch_bounds__(kThreads)
    rope_kernel(Geometry geometry, View<const T> x, Tables tables, Frequencies frequencies,
                float sign, View<T> y, bool accumulate) {
  constexpr int N = Share<T, Aligned>::kPairs;
  constexpr int kHeads = Share<T, Aligned>::kHeads;
  const Divisor::Result pack = geometry.packs.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  const Divisor::Result group = geometry.groups.divide(pack.quotient);
  const Size row = group.quotient;
  if (row >= geometry.rows) return;
  const Size pair = pack.remainder * N;
  const int heads = pack_count<kHeads>(geometry.heads - group.remainder * kHeads);
  const bool is_rest = pair >= geometry.turned;
  const Size own_col = geometry.interleaved ? 2 * pair : is_rest ? geometry.turned + pair : pair;
  const Size apart = geometry.interleaved ? N
                     : is_rest            ? geometry.half - geometry.turned
                                          : geometry.turned;
  const Size col = group.remainder * kHeads * 2 * geometry.half + own_col;

  // Packs 2h and 2h + 1 hold the pairs of head h.
  const auto count = [&](int k) { return k / 2 < heads ? N : 0; };
  const auto offset = [&](int k) { return k / 2 * 2 * geometry.half + k % 2 * apart; };
  const auto values = generate<2 * kHeads>([&, from = anchored(x.at(row, col))](int k) {
    return Pack<T, N, Aligned>(from + offset(k), count(k));
  });
  const Size position =
      geometry.start + (geometry.positions != nullptr ? geometry.positions[row]
                                                      : geometry.seg.divide(row).remainder);
  const bool turns = !is_rest && (!tables.cos || position < geometry.table_rows);
  Rotation<N> rotation = tables.cos ? tables.load<N, Aligned>(position, pair, turns ? N : 0)
                                    : frequencies.rotation<T, N>(position, pair);
#pragma unroll
  for (float& sine : rotation.sin.items) sine *= sign;

  T* const first = anchored(y.at(row, col));
#pragma unroll
  for (int k = 0; k < 2 * kHeads; ++k) {
    T* const to = first + offset(k);
    const auto half = [&](int second) {
      return generate<N>([&](int i) {
        return Woven ? values[k / 2 * 2 + (2 * i + second) / N][(2 * i + second) % N]
                     : values[k / 2 * 2 + second][i];
      });
    };
    const Array<Floats<N>, 2> halves{
        {rotation.first(half(0), half(1)), rotation.second(half(0), half(1))}};
    Floats<N> turned = generate<N>([&](int i) {
      return !turns ? values[k][i] : Woven ? halves[i % 2][(k % 2 * N + i) / 2] : halves[k % 2][i];
    });
    if (accumulate) {
      const Pack<T, N, Aligned> old(to, count(k));
      turned = generate<N>([&](int i) { return turned[i] + old[i]; });
    }
    if (count(k) > 0) store_whole<N>(to, turned);
  }
}

template <class Args>
void rotate(const Args& args, Call& call, const char* input, const DLTensor* given,
            const char* output, const DLTensor* wanted, bool backward) {
  const Tensor x = call.input(input, given, {kAny, kAny});
  const Size heads = setting("heads", args.heads, 1);
  const Size half = head_size_of(x, heads) / 2;
  const Size rotary_size =
      args.rotary_size == -1 ? 2 * half : setting("rotary_size", args.rotary_size, 0, 2 * half);
  if (rotary_size % 2 != 0) refuse("rotary_size is %" PRId64 ", and must be even", rotary_size);
  const Size turned = rotary_size / 2;
  const Size seg = segment_rows(args.seg, x.rows);
  const Size start = setting("start", args.start, 0);
  const double base = static_cast<float>(args.base);
  if (!(base >= 1) || std::isinf(base))
    refuse("base is %g, and must be an f32 from 1 on", args.base);
  const Rule table{.type = Type::f32, .optional = args.cos == nullptr && args.sin == nullptr};
  const Tensor cos = call.input("cos", args.cos, {kAny, turned}, table);
  const Tensor sin = call.input("sin", args.sin, {cos.rows, turned}, table);
  const Tensor positions =
      call.input("positions", args.positions, {x.rows}, {.type = Type::u32, .optional = true});
  if (cos.present && !positions.present && x.rows > 0) require_rows(cos, start + seg);
  const Tensor y =
      call.output(output, wanted, {x.rows, x.cols}, {.optional = backward, .over = {&x}});
  if (!call.ready() || y.cols == 0) return;

  const double exponent = -std::log2(base) / static_cast<double>(std::max<Size>(turned, 1));
  const bool interleaved = args.interleaved != 0;
  with_storage(call, [&]<class T>() {
    const auto launch = [&]<bool Aligned>() {
      const Size packs = half / Share<T, Aligned>::kPairs;
      const Size groups = ceil_div(heads, Share<T, Aligned>::kHeads);
      call.launch(interleaved ? rope_kernel<T, Aligned, Aligned> : rope_kernel<T, Aligned, false>,
                  {ceil_div(x.rows * groups * packs, kThreads), kThreads},
                  {x.rows, heads, half, turned, Divisor(packs), Divisor(groups), Divisor(seg),
                   start, cos.rows, static_cast<const std::uint32_t*>(positions.data), interleaved},
                  x, {cos, sin}, {exponent, std::exp2(exponent)}, backward ? -1.0F : 1.0F, y,
                  args.accumulate != 0);
    };
    if (std::gcd(half, turned) % kPackSize<T> == 0 &&
        in_whole_packs({x, y, cos, sin}, kPackBytes)) {
      launch.template operator()<true>();
    } else {
      launch.template operator()<false>();
    }
  });
}

void rope(const kassay_rope_args& args, Call& call) {
  rotate(args, call, "x", args.x, "y", args.y, false);
}

void rope_backward(const kassay_rope_backward_args& args, Call& call) {
  rotate(args, call, "dy", args.dy, "dx", args.dx, true);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(rope)
KASSAY_EXPORT(rope_backward)
