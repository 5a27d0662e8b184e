// RoPE and its backward, which is the same with the sines negated. A thread takes a pack of pairs
// through a few heads of one row: the angles are the same in each, and cost more than the rotation.
//
// The part of a head that does not turn is dealt out as pairs too, which pass through.
//
// Half a head is too short a run for store_pack to join. So off alignment a thread takes half a
// pack of pairs or only one, and neighbouring lanes keep the narrow accesses together.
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
// What a thread takes: `Pairs` of each of some heads. `Woven` pairs are neighbours in one pack, and
// the others a pack of first and a pack of second halves.
template <class T, int Pairs, bool Woven>
struct Share {
  static constexpr int kPairs = Pairs;
  static constexpr bool kWoven = Woven;
  static constexpr int kPacks = Woven ? 1 : 2;  // of a head
  // Off alignment f32 has time for more angles, and its partly written sectors then fill sooner.
  static constexpr int kHeads = Pairs == kPackSize<T> ? 4 : Pairs == 1 && sizeof(T) == 4 ? 2 : 8;
};

struct Geometry {
  Size rows, half;
  Size turned;         // pairs of a head
  Divisor packs;       // to half a head
  Divisor groups;      // of heads, to a row
  int fewest_heads;    // in a group
  Size fuller_groups;  // that have one more
  Size head_step;      // between a group's heads, in elements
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
    const int steps = static_cast<int>(first_pair & (kPackSize<T> - N));
    double turns = static_cast<double>(position) * (std::numbers::inv_pi / 2) *
                   exp2(static_cast<double>(first_pair - steps) * exponent);
#pragma unroll
    for (int step = 0; step < kPackSize<T> - N; ++step) turns *= step < steps ? ratio : 1.0;
    Rotation<N> result;
#pragma unroll
    for (int i = 0; i < N; ++i, turns *= ratio)
      sincospif(2.0F * static_cast<float>(turns - rint(turns)), &result.sin[i], &result.cos[i]);
    return result;
  }
};

// A thread's heads lie `groups` apart, so that neighbouring threads have neighbouring ones.
template <class T, class Own>
__global__ void __launch_bounds__(kThreads)
    rope_kernel(Geometry geometry, View<const T> x, Tables tables, Frequencies frequencies,
                float sign, View<T> y, bool accumulate) {
  constexpr int N = Own::kPairs;
  constexpr int kPacks = Own::kPacks;
  constexpr int kWidth = 2 * N / kPacks;
  constexpr bool kAligned = N > 1;
  using Loaded = Pack<T, kWidth, kAligned>;
  const Divisor::Result pack = geometry.packs.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  const Divisor::Result group = geometry.groups.divide(pack.quotient);
  const Size row = group.quotient;
  if (row >= geometry.rows) return;
  const Size pair = pack.remainder * N;
  const bool is_rest = pair >= geometry.turned;
  const Size own_col = geometry.interleaved ? 2 * pair : is_rest ? geometry.turned + pair : pair;
  const Size apart = geometry.interleaved ? N
                     : is_rest            ? geometry.half - geometry.turned
                                          : geometry.turned;
  const Size col = group.remainder * 2 * geometry.half + own_col;
  const int heads = geometry.fewest_heads + (group.remainder < geometry.fuller_groups ? 1 : 0);

  const auto count = [&](int k) { return k / kPacks < heads ? kWidth : 0; };
  const auto offset = [&](int k) { return k / kPacks * geometry.head_step + k % kPacks * apart; };
  const auto values = generate<kPacks * Own::kHeads>(
      [&, from = anchored(x.at(row, col))](int k) { return Loaded(from + offset(k), count(k)); });
  const Size position =
      geometry.start + (geometry.positions != nullptr ? geometry.positions[row]
                                                      : geometry.seg.divide(row).remainder);
  const bool turns = !is_rest && (!tables.cos || position < geometry.table_rows);
  Rotation<N> rotation = tables.cos ? tables.load<N, kAligned>(position, pair, turns ? N : 0)
                                    : frequencies.rotation<T, N>(position, pair);
#pragma unroll
  for (float& sine : rotation.sin.items) sine *= sign;

  T* const first = anchored(y.at(row, col));
#pragma unroll
  for (int k = 0; k < kPacks * Own::kHeads; ++k) {
    if (count(k) == 0) break;
    T* const to = first + offset(k);
    const auto half = [&](int second) {
      return generate<N>([&](int i) {
        return Own::kWoven ? values[k][2 * i + second]
                           : values[k / kPacks * kPacks + second % kPacks][i];
      });
    };
    const Array<Floats<N>, 2> halves{
        {rotation.first(half(0), half(1)), rotation.second(half(0), half(1))}};
    auto turned = generate<kWidth>([&](int i) {
      return !turns ? values[k][i] : Own::kWoven ? halves[i % 2][i / 2] : halves[k % 2][i % N];
    });
    if (accumulate) {
      const Loaded old(to, kWidth);
      turned = generate<kWidth>([&](int i) { return turned[i] + old[i]; });
    }
    store_whole<kWidth>(to, turned);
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
    const auto launch = [&]<class Own>(Own) {
      const Size packs = half / Own::kPairs;
      const Size groups = ceil_div(heads, Own::kHeads);
      call.launch(
          rope_kernel<T, Own>, {ceil_div(x.rows * groups * packs, kThreads), kThreads},
          {x.rows, half, turned, Divisor(packs), Divisor(groups), static_cast<int>(heads / groups),
           heads % groups, groups * 2 * half, Divisor(seg), start, cos.rows,
           static_cast<const std::uint32_t*>(positions.data), interleaved},
          x, {cos, sin}, {exponent, std::exp2(exponent)}, backward ? -1.0F : 1.0F, y,
          args.accumulate != 0);
    };
    const auto allows = [&](Size pairs, Size pack_bytes) {
      return std::gcd(half, turned) % pairs == 0 && in_whole_packs({x, y}, pack_bytes) &&
             in_whole_packs({cos, sin}, std::min<Size>(pairs * sizeof(float), kPackBytes));
    };
    constexpr int N = kPackSize<T>;
    // In shorter heads, single pairs measured faster.
    constexpr Size kLeastWoven = 4;
    constexpr Size kLeastHalfPacks = 8;
    if (interleaved) {
      if (half >= kLeastWoven && allows(N / 2, kPackBytes)) return launch(Share<T, N / 2, true>{});
    } else {
      if (allows(N, kPackBytes)) return launch(Share<T, N, false>{});
      if (half >= kLeastHalfPacks * N / 2 && allows(N / 2, kPackBytes / 2))
        return launch(Share<T, N / 2, false>{});
    }
    launch(Share<T, 1, false>{});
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
