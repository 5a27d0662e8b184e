// Products of halves on Hopper. No sum is split, so few rows get narrow tiles, which give every
// multiprocessor a share of b.
//
// Check: kassay check grouped_matmul matmul

#include "cuda/matmul/sm90/walk.cuh"

namespace kassay::cuda::sm90 {
namespace {

using Wide = Tiling<128, 256, 1, 4>;
using Medium = Tiling<128, 192, 1, 5, 1>;
using Square = Tiling<128, 128, 1, 6>;
using Flat = Tiling<64, 128, 2, 4>;
using Small = Tiling<64, 64, 2, 6>;
using Thin = Tiling<32, 64, 2, 8>;

template <class T, class Shape, bool TransA, bool TransB>
__global__ void __launch_bounds__(Shape::kThreads, 1) dense_kernel(const __grid_constant__ Walk p) {
  constexpr Terms kLeft = TransA ? kDown : kAlong;
  constexpr Terms kRight = TransB ? kAlong : kDown;
  constexpr int kTerms = Shape::kSlices * kBoxBytes / sizeof(T);
  auto& shared = shared_as<typename Shape::Shared>();
  walk<Shape, sizeof(T), TransA, TransB, false>(
      p, [&](int warp, auto& store, const Place& place, unsigned& step) {
        const int row = warp / kGroupWarps * kGroupRows;
        const int steps = (place.k + kTerms - 1) / kTerms;
        if (row >= place.rows.count) return skip_steps(shared.ring, step, steps, p.cluster);
        Slab<Shape::kCols> sums{};
        for (int done = 0; done < steps; ++done, ++step) {
          shared.ring.wait(step);
          start_group(
              [&] {
#pragma unroll
                for (const auto& [a, b] : shared.stages[step % Shape::kStages]) {
#pragma unroll
                  for (int i = 0; i < kBoxBytes / kStepBytes; ++i)
                    start_product<T, kLeft, kRight>(sums, operand_in<kLeft>(a, row, i),
                                                    operand_in<kRight>(b, 0, i));
                }
              },
              sums);
          wait_for_groups<1>();
          if (done > 0) shared.ring.release(step - 1, p.cluster);
        }
        wait_for_groups<0>(sums);
        if (steps > 0) shared.ring.release(step - 1, p.cluster);
        finish_tile<T, Shape>(p, place, warp, store, sums);
      });
}

template <bool TransA, bool TransB, class... Shapes>
bool launch_cheapest(const Call& call, const ProductOperands& o) {
  bool is_mapped = false;
  with_cheapest<Shapes...>(o, [&]<class Shape>(Shape) {
    const Walk p = walk_of<Shape>(o);
    is_mapped = p.is_mapped;
    if (!is_mapped) return;
    with_half_storage(call, [&]<class T>() {
      launch_with_layout<typename Shape::Shared>(call, dense_kernel<T, Shape, TransA, TransB>,
                                                 launch_of<Shape>(p), p);
    });
  });
  return is_mapped;
}

}  // namespace

bool run_dense(const Call& call, const ProductOperands& o) {
  if (o.trans_a) {
    return (o.trans_b ? launch_cheapest<true, true, Small, Wide>
                      : launch_cheapest<true, false, Small, Wide, Square>)(call, o);
  }
  return (o.trans_b ? launch_cheapest<false, true, Thin, Small, Flat, Wide, Medium, Square>
                    : launch_cheapest<false, false, Small, Flat, Wide, Square>)(call, o);
}

}  // namespace kassay::cuda::sm90
