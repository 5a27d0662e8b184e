// Products of halves, for the items of a batch or for groups of rows. ldmatrix does the
// transposing.
//
// Reference: reference/matmul/matmul.hpp
// Contract: contracts/ops/matmul/matmul.cpp
// Check: kassay check grouped_matmul matmul

#include "cuda/matmul/sm90/launchers.cuh"
#include "cuda/matmul/tiles.cuh"

namespace kassay::cuda {
namespace {

using Large = ProductTiling<2, 2, 4, 64, 32, 2>;
using Small = ProductTiling<1, 4, 1, 16, 64, 4>;

struct Dense {
  ByteMatrix a, b;
  Result y;
  int m, k;
  Ragged groups;
};

template <class Shape, int Side, bool AlongK>
using HalfFeed = TileFeed<AlongK ? Side : Shape::kDepth, 2 * (AlongK ? Shape::kDepth : Side),
                          Shape::kThreads, !AlongK>;
template <class Shape, bool TransA>
using LeftFeed = HalfFeed<Shape, Shape::kRows, !TransA>;
template <class Shape, bool TransB>
using RightFeed = HalfFeed<Shape, Shape::kCols, TransB>;

template <class T, class Shape, bool TransA, bool TransB>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    dense_kernel(Dense p, TileOrder order) {
  const uint2 tile = order.own();
  const int col = tile.y * Shape::kCols;
  const bool is_grouped = p.groups.bounds != nullptr;
  const unsigned tiles_of_item = ceil_div(p.m, Shape::kRows);
  const Size item = is_grouped ? p.groups.item_in(tile.x, Shape::kRows) : tile.x / tiles_of_item;
  const int row =
      (tile.x - (is_grouped ? p.groups.first_slot(item, Shape::kRows) : item * tiles_of_item)) *
      Shape::kRows;
  const int m = is_grouped ? p.groups.length(item) : p.m;
  if (row >= m) return;
  const Size y_row = is_grouped ? p.groups.bounds[item] : item * m;
  const ByteMatrix a = TransA ? p.a.part(item * p.k, p.k) : p.a.part(y_row, m);
  const ByteMatrix b = p.b.part((item - is_grouped) * p.b.rows, p.b.rows);
  const int k = is_grouped && !p.groups.is_callers(item) ? 0 : p.k;

  Panel<Shape::kSlabs, Shape::kWarpCols> sums{};
  const auto multiply = [&](int /*first*/, char* left, char* right) {
    const SharedMatrix<T, TransA ? Shape::kRows : Shape::kDepth> as{reinterpret_cast<T*>(left)};
    const SharedMatrix<T, TransB ? Shape::kDepth : Shape::kCols> bs{reinterpret_cast<T*>(right)};
#pragma unroll
    for (int term = 0; term < Shape::kDepth; term += 16) {
      const auto own = generate<Shape::kSlabs>([&](int slab) {
        const int i = Shape::warp_row() + 16 * slab;
        return TransA ? as.left_of_transpose(term, i) : as.left(i, term);
      });
#pragma unroll
      for (int pair = 0; pair < Shape::kWarpCols / 16; ++pair) {
        const int j = Shape::warp_col() + 16 * pair;
        const Fragment other = TransB ? bs.right_of_transpose(j, term) : bs.right(term, j);
#pragma unroll
        for (int slab = 0; slab < Shape::kSlabs; ++slab) {
          multiply_add<T>(sums[slab][2 * pair], own[slab], other, 0);
          multiply_add<T>(sums[slab][2 * pair + 1], own[slab], other, 1);
        }
      }
    }
  };
  for_each_stage<Shape::kDepth>(
      k, LeftFeed<Shape, TransA>(a, TransA ? 0 : row, TransA ? 2 * row : 0),
      RightFeed<Shape, TransB>(b, TransB ? col : 0, TransB ? 0 : 2 * col), multiply);
  const int own = row + Shape::warp_row();
  p.y.store(sums, y_row + own, m - own, col + Shape::warp_col());
}

template <class Shape, bool TransA, bool TransB>
void launch_dense(const Call& call, const Dense& p, Size items, Size n) {
  const TileOrder order =
      order_of<Shape>(p.groups.bounds != nullptr ? p.groups.slots(Shape::kRows)
                                                 : items * ceil_div(p.m, Shape::kRows),
                      n);
  with_half_storage(call, [&]<class T>() {
    launch_with_shared<kStages * kStageBytes<LeftFeed<Shape, TransA>, RightFeed<Shape, TransB>>>(
        call, dense_kernel<T, Shape, TransA, TransB>, order.blocks(), Shape::kThreads, p, order);
  });
}

template <class Shape>
auto launcher_for(bool trans_a, bool trans_b) {
  if (trans_a) return trans_b ? launch_dense<Shape, true, true> : launch_dense<Shape, true, false>;
  return trans_b ? launch_dense<Shape, false, true> : launch_dense<Shape, false, false>;
}

auto launcher_for(Size rows, Size cols, bool trans_a, bool trans_b) {
  return fills_large_tiles(rows, cols) ? launcher_for<Large>(trans_a, trans_b)
                                       : launcher_for<Small>(trans_a, trans_b);
}

void matmul(const kassay_matmul_args& args, Call& call) {
  const bool trans_a = args.trans_a != 0;
  const bool trans_b = args.trans_b != 0;
  const Tensor a = in_halves(call.input("a", args.a, {kAny, kAny, kAny}));
  const Size batch = a.shape[0];
  const Size m = a.shape[trans_a ? 2 : 1];
  const Size k = a.shape[trans_a ? 1 : 2];
  const Tensor b = call.input("b", args.b, {batch, trans_b ? kAny : k, trans_b ? k : kAny});
  const Size n = b.shape[trans_b ? 1 : 2];
  const Tensor bias = call.input("bias", args.bias, {n}, {.optional = true});
  const Tensor y = call.output("y", args.y, {batch, m, n});
  const Dense p{
      {a, a.shape[1]}, {b, b.shape[1]}, {y, bias}, static_cast<int>(m), static_cast<int>(k)};
  if (!call.ready()) return;
  if (is_hopper() && sm90::run_dense(call, {a, b, bias, y, batch, m, n, k, trans_a, trans_b}))
    return;
  launcher_for(m, n, trans_a, trans_b)(call, p, batch, n);
}

void grouped_matmul(const kassay_grouped_matmul_args& args, Call& call) {
  const bool trans_b = args.trans_b != 0;
  const Tensor a = in_halves(call.input("a", args.a, {kAny, kAny}));
  const Tensor b =
      call.input("b", args.b, {kAny, trans_b ? kAny : a.cols, trans_b ? a.cols : kAny});
  const Size groups = b.shape[0];
  const Size n = b.shape[trans_b ? 1 : 2];
  const Tensor offsets = call.input("offsets", args.offsets, {groups + 1}, {.type = Type::u32});
  const Tensor y = call.output("y", args.y, {a.rows, n});
  const Dense p{{a, a.rows},
                {b, b.shape[1]},
                {y, {}},
                static_cast<int>(a.rows),
                static_cast<int>(a.cols),
                claim_ragged(call, offsets, a.rows)};
  if (!call.ready()) return;
  fill_ragged(call, offsets, p.groups);
  if (is_hopper() &&
      sm90::run_dense(call, {a, b, {}, y, groups, a.rows, n, a.cols, false, trans_b, p.groups}))
    return;
  launcher_for(a.rows / std::max<Size>(groups, 1), n, false, trans_b)(call, p, groups, n);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(matmul)
KASSAY_EXPORT(grouped_matmul)
