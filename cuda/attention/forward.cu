// Attention with an online softmax. A block owns some queries of one head, and tiles of keys and
// values pass through two buffers in shared memory. Scores and weights never leave registers.
//
// Weights are 2^(score − base), where a row's base is only moved once a score is well above it. So
// after the first tiles there is seldom anything to rescale, and no shuffle. What happens to a row
// depends on its own scores alone.

#include "cuda/attention/problem.cuh"

namespace kassay::cuda {
namespace {

// A weight is at most 2^8, which f16 holds.
constexpr float kHeadroom = 8;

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

template <class T>
struct Operands {
  View<const T> q, k, v;
  View<T> y;
  View<float> lse;
};

// The four lanes of a group share their rows.
template <class Combine>
__device__ float across_group(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(kAllLanes, value, 1));
  return combine(value, __shfl_xor_sync(kAllLanes, value, 2));
}

template <int Slabs, int Width>
struct RunningSoftmax {
  using PerRow = Array<Floats<2>, Slabs>;

  Panel<Slabs, Width> weighted{};
  PerRow total{};  // of the lane's own columns
  PerRow base;

  __device__ RunningSoftmax() {
    for_each_row<Slabs>([&](int slab, int half) { base[slab][half] = -kInfinity; });
  }

  // Turns scores into weights.
  template <int Tile>
  __device__ void weigh(Panel<Slabs, Tile>& scores, float scale) {
    PerRow top;
    for_each_sum<Slabs, Tile>([&](int slab, int half, int block, int index) {
      const float score = scores[slab][block][index];
      top[slab][half] = block == 0 && index % 2 == 0 ? score : fmaxf(top[slab][half], score);
    });
    bool outgrown = false;
    for_each_row<Slabs>(
        [&](int slab, int half) { outgrown |= is_outgrown(slab, half, top[slab][half] *= scale); });
    if (__any_sync(kAllLanes, outgrown)) rebase(top);
    for_each_sum<Slabs, Tile>([&](int slab, int half, int block, int index) {
      float& score = scores[slab][block][index];
      score = power_of_two(fmaf(score, scale, -base[slab][half]));
      total[slab][half] += score;
    });
  }

 private:
  __device__ bool is_outgrown(int slab, int half, float top) const {
    return top > base[slab][half] + kHeadroom;
  }

  __device__ void rebase(const PerRow& own_top) {
    PerRow shrink;
    for_each_row<Slabs>([&](int slab, int half) {
      const float top = across_group(own_top[slab][half], Larger{});
      const bool moves = is_outgrown(slab, half, top);
      shrink[slab][half] = moves ? power_of_two(base[slab][half] - top) : 1.0F;
      base[slab][half] = moves ? top : base[slab][half];
      total[slab][half] *= shrink[slab][half];
    });
    for_each_sum<Slabs, Width>([&](int slab, int half, int block, int index) {
      weighted[slab][block][index] *= shrink[slab][half];
    });
  }
};

template <class T, class Shape>
constexpr int kSharedBytes =
    (Shape::kRows + 4 * Shape::kTile) * SharedMatrix<T, Shape::kWidth>::kRowBytes;

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    attention_kernel(Operands<T> x, AttentionShape shape, unsigned blocks_in_head) {
  constexpr int kSlabs = Shape::kSlabs;
  constexpr int kTile = Shape::kTile;
  extern __shared__ uint4 shared[];
  const SharedMatrix<T, Shape::kWidth> queries{reinterpret_cast<T*>(shared)};
  // Keys, with their values behind them.
  const auto buffer = [&](int key) {
    return queries.from_row(Shape::kRows + ((key & kTile) != 0 ? 2 * kTile : 0));
  };

  // Under a causal mask the last queries take longest, so they start first.
  const Size head = blockIdx.x / blocks_in_head;
  const int first = (blocks_in_head - 1 - blockIdx.x % blocks_in_head) * Shape::kRows;
  const Sight sight = shape.sight_of(head);
  const int keys = sight.keys_of(min(first + Shape::kRows, shape.queries) - 1);
  const Size key_origin = shape.by_group.divide(head).quotient * shape.keys;
  const auto fetch_tile = [&](int key) {
    if (key >= keys) return;
    fetch_rows<kTile, Shape>(buffer(key), shape, x.k, key_origin, key, keys);
    fetch_rows<kTile, Shape>(buffer(key).from_row(kTile), shape, x.v, key_origin, key, keys);
  };
  fetch_rows<Shape::kRows, Shape>(queries, shape, x.q, head * shape.queries, first, shape.queries);
  fetch_tile(0);
  finish_copies();
  __syncthreads();

  const int in_block = threadIdx.x / kWarp * Shape::kWarpRows;
  const int own = first + in_block;
  const int own_keys = own < shape.queries ? sight.keys_of(own + Shape::kWarpRows - 1) : 0;
  constexpr bool kHeld = sizeof(T) == 2 && kSlabs * Shape::kWidth <= 128;
  const OwnRows<T, Shape::kWidth, kSlabs, kHeld> own_queries(queries.from_row(in_block));
  RunningSoftmax<kSlabs, Shape::kWidth> softmax;
  for (int key = 0; key < keys; key += kTile) {
    fetch_tile(key + kTile);
    if (key < own_keys) {
      Panel<kSlabs, kTile> scores = own_queries.template dot<kTile>(buffer(key));
      if (key + kTile > sight.keys_of(own)) {
        for_each_sum<kSlabs, kTile>([&](int slab, int half, int block, int index) {
          const int seen = sight.keys_of(own + row_in_panel(slab, half)) - key - 2 * lane_place();
          if (8 * block + index % 2 >= seen) scores[slab][block][index] = -kInfinity;
        });
      }
      softmax.template weigh<kTile>(scores, shape.exponent_scale);
      add_weighted(softmax.weighted, scores, buffer(key).from_row(kTile));
    }
    // The next tile has come, and this one's buffer is free.
    finish_copies();
    __syncthreads();
  }
  if (own >= shape.queries) return;

  for_each_row<kSlabs>([&](int slab, int half) {
    const float total = softmax.total[slab][half] = across_group(softmax.total[slab][half], Plus{});
    const int query = own + row_in_panel(slab, half);
    if (x.lse && lane_place() == 0 && query < shape.queries)
      *x.lse.at(head, query) = (softmax.base[slab][half] + __log2f(total)) * float{1 / kLog2E};
  });
  store_panel<T>({x.y.at(head * shape.queries + own, 0), x.y.stride, shape.queries - own,
                  shape.head_size, shape.aligned, false},
                 softmax.weighted, [&](int slab, int half) {
                   return keys > 0 ? __fdividef(1.0F, softmax.total[slab][half]) : 0.0F;
                 });
}

template <class T, class Shape>
void launch_attention(const Call& call, const Operands<T>& x, const AttentionShape& shape) {
  const Size blocks_in_head = ceil_div(shape.queries, Shape::kRows);
  launch_with_shared<kSharedBytes<T, Shape>>(call, attention_kernel<T, Shape>,
                                             shape.heads * blocks_in_head, Shape::kThreads, x,
                                             shape, blocks_in_head);
}

void attention(const kassay_attention_args& args, Call& call) {
  AttentionInputs in = attention_inputs(args, call);
  const Operand y = in.like(call, "y", args.y, in.q);
  const Operand lse = call.output("lse", args.lse, {in.batch, in.heads, in.queries},
                                  {.type = Type::f32, .optional = true});
  if (!call.ready()) return;
  in.shape.aligned = in_whole_packs({in.q, in.k, in.v, y}, kPackBytes);
  with_storage(call, [&]<class T>() {
    with_forward_tiling<T>(in.shape.head_size, [&]<class Shape>(Shape) {
      launch_attention<T, Shape>(call, {in.q, in.k, in.v, y, lse}, in.shape);
    });
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(attention)
