// dq. A block owns some queries of one head with their dy, and tiles of keys and values pass by.

#include "cuda/attention/backward.cuh"
#include "cuda/attention/key_tiles.cuh"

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
  using Matrix = SharedMatrix<T, Shape::kWidth>;
  extern __shared__ uint4 shared[];
  const Matrix queries{reinterpret_cast<T*>(shared)};
  const Matrix upstream = queries.from_row(Shape::kRows);
  const Sequence sequence = own_queries_in<Shape>(shape, blocks_in_head);
  if (sequence.first >= sequence.queries) return;
  KeyTiles<T, Shape> tiles(shape, sequence, x.k, x.v, upstream.from_row(Shape::kRows));
  const int own = tiles.own;
  feed_of<Shape::kRows, Shape>(shape, sequence.of_queries(x.q), sequence.first, sequence.queries)
      .fetch(queries, shape.aligned);
  feed_of<Shape::kRows, Shape>(shape, sequence.of_queries(x.dy), sequence.first, sequence.queries)
      .fetch(upstream, shape.aligned);
  Array<Array<QueryTerms, 2>, kSlabs> terms;
  for_each_row<kSlabs>([&](int slab, int half) {
    const int query = min(own + row_in_panel(slab, half), sequence.queries - 1);
    terms[slab][half] = x.terms.of(shape, sequence)[query];
  });
  tiles.begin();

  using Own = OwnRows<T, Shape::kWidth, kSlabs, sizeof(T) == 2 && kSlabs * Shape::kWidth <= 128>;
  const Own own_queries(queries.from_row(own - sequence.first));
  const Own own_upstream(upstream.from_row(own - sequence.first));
  Panel<kSlabs, Shape::kWidth> dq{};
  tiles.for_each([&](int key, Matrix keys, Matrix values) {
    Panel<kSlabs, kTile> ds = own_queries.template dot<kTile>(keys);
    const auto dp = own_upstream.template dot<kTile>(values);
    const auto differentiate = [&](bool capped) {
      for_each_sum<kSlabs, kTile>([&](int slab, int half, int block, int index) {
        const auto [base, mean] = terms[slab][half];
        const float dot = ds[slab][block][index];
        const float entry =
            power_of_two(fmaf(capped ? shape.cap(dot) : dot, shape.exponent_scale, -base)) *
            (dp[slab][block][index] - mean);
        ds[slab][block][index] = capped ? entry * shape.cap.slope(dot) : entry;
      });
    };
    shape.cap ? differentiate(true) : differentiate(false);
    tiles.mask(ds, key, 0);
    add_weighted(dq, ds, keys);
  });
  const View<T> to = sequence.of_queries(x.dq);
  store_panel<T>({to.at(own, 0), to.stride, sequence.queries - own, shape.head_size, shape.aligned,
                  x.accumulate},
                 dq, [&](int, int) { return shape.scale; });
}

template <class T, class Shape>
void launch_queries(const Call& call, const Gradients<T>& x, const AttentionShape& shape) {
  constexpr int kBytes =
      2 * Shape::kRows * SharedMatrix<T, Shape::kWidth>::kRowBytes + KeyTiles<T, Shape>::kBytes;
  const Size blocks_in_head = shape.tiles_of_queries(Shape::kRows);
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
