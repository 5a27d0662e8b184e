// dk and dv. A block owns some keys of one head with their values, and tiles of queries and their
// dy pass by, head after head of the group. Scores are transposed: a warp's rows are keys.

#include "cuda/attention/backward.cuh"

namespace kassay::cuda {
namespace {

template <class T, class Body>
void with_key_tiling(int head_size, Body body) {
  if constexpr (std::is_same_v<T, float>) {
    with_tiling<Tiling<16, 1, 1, 16>, Tiling<64, 4, 2, 16, 2>, Tiling<128, 2, 1, 16>,
                Tiling<256, 1, 1, 16>>(head_size, body);
  } else {
    with_tiling<Tiling<16, 1, 1, 16>, Tiling<64, 4, 2, 32, 2>, Tiling<128, 4, 1, 32, 2>,
                Tiling<256, 2, 1, 16>>(head_size, body);
  }
}

// The columns of dk and dv that registers hold. Wider heads take two blocks.
template <class Shape>
constexpr int kColumns = std::min(Shape::kWidth, 128);

template <class T, class Shape>
constexpr int kMatrixBytes =
    (2 * Shape::kRows + 4 * Shape::kTile) * SharedMatrix<T, Shape::kWidth>::kRowBytes;

// A tile of queries: of which head in the group, and from where.
struct Visit {
  Size member;
  int query;
  int buffer;
};

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    key_gradients_kernel(Gradients<T> x, AttentionShape shape, unsigned blocks_in_head) {
  constexpr int kSlabs = Shape::kSlabs;
  constexpr int kTile = Shape::kTile;
  constexpr int kParts = Shape::kWidth / kColumns<Shape>;
  using Matrix = SharedMatrix<T, Shape::kWidth>;
  extern __shared__ uint4 shared[];
  const Matrix keys{reinterpret_cast<T*>(shared)};
  const Matrix values = keys.from_row(Shape::kRows);
  // Queries, with their dy behind them.
  const auto queries = [&](const Visit& visit) {
    return values.from_row(Shape::kRows + visit.buffer * 2 * kTile);
  };
  const auto terms = [&](const Visit& visit) {
    return reinterpret_cast<QueryTerms*>(shared + kMatrixBytes<T, Shape> / sizeof(uint4)) +
           visit.buffer * kTile;
  };

  const int col = blockIdx.x % kParts * kColumns<Shape>;
  const Size key_head = blockIdx.x / kParts / blocks_in_head;
  const Sequence sequence = shape.sequence_at(
      key_head * shape.group, blockIdx.x / kParts % blocks_in_head, Shape::kRows, true);
  const int first = sequence.first;
  if (first >= sequence.keys) return;
  const Sight sight = sequence.sight;
  const int seen = sequence.queries > 0 ? sight.keys_of(sequence.queries - 1) : 0;
  const int first_query = max(first + 1 - sight.ahead, 0) / kTile * kTile;
  const int end_query = min(first + Shape::kRows - sight.behind, sequence.queries);
  const Size members = first < seen && first_query < end_query ? shape.group : 0;
  const QueryTerms* const all_terms = x.terms.of(shape, sequence);
  const Size rows_to_next_head = shape.is_ragged() ? 1 : shape.queries;
  const auto after = [&](const Visit& visit) {
    const bool ends = visit.query + kTile >= end_query;
    return Visit{visit.member + ends, ends ? first_query : visit.query + kTile, visit.buffer ^ 1};
  };
  const auto fetch_tile = [&](const Visit& visit) {
    if (visit.member >= members) return;
    Sequence member = sequence;
    member.query_row += visit.member * rows_to_next_head;
    feed_of<kTile, Shape>(shape, member.of_queries(x.q), visit.query, sequence.queries)
        .fetch(queries(visit), shape.aligned);
    feed_of<kTile, Shape>(shape, member.of_queries(x.dy), visit.query, sequence.queries)
        .fetch(queries(visit).from_row(kTile), shape.aligned);
    if (const int pair = 2 * threadIdx.x; pair < kTile)
      start_copy(terms(visit) + pair,
                 all_terms + visit.member * x.terms.in_head + visit.query + pair);
  };
  feed_of<Shape::kRows, Shape>(shape, sequence.of_keys(x.k), first, seen)
      .fetch(keys, shape.aligned);
  feed_of<Shape::kRows, Shape>(shape, sequence.of_keys(x.v), first, seen)
      .fetch(values, shape.aligned);
  Visit visit{0, first_query, 0};
  fetch_tile(visit);
  finish_copies();
  __syncthreads();

  const int in_block = threadIdx.x / kWarp * Shape::kWarpRows;
  const int own = first + in_block;
  using Own = OwnRows<T, Shape::kWidth, kSlabs, sizeof(T) == 2 && kSlabs * Shape::kWidth <= 64>;
  const Own own_keys(keys.from_row(in_block));
  const Own own_values(values.from_row(in_block));
  Panel<kSlabs, kColumns<Shape>> dk{};
  Panel<kSlabs, kColumns<Shape>> dv{};
  for (; visit.member < members; visit = after(visit)) {
    fetch_tile(after(visit));
    if (own < sight.keys_of(visit.query + kTile - 1)) {
      const Matrix upstream = queries(visit).from_row(kTile);
      const QueryTerms* own_terms = terms(visit) + 2 * lane_place();
      Panel<kSlabs, kTile> p = own_keys.template dot<kTile>(queries(visit));
      shape.cap.apply(p);
      for_each_sum<kSlabs, kTile>([&](int slab, int, int block, int index) {
        float& entry = p[slab][block][index];
        entry =
            power_of_two(fmaf(entry, shape.exponent_scale, -own_terms[8 * block + index % 2].base));
      });
      if (own + Shape::kWarpRows > sight.keys_of(visit.query) ||
          own < sight.first_of(visit.query + kTile - 1)) {
        for_each_sum<kSlabs, kTile>([&](int slab, int half, int block, int index) {
          const int query = visit.query + 8 * block + 2 * lane_place() + index % 2;
          if (!sight.sees(query, own + row_in_panel(slab, half))) p[slab][block][index] = 0;
        });
      }
      add_weighted(dv, p, Matrix{upstream.at(0, col)});
      if (shape.cap) {
        // There are no registers to keep the scores in.
        const auto dots = own_keys.template dot<kTile>(queries(visit));
        for_each_sum<kSlabs, kTile>([&](int slab, int, int block, int index) {
          p[slab][block][index] *= shape.cap.slope(dots[slab][block][index]);
        });
      }
      Panel<kSlabs, kTile> ds = own_values.template dot<kTile>(upstream);
      for_each_sum<kSlabs, kTile>([&](int slab, int, int block, int index) {
        float& entry = ds[slab][block][index];
        entry = p[slab][block][index] * (entry - own_terms[8 * block + index % 2].mean);
      });
      add_weighted(dk, ds, Matrix{queries(visit).at(0, col)});
    }
    // The next tile has come, and this one's buffer is free.
    finish_copies();
    __syncthreads();
  }

  const auto store = [&](View<T> to, const auto& sums, float factor) {
    const View<T> rows = sequence.of_keys(to);
    store_panel<T>({rows.at(own, col), rows.stride, to ? sequence.keys - own : 0,
                    shape.head_size - col, shape.aligned, x.accumulate},
                   sums, [&](int, int) { return factor; });
  };
  store(x.dk, dk, shape.scale);
  store(x.dv, dv, 1.0F);
}

template <class T, class Shape>
void launch_keys(const Call& call, const Gradients<T>& x, const AttentionShape& shape) {
  constexpr int kBytes = kMatrixBytes<T, Shape> + 2 * Shape::kTile * sizeof(QueryTerms);
  const Size blocks_in_head = shape.tiles_of_keys(Shape::kRows);
  launch_with_shared<kBytes>(
      call, key_gradients_kernel<T, Shape>,
      shape.heads / shape.group * blocks_in_head * (Shape::kWidth / kColumns<Shape>),
      Shape::kThreads, x, shape, blocks_in_head);
}

}  // namespace

template <class T>
void launch_key_gradients(const Call& call, const Gradients<T>& x, const AttentionShape& shape) {
  with_key_tiling<T>(shape.head_size,
                     [&]<class Shape>(Shape) { launch_keys<T, Shape>(call, x, shape); });
}

template void launch_key_gradients(const Call&, const Gradients<float>&, const AttentionShape&);
template void launch_key_gradients(const Call&, const Gradients<__half>&, const AttentionShape&);
template void launch_key_gradients(const Call&, const Gradients<__nv_bfloat16>&,
                                   const AttentionShape&);

}  // namespace kassay::cuda
