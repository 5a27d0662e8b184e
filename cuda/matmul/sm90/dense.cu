// Products of halves on Hopper. No sum is split, so few rows get narrow tiles, which give every
// multiprocessor a share of b.
//
// Check: kassay check grouped_matmul matmul

#include "cuda/matmul/sm90/walk.cuh"

namespace kassay::cuda::sm90 {
namespace {

template <int Rows, int Cols, int Slices, int Stages, int Buffers = 2>
struct Dense : Tiling<Rows, Cols, Slices, Stages, Buffers> {
  // Cycles for each slice of terms, as measured on an H200. A tile needs the tensor cores for 2
  // cycles a column and consumer, and L2 for 2.15 a row of a box. Memory brings the whole card 18
  // rows of b in a cycle, or 15 to tall tiles that take the place of those that stream it.
  // Each slice costs 64 more, which favours wide tiles.
  static double cost(const ProductOperands& o) {
    const bool is_grouped = o.groups.bounds != nullptr;
    const Size down = std::min(o.tiles_down(Rows), is_grouped ? o.m : INT64_MAX);
    const Size tiles = down * ceil_div(o.n, Cols);
    const double own =
        std::max(2.0 * Dense::kConsumers * Cols, 2.15 * (std::min<Size>(o.m, Rows) + Cols));
    const double sharing = std::max<Size>(ceil_div(o.m, Rows), 1);
    const int rate = Rows > kGroupRows && o.m <= kGroupRows ? 15 : 18;
    const double of_memory = is_grouped ? 0 : std::min<Size>(o.n, Cols) / sharing / rate;
    const auto round = [&](Size blocks) {
      return blocks > 0 ? std::max(own, blocks * of_memory) + 64 : 0;
    };
    const Size at_once = multiprocessor_count();
    return tiles / at_once * round(at_once) + round(tiles % at_once);
  }
};

using Wide = Dense<128, 256, 1, 4>;
using Square = Dense<128, 128, 1, 6>;
using Flat = Dense<64, 128, 2, 4>;
using Small = Dense<64, 64, 2, 6>;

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
  if (!o.trans_b) return launch_cheapest<false, false, Small, Flat, Wide, Square>(call, o);
  // Linear layers get more widths, so that their last round of tiles leaves less of the card idle.
  return launch_cheapest<false, true, Dense<32, 64, 2, 8>, Dense<32, 32, 4, 6, 1>, Small,
                         Dense<64, 96, 2, 5>, Flat, Wide, Dense<128, 224, 1, 4>,
                         Dense<128, 192, 1, 5, 1>, Dense<128, 160, 1, 5>, Square,
                         Dense<128, 96, 1, 7, 1>>(call, o);
}

}  // namespace kassay::cuda::sm90
