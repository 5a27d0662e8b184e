// Attention with an online softmax. Scores and weights never leave registers.
//
// A row's base seldom moves, so most tiles need no maximum, no shuffle and no rescaling. One that
// turns out to need them is scored again.
//
// A step of decoding goes to decoding.cu, and Hopper has sm90/forward.cu.
//
// References: reference/attention/attention.hpp, gathered.hpp
// Contracts: contracts/ops/attention/attention.cpp, varlen.cpp
// Check: kassay check attention varlen_attention

#include "cuda/attention/decoding.cuh"
#include "cuda/attention/key_tiles.cuh"
#include "cuda/attention/running_softmax.cuh"
#include "cuda/attention/sm90/launchers.cuh"

namespace kassay::cuda {
namespace {

template <class T>
struct ForwardViews {
  View<const T> q, k, v;
  View<T> y;
  View<float> lse;

  ForwardViews(const ForwardOperands& o) : q(o.q), k(o.k), v(o.v), y(o.y), lse(o.lse) {}
};

template <class T, class Body>
void with_forward_tiling(int head_size, Body body) {
  if constexpr (std::is_same_v<T, float>) {
    with_tiling<Tiling<16, 1, 1, 16>, Tiling<64, 4, 2, 32, 2>, Tiling<128, 4, 1, 32>,
                Tiling<256, 2, 1, 16>>(head_size, body);
  } else {
    with_tiling<Tiling<16, 1, 1, 16>, Tiling<64, 4, 2, 64, 2>, Tiling<128, 4, 2, 32, 2>,
                Tiling<256, 4, 1, 32>>(head_size, body);
  }
}

template <class T, class Shape>
constexpr int kSharedBytes =
    Shape::kRows * SharedMatrix<T, Shape::kWidth>::kRowBytes + KeyTiles<T, Shape>::kBytes;

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    attention_kernel(ForwardViews<T> x, AttentionShape shape, unsigned blocks_in_head) {
  constexpr int kSlabs = Shape::kSlabs;
  constexpr int kTile = Shape::kTile;
  using Matrix = SharedMatrix<T, Shape::kWidth>;
  extern __shared__ uint4 shared[];
  const Matrix queries{reinterpret_cast<T*>(shared)};
  const Sequence sequence = own_queries_in<Shape>(shape, blocks_in_head);
  if (sequence.first >= sequence.queries) return;
  KeyTiles<T, Shape> tiles(shape, sequence, x.k, x.v, queries.from_row(Shape::kRows));
  const int own = tiles.own;
  feed_of<Shape::kRows, Shape>(shape, sequence.of_queries(x.q), sequence.first, sequence.queries)
      .fetch(queries, shape.aligned);
  tiles.begin();

  constexpr bool kHeld = sizeof(T) == 2 && kSlabs * Shape::kWidth <= 128;
  const OwnRows<T, Shape::kWidth, kSlabs, kHeld> own_queries(
      queries.from_row(own - sequence.first));
  RunningSoftmax<kSlabs, Shape::kWidth> softmax;
  tiles.for_each([&](int key, Matrix keys, Matrix values) {
    Panel<kSlabs, kTile> weights;
    bool weighed = false;
    if (key > tiles.first_key && tiles.is_all_seen(key) && !shape.cap) {
      weights = own_queries.template dot<kTile>(keys);
      weighed = softmax.template weigh_if_bases_hold<kTile>(weights, shape.exponent_scale);
    }
    if (!weighed) {
      weights = own_queries.template dot<kTile>(keys);
      shape.cap.apply(weights);
      tiles.mask(weights, key, -kInfinity);
      softmax.template weigh<kTile>(weights, shape.exponent_scale);
    }
    add_weighted(softmax.weighted, weights, values);
  });
  if (own >= sequence.queries) return;

  const auto log_sums = softmax.finish();
  for_each_row<kSlabs>([&](int slab, int half) {
    const int query = own + row_in_panel(slab, half);
    if (x.lse && lane_place() == 0 && query < sequence.queries)
      *x.lse.at(sequence.head, sequence.first_token + query) =
          log_sums[slab][half] * float{1 / kLog2E};
  });
  const View<T> y = sequence.of_queries(x.y);
  store_panel<T>(
      {y.at(own, 0), y.stride, sequence.queries - own, shape.head_size, shape.aligned, false},
      softmax.weighted, [&](int slab, int half) { return softmax.inverse_total(slab, half); });
}

template <class T, class Shape>
void launch_attention(const Call& call, const ForwardViews<T>& x, const AttentionShape& shape) {
  const Size blocks_in_head = shape.tiles_of_queries(Shape::kRows);
  launch_with_shared<kSharedBytes<T, Shape>>(call, attention_kernel<T, Shape>,
                                             shape.heads * blocks_in_head, Shape::kThreads, x,
                                             shape, blocks_in_head);
}

bool is_decoding(const AttentionShape& shape) {
  return !shape.is_ragged() && shape.queries <= 8 && shape.keys >= 128 &&
         shape.group <= kLongestSequence / 8;
}

// Each item's keys are one page.
Decoding as_decoding(const AttentionInputs& in) {
  const AttentionShape& shape = in.shape;
  const Size kv_heads = in.k.shape[1];
  const auto cache_of = [&](const Tensor& x) {
    return Cache{x.data,   kv_heads * shape.keys * x.stride,
                 x.stride, shape.keys * x.stride,
                 0,        shape.head_size};
  };
  return {.caches = {cache_of(in.k), cache_of(in.v), in.k.shape[0], shape.keys, kv_heads,
                     ByteFormat(in.k.type), false, true, in_whole_packs({in.k, in.v}, kPackBytes)},
          .lengths = shape.key_len,
          .capacity = shape.keys,
          .queries = shape.queries,
          .group = static_cast<int>(shape.group),
          .head_size = shape.head_size,
          .query_step = 1,
          .head_step = shape.queries,
          .ahead = shape.ahead,
          .behind = shape.behind,
          .exponent_scale = shape.exponent_scale,
          .cap = shape.cap,
          .lse_unit = float{1 / kLog2E}};
}

template <class Args>
void run_forward(const Args& args, Call& call) {
  AttentionInputs in = attention_inputs(args, call);
  const Tensor y = in.like(call, &Call::output, "y", args.y, in.q);
  const Tensor lse = in.per_query(call, &Call::output, "lse", args.lse, true);
  if (is_decoding(in.shape)) {
    const Partials partials = claim_partials(call, in.q, in.shape.keys);
    if (call.ready()) run_decoding(call, in.q, y, lse, as_decoding(in), partials);
    return;
  }
  if (!in.ready(call)) return;
  in.shape.aligned = in_whole_packs({in.q, in.k, in.v, y}, kPackBytes);
  const ForwardOperands operands{in.q, in.k, in.v, y, lse};
  if (sm90::suits(call, in.shape)) return sm90::run_attention(call, operands, in.shape);
  with_storage(call, [&]<class T>() {
    with_forward_tiling<T>(in.shape.head_size, [&]<class Shape>(Shape) {
      launch_attention<T, Shape>(call, operands, in.shape);
    });
  });
}

constexpr auto attention = run_forward<kassay_attention_args>;
constexpr auto varlen_attention = run_forward<kassay_varlen_attention_args>;

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(attention)
KASSAY_EXPORT(varlen_attention)
