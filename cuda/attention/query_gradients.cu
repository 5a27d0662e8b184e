// dq. A block owns some queries of one head with their dy, and tiles of keys and values pass by.

#include "cuda/attention/backward.cuh"

namespace kassay::cuda {
namespace {

template <class T, class Body>
void with_query_tiling(int head_size, Body body) {
  if constexpr (std::is_same_v<T, float>) {
    with_tiling<Tiling<16, 1, 1, 16>, Tiling<64, 4, 2, 16, 2>, Tiling<128, 4, 1, 16>,
                Tiling<256, 1, 1, 16>>(head_size, body);
  } else {
    with_tiling<Tiling<16, 1, 1, 16>, Tiling<64, 4, 2, 32, 2>, Tiling<128, 4, 1, 32, 2>,
                Tiling<256, 4, 1, 16>>(head_size, body);
  }
}

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    query_gradients_kernel(Gradients<T> x, AttentionShape shape, unsigned blocks_in_head) {
  constexpr int kSlabs = Shape::kSlabs;
  constexpr int kTile = Shape::kTile;
  extern __shared__ uint4 shared[];
  const SharedMatrix<T, Shape::kWidth> queries{reinterpret_cast<T*>(shared)};
  const auto upstream = queries.from_row(Shape::kRows);
  // Keys, with their values behind them.
  const auto buffer = [&](int key) {
    return upstream.from_row(Shape::kRows + ((key & kTile) != 0 ? 2 * kTile : 0));
  };

  // Under a causal mask the last queries take longest, so they start first.
  const Size head = blockIdx.x / blocks_in_head;
  const int first = (blocks_in_head - 1 - blockIdx.x % blocks_in_head) * Shape::kRows;
  const Sight sight = shape.sight_of(head);
  const int keys = sight.keys_of(min(first + Shape::kRows, shape.queries) - 1);
  const Size origin = head * shape.queries;
  const Size key_origin = shape.by_group.divide(head).quotient * shape.keys;
  const auto fetch_tile = [&](int key) {
    if (key >= keys) return;
    fetch_rows<kTile, Shape>(buffer(key), shape, x.k, key_origin, key, keys);
    fetch_rows<kTile, Shape>(buffer(key).from_row(kTile), shape, x.v, key_origin, key, keys);
  };
  fetch_rows<Shape::kRows, Shape>(queries, shape, x.q, origin, first, shape.queries);
  fetch_rows<Shape::kRows, Shape>(upstream, shape, x.dy, origin, first, shape.queries);
  fetch_tile(0);

  const int in_block = threadIdx.x / kWarp * Shape::kWarpRows;
  const int own = first + in_block;
  const int own_keys = own < shape.queries ? sight.keys_of(own + Shape::kWarpRows - 1) : 0;
  Array<Array<QueryTerms, 2>, kSlabs> terms;
  for_each_row<kSlabs>([&](int slab, int half) {
    const int query = min(own + row_in_panel(slab, half), shape.queries - 1);
    terms[slab][half] = x.terms[head * x.terms_in_head + query];
  });
  finish_copies();
  __syncthreads();

  using Own = OwnRows<T, Shape::kWidth, kSlabs, sizeof(T) == 2 && kSlabs * Shape::kWidth <= 128>;
  const Own own_queries(queries.from_row(in_block));
  const Own own_upstream(upstream.from_row(in_block));
  Panel<kSlabs, Shape::kWidth> dq{};
  for (int key = 0; key < keys; key += kTile) {
    fetch_tile(key + kTile);
    if (key < own_keys) {
      Panel<kSlabs, kTile> ds = own_queries.template dot<kTile>(buffer(key));
      const auto dp = own_upstream.template dot<kTile>(buffer(key).from_row(kTile));
      for_each_sum<kSlabs, kTile>([&](int slab, int half, int block, int index) {
        const auto [base, mean] = terms[slab][half];
        float& entry = ds[slab][block][index];
        entry = power_of_two(fmaf(entry, shape.exponent_scale, -base)) *
                (dp[slab][block][index] - mean);
      });
      if (key + kTile > sight.keys_of(own)) {
        for_each_sum<kSlabs, kTile>([&](int slab, int half, int block, int index) {
          const int seen = sight.keys_of(own + row_in_panel(slab, half)) - key - 2 * lane_place();
          if (8 * block + index % 2 >= seen) ds[slab][block][index] = 0;
        });
      }
      add_weighted(dq, ds, buffer(key));
    }
    // The next tile has come, and this one's buffer is free.
    finish_copies();
    __syncthreads();
  }
  store_panel<T>({x.dq.at(origin + own, 0), x.dq.stride, shape.queries - own, shape.head_size,
                  shape.aligned, x.accumulate},
                 dq, [&](int, int) { return shape.scale; });
}

template <class T, class Shape>
void launch_queries(const Call& call, const Gradients<T>& x, const AttentionShape& shape) {
  constexpr int kBytes =
      (2 * Shape::kRows + 4 * Shape::kTile) * SharedMatrix<T, Shape::kWidth>::kRowBytes;
  const Size blocks_in_head = ceil_div(shape.queries, Shape::kRows);
  launch_with_shared<kBytes>(call, query_gradients_kernel<T, Shape>, shape.heads * blocks_in_head,
                             Shape::kThreads, x, shape, blocks_in_head);
}

}  // namespace

template <class T>
void launch_query_gradients(const Call& call, const Gradients<T>& x, const AttentionShape& shape) {
  with_query_tiling<T>(shape.head_size,
                       [&]<class Shape>(Shape) { launch_queries<T, Shape>(call, x, shape); });
}

template void launch_query_gradients(const Call&, const Gradients<float>&, const AttentionShape&);
template void launch_query_gradients(const Call&, const Gradients<__half>&, const AttentionShape&);
template void launch_query_gradients(const Call&, const Gradients<__nv_bfloat16>&,
                                     const AttentionShape&);

}  // namespace kassay::cuda
