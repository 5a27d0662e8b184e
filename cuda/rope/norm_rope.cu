// qk_norm_rope_cache and qkv_norm_rope as one kernel, with a team for each head of each token.
//
// The team is the one that rms_norm gives a row of that length, and sums the squares in the same
// order. That does not leave both halves of a pair with one thread, so the rotation reads the head
// again, from L1. Each intermediate is rounded to storage, as the unfused ops would store it.
//
// Reference: reference/rope/norm_rope.hpp
// Contract: contracts/ops/rope/norm_rope.cpp
// Check: kassay check qk_norm_rope_cache qkv_norm_rope

#include "cuda/norm/rms.cuh"
#include "cuda/rope/rotation.cuh"
#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/rope.h"

namespace kassay::cuda {
namespace {

constexpr unsigned kBlockThreads = 128;

// An output whose type is only known at run time.
struct Target {
  Target(const Tensor& operand)
      : data(static_cast<char*>(operand.data)),
        row_bytes(operand.stride * operand.element_bytes),
        type(operand.type) {}

  // Writes the values as if they had been stored as T on the way.
  template <class T, int N>
  __device__ void store(Size row, Size col, Size half, const Floats<N>& first,
                        const Floats<N>& second) const {
    const auto store_as = [&]<class Own>(Own* start) {
      const auto rounded = [](const Floats<N>& values) {
        if constexpr (std::is_same_v<Own, T>) {
          return values;
        } else {
          return as_stored<T, N>(values);
        }
      };
      store_whole<N>(start + col, rounded(first));
      store_whole<N>(start + col + half, rounded(second));
    };
    char* const start = data + row * row_bytes;
    switch (type) {
      case Type::f16: return store_as(reinterpret_cast<__half*>(start));
      case Type::bf16: return store_as(reinterpret_cast<__nv_bfloat16*>(start));
      default: return store_as(reinterpret_cast<float*>(start));
    }
  }

  char* data;
  Size row_bytes;
  Type type;
};

template <class T>
struct Operands {
  View<const T> qkv, q_gamma, k_gamma;
  Tables tables;
  Target q, k_cache, v_cache;
};

struct Geometry {
  Size tokens, heads, kv_heads, head_size;
  Divisor all_heads;
  Size prefix;
  Size positions;  // that the tables and the caches both have
  bool is_split;   // by rms_norm
};

// N neighbouring pairs of a head, with all that they need but rstd.
template <class T, int N, bool Aligned>
struct Pairs {
  Pack<T, N, Aligned> a, b, a_gain, b_gain;
  Rotation<N> rotation;

  __device__ auto normalised(const Pack<T, N, Aligned>& values, const Pack<T, N, Aligned>& gains,
                             float rstd) const {
    return as_stored<T, N>(
        generate<N>([&](int i) { return rms_scaled(values[i], rstd, gains[i]); }));
  }
};

// The sum of a head's squares in the order of a split row, though one block takes every piece.
template <class T, bool Aligned>
__device__ float squares_in_pieces(Team& team, View<const T> x, Size cols) {
  constexpr Size kLength = kPieceThreads * RmsTuning<T>::kPieceElements;
  float own = 0.0F;
  for (Size piece = 0; piece * kLength < cols; ++piece, x.data += kLength) {
    const Row<T, kStreamed, Aligned> row(team, 0, 1, min(cols - piece * kLength, kLength), 0);
    const float sum = row.sum(each([](float value) { return value * value; }, row.load(x)));
    if (piece % kPieceThreads == threadIdx.x) own += sum;
  }
  return team.reduce(Plus{}, Floats<1>{own})[0];
}

// Of a thread, at a time. Half a pack suits any head of whole packs.
template <class T, int Packs, bool Aligned>
constexpr int kPairs = !Aligned                  ? 1
                       : Packs == kShortRowPacks ? kPackSize<T>
                                                 : kPackSize<T> / 2;

// `position` is null for qkv_norm_rope.
template <class T, int Packs, bool Aligned>
__global__ void __launch_bounds__(RmsTuning<T>::kMostThreads)
    norm_rope_kernel(Geometry geometry, Operands<T> operands, const std::uint32_t* position,
                     float eps) {
  using HeadRow = Row<T, Packs, Aligned>;
  using Index = HeadRow::Index;
  constexpr int N = kPairs<T, Packs, Aligned>;
  const Divisor::Result place =
      geometry.all_heads.divide(Size{blockIdx.x} * blockDim.y + threadIdx.y);
  const Size token = place.quotient;
  const Size head = place.remainder;
  const bool is_query = head < geometry.heads;
  const bool is_value = head >= geometry.heads + geometry.kv_heads;
  const Size table_row = position != nullptr ? *position : token;
  const bool in_range = table_row < geometry.positions;
  const Index half = token < geometry.tokens ? geometry.head_size / 2 : 0;

  View<const T> x;
  x.data = anchored(operands.qkv.at(token, head * geometry.head_size));
  const T* const gamma = is_query ? operands.q_gamma.data : operands.k_gamma.data;
  const auto load = [&](Index col) {
    const int count = col < half ? N : 0;
    const int gains = gamma != nullptr && !is_value ? count : 0;
    return Pairs<T, N, Aligned>{{x.data + col, count},
                                {x.data + half + col, count},
                                {gamma + col, gains, 1.0F},
                                {gamma + half + col, gains, 1.0F},
                                operands.tables.template load<N, Aligned>(
                                    table_row, col, in_range && !is_value ? count : 0)};
  };
  // The first pairs, which are all of a common head's, are on their way during the sum.
  Index col = threadIdx.x * N;
  auto pairs = load(col);
  Team team;
  const HeadRow row(team, 0, 1, is_value ? 0 : 2 * half, 0);
  const float own_rstd =
      Packs == kStreamed && geometry.is_split
          ? rstd_from(row, squares_in_pieces<T, Aligned>(team, x, row.cols()), eps)
          : row_rstd(row, row.load(x), eps);
  if (!in_range && !is_query) return;
  const float rstd = in_range ? own_rstd : __builtin_nanf("");

  const Target target = is_query ? operands.q : is_value ? operands.v_cache : operands.k_cache;
  const Size target_row = is_query ? token : geometry.prefix + table_row;
  const Size heads_before = is_query ? 0 : geometry.heads + (is_value ? geometry.kv_heads : 0);
  const Size target_col = (head - heads_before) * geometry.head_size;
  while (col < half) {
    Floats<N> first;
    Floats<N> second;
    if (is_value) {
      first = generate<N>([&](int i) { return pairs.a[i]; });
      second = generate<N>([&](int i) { return pairs.b[i]; });
    } else {
      const auto a = pairs.normalised(pairs.a, pairs.a_gain, rstd);
      const auto b = pairs.normalised(pairs.b, pairs.b_gain, rstd);
      first = pairs.rotation.first(a, b);
      second = pairs.rotation.second(a, b);
    }
    target.store<T>(target_row, target_col + col, half, first, second);
    // Two packs for each thread cover the head, so one pack of pairs does.
    if constexpr (Packs == kShortRowPacks) break;
    col += blockDim.x * N;
    if (col < half) pairs = load(col);
  }
}

// What both ops take, validated.
struct Inputs {
  Size heads, kv_heads, head_size;
  Tensor qkv, q_gamma, k_gamma, cos, sin;
};

template <class Args>
Inputs inputs_of(const Args& args, Call& call, const Tensor& qkv, Size table_rows) {
  const Size heads = setting("heads", args.heads, 1);
  const Size kv_heads = setting("kv_heads", args.kv_heads, 1);
  const Size head_size = head_size_of(qkv, heads + 2 * kv_heads);
  const Tensor q_gamma = call.input("q_gamma", args.q_gamma, {head_size}, {.optional = true});
  const Tensor k_gamma = call.input("k_gamma", args.k_gamma, {head_size}, {.optional = true});
  const Tensor cos = call.input("cos", args.cos, {table_rows, head_size / 2}, {.type = Type::f32});
  const Tensor sin = call.input("sin", args.sin, {cos.rows, head_size / 2}, {.type = Type::f32});
  return {heads, kv_heads, head_size, qkv, q_gamma, k_gamma, cos, sin};
}

template <class Args>
void run(const Args& args, Call& call, const Inputs& in, const Tensor& position, const Tensor& q,
         Size prefix) {
  const Size width = in.kv_heads * in.head_size;
  const Tensor k_cache = call.output("k_cache", args.k_cache, {kAny, width}, {Type::second});
  const Tensor v_cache =
      call.output("v_cache", args.v_cache, {k_cache.rows, width}, {Type::second});
  if (!position.present) require_rows(k_cache, prefix + in.qkv.rows);
  const float eps = validated_eps(args.eps);
  if (!call.ready() || in.head_size == 0) return;

  const Size all_heads = in.heads + 2 * in.kv_heads;
  with_storage(call, [&]<class T>() {
    const RowPlan<RmsTuning<T>, T> plan(in.head_size, kBlockThreads);
    const auto suits = [&](int pairs) {
      return in.head_size / 2 % pairs == 0 &&
             in_whole_packs({in.qkv, in.q_gamma, in.k_gamma, q, k_cache, v_cache}, kPackBytes) &&
             in_whole_packs({in.cos, in.sin}, std::min<Size>(pairs * sizeof(float), kPackBytes));
    };
    // A streamed row sums in the order of a held one.
    const auto kernel = plan.packs == kShortRowPacks && suits(kPairs<T, kShortRowPacks, true>)
                            ? norm_rope_kernel<T, kShortRowPacks, true>
                        : suits(kPairs<T, kStreamed, true>) ? norm_rope_kernel<T, kStreamed, true>
                                                            : norm_rope_kernel<T, kStreamed, false>;
    call.launch(kernel, {ceil_div(in.qkv.rows * all_heads, plan.teams), plan.team, plan.teams},
                {in.qkv.rows, in.heads, in.kv_heads, in.head_size, Divisor(all_heads), prefix,
                 std::min(in.cos.rows, k_cache.rows), plan.packs == kStreamed},
                {in.qkv, in.q_gamma, in.k_gamma, {in.cos, in.sin}, q, k_cache, v_cache},
                static_cast<const std::uint32_t*>(position.data), eps);
  });
}

void qk_norm_rope_cache(const kassay_qk_norm_rope_cache_args& args, Call& call) {
  const Inputs in = inputs_of(args, call, call.input("qkv", args.qkv, {kAny}), kAny);
  const Tensor position = call.input("position", args.position, {1}, {Type::u32});
  run(args, call, in, position, call.output("q", args.q, {in.heads * in.head_size}), 0);
}

void qkv_norm_rope(const kassay_qkv_norm_rope_args& args, Call& call) {
  const Tensor qkv = call.input("qkv", args.qkv, {kAny, kAny});
  const Inputs in = inputs_of(args, call, qkv, qkv.rows);
  const Tensor q = call.output("q", args.q, {qkv.rows, in.heads * in.head_size}, {Type::second});
  run(args, call, in, {}, q, setting("prefix", args.prefix, 0));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(qk_norm_rope_cache)
KASSAY_EXPORT(qkv_norm_rope)
