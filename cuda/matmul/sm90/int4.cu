// Products with 4-bit weights on Hopper. Only the left operand of a product can come from
// registers, so this computes the transpose of y: a consumer unpacks 64 columns of weights as its
// rows, and the tokens of a are its columns.
//
// Unpacking sets the pace, and few columns would leave most multiprocessors with none to do. So a
// long sum is cut into two segments, by n and k alone, whose sums are then added. Either a pair of
// blocks take one each, or one block takes them in turn, with the same bits.
//
// Check: kassay check matmul_int4

#include "cuda/matmul/sm90/int4_consumer.cuh"

namespace kassay::cuda::sm90 {
namespace {

using namespace nibbles;

// The terms of the first segment, which is whole stages of any tiling.
Size segment_of(const ProductOperands& o) {
  constexpr Size kLongestStage = 256;
  const bool is_cut = o.n <= 8192 && o.k >= std::min<Size>(4 * o.n, 4096);
  return ceil_div(o.k, (is_cut ? 2 : 1) * kLongestStage) * kLongestStage;
}

template <class Shape>
__device__ __forceinline__ void produce(const Packed& p, typename Shape::Shared& shared) {
  const int weight_bytes =
      sizeof(Shape::Stage::words) +
      p.scales.rows * (2 * Shape::kCols + (p.zeros.data != nullptr ? Shape::kCols / 2 : 0));
  unsigned step = 0;
  for (unsigned index = p.first_tile(); p.has_tile(index); index += gridDim.x) {
    const int2 corner = p.corner_of<Shape>(index);
    const int token = corner.x;
    const int col = corner.y;
    const Boxes& a = token + Shape::kTokens < p.m ? p.a : p.last_of_a;
    const int bytes = a.rows * 2 * Shape::kTerms + weight_bytes;
    Window groups = Window{0, p.groups}.after(p.first_term() / p.group_size);
    int group_end = (groups.first + 1) * p.group_size;
    for (int term = p.first_term(); term < p.end_of_terms(); term += Shape::kTerms, ++step) {
      auto& stage = shared.stages[step % Shape::kStages];
      for (; group_end <= term; group_end += p.group_size) groups = groups.after(1);
      fill(shared.ring.acquire(step), p.is_mapped, bytes, [&](auto mover) {
        mover.tile(stage.words, p.words, Window{0, p.k / 8}.after(term / 8), 4 * col);
        mover.tile(stage.scales, p.scales, groups, 2 * col);
        if (p.zeros.data != nullptr) mover.tile(stage.zeros, p.zeros, groups, col / 2);
        mover.tile(stage.a, a, Window{0, p.m}.after(token), 2 * term);
      });
    }
  }
}

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    int4_kernel(const __grid_constant__ Packed p) {
  auto& shared = shared_as<typename Shape::Shared>();
  if (threadIdx.x == 0) {
    prefetch_map(p.words);
    prefetch_map(p.scales);
    prefetch_map(p.zeros);
    prefetch_map(p.m > Shape::kTokens ? p.a : p.last_of_a);
    shared.ring.initialise(Shape::kWarps, p.is_mapped);
  }
  publish_rings();
  // A launch for later columns needs nothing from the first, but must not end before it.
  if (p.first_col == 0) let_next_kernel_start();
  Shape::split([&] { produce<Shape>(p, shared); },
               [&](int warp) { consume<T, Shape>(p, shared, warp); });
  if (p.first_col > 0) wait_for_last_kernel();
}

template <class Shape>
void launch_int4(const Call& call, const ProductOperands& o, const Int4Weights& weights,
                 const Part& part) {
  const int groups_in_stage =
      weights.group_size % Shape::kTerms == 0
          ? 1
          : ceil_div(Shape::kTerms, weights.group_size) + (Shape::kTerms % weights.group_size != 0);
  const Boxes a(o.a, std::clamp<Size>(o.m, 1, Shape::kTokens));
  const Size last_rows = o.m % Shape::kTokens;
  const Boxes last_of_a = last_rows > 0 && last_rows < a.rows ? Boxes(o.a, last_rows) : a;
  const Boxes words(o.b, Shape::kTerms / 8, 1, {4 * Shape::kCols});
  const Boxes scales(weights.scales, groups_in_stage, 1, {2 * Shape::kCols});
  const Boxes zeros(weights.zeros, groups_in_stage, 1, {Shape::kCols / 2});
  const TileOrder order = order_of<Shape>(ceil_div(o.m, Shape::kTokens), part.cols);
  setting("the number of tiles of y", order.blocks(), 0, INT32_MAX);
  const unsigned cluster = Shape::is_in_pairs(part) ? 2 : 1;
  const Packed p{a,
                 last_of_a,
                 words,
                 scales,
                 zeros,
                 Result(o.y, o.bias),
                 static_cast<int>(o.m),
                 static_cast<int>(o.n),
                 static_cast<int>(o.k),
                 static_cast<int>(weights.scales.rows),
                 weights.group_size,
                 order,
                 static_cast<int>(part.first_col),
                 static_cast<int>(part.segment),
                 cluster,
                 weights.zero_offset,
                 a.is_mapped && words.is_mapped && scales.is_mapped &&
                     (zeros.is_mapped || !weights.zeros.present)};
  with_half_storage(call, [&]<class T>() {
    launch_with_layout<typename Shape::Shared>(
        call, int4_kernel<T, Shape>,
        {.blocks = std::min(order.blocks() * cluster, Shape::kResident * multiprocessor_count()),
         .threads_x = Shape::kThreads,
         .cluster = cluster,
         .early = part.first_col > 0},
        p);
  });
}

using Large = Int4Tiling<256, 2, 64, 4, 1, 1, 232>;

template <class Body>
void with_best_tiling(const Part& part, Body body) {
  with_cheapest<Int4Tiling<8, 2, 256, 4, 2, 1>, Int4Tiling<8, 1, 256, 4, 2, 1>,
                Int4Tiling<16, 2, 256, 4, 2, 2>, Int4Tiling<16, 1, 256, 4, 2, 2>,
                Int4Tiling<32, 1, 256, 4, 2, 2>, Int4Tiling<64, 1, 256, 4, 1, 2>,
                Int4Tiling<128, 2, 128, 5, 1, 2, 232>, Int4Tiling<160, 2, 128, 4, 1, 2, 232>,
                Int4Tiling<192, 2, 128, 3, 1, 2, 232>, Large>(part, body);
}

double least_cost(const Part& part) {
  double cost = 0;
  with_best_tiling(part, [&]<class Shape>(Shape) { cost = Shape::cost(part); });
  return cost;
}

}  // namespace

// Where large tiles would leave much of the card idle in their last round, a second launch takes
// those columns in smaller ones.
void run_int4(const Call& call, const ProductOperands& o, const Int4Weights& weights) {
  constexpr double kLaunchCycles = 3000;
  Part rest{o.m, o.k, segment_of(o), 0, o.n};
  const Size in_full_rounds = Large::tiles(rest) / multiprocessor_count() * multiprocessor_count();
  const Size cut = in_full_rounds / std::max<Size>(ceil_div(o.m, Large::kTokens), 1) * Large::kCols;
  const Part first{o.m, o.k, rest.segment, 0, cut};
  const Part second{o.m, o.k, rest.segment, cut, o.n - cut};
  if (cut > 0 && cut < o.n &&
      (least_cost(rest) - Large::cost(first) - least_cost(second)) * o.k / 16 > kLaunchCycles) {
    launch_int4<Large>(call, o, weights, first);
    rest = second;
  }
  with_best_tiling(rest, [&]<class Shape>(Shape) { launch_int4<Shape>(call, o, weights, rest); });
}

}  // namespace kassay::cuda::sm90
