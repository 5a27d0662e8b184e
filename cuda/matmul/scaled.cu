// Products of bytes. i8 goes to the integer tensor cores. sm_80 has none for fp8, so e4m3 becomes
// f16 in registers, exactly: the odd bytes make one product and the even bytes another. Each group
// of terms is summed on its own, and then scaled and added.
//
// Reference: reference/matmul/matmul.hpp
// Contract: contracts/ops/matmul/matmul.cpp
// Check: kassay check scaled_matmul

#include "cuda/matmul/sm90/launchers.cuh"
#include "cuda/matmul/tiles.cuh"

namespace kassay::cuda {
namespace {

using Large = ProductTiling<2, 4, 4, 32, 64, 1>;
using Small = ProductTiling<1, 4, 1, 16, 128, 4>;

// The terms of one instruction for i8.
constexpr int kStep = 32;
// So many products of two i8 fit an i32.
constexpr Size kLongestGroup = 65536;

struct Scaled {
  ByteMatrix a, b;
  Scales a_scale, b_scale;
  Result y;
  int group;
};

template <class Shape, int Rows>
using ByteFeed = TileFeed<Rows, Shape::kDepth, Shape::kThreads, false>;

// The bits of `sums` are integers.
__device__ void multiply_integers(Sums& sums, const Fragment& a, const Fragment& b, int which) {
  auto bits = __builtin_bit_cast(Fragment, sums);
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, "
      "%9}, {%0, %1, %2, %3};"
      : "+r"(bits[0]), "+r"(bits[1]), "+r"(bits[2]), "+r"(bits[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * which]), "r"(b[2 * which + 1]));
  sums = __builtin_bit_cast(Sums, bits);
}

__device__ Fragment as_halves(const Fragment& bytes, int shift) {
  return generate<4>([&](int i) { return odd_e4m3_as_halves(bytes[i] << shift); });
}

template <class Shape, bool Integers>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    scaled_kernel(Scaled p, TileOrder order) {
  constexpr int kSlabs = Shape::kSlabs;
  constexpr int kBlocks = Shape::kWarpCols / 8;
  const uint2 tile = order.own();
  const int row = tile.x * Shape::kRows + Shape::warp_row();
  const int col = tile.y * Shape::kCols + Shape::warp_col();
  const int k = p.a.bytes;
  Panel<kSlabs, Shape::kWarpCols> sums{};
  Panel<kSlabs, Shape::kWarpCols> of_group{};
  int group_end = p.group;

  const auto add_group = [&](int term) {
    const auto of_cols = generate<2 * kBlocks>([&](int j) {
      return p.b_scale.of(min(col + j / 2 * 8 + 2 * lane_place() + j % 2, p.b.rows - 1), term);
    });
    const auto of_rows = generate<2 * kSlabs>([&](int i) {
      return (Integers ? 1 : 0x1p16F) *
             p.a_scale.of(min(row + row_in_panel(i / 2, i % 2), p.a.rows - 1), term);
    });
    for_each_sum<kSlabs, Shape::kWarpCols>([&](int slab, int half, int block, int index) {
      float& part = of_group[slab][block][index];
      float& sum = sums[slab][block][index];
      sum = fmaf(
          (Integers ? static_cast<float>(__float_as_int(part)) : part) * of_rows[2 * slab + half],
          of_cols[2 * block + index % 2], sum);
      part = 0;
    });
  };
  const auto multiply = [&](int first, char* left, char* right) {
    using Matrix = SharedMatrix<__half, Shape::kDepth / 2>;
    const Matrix as = Matrix{reinterpret_cast<__half*>(left)}.from_row(Shape::warp_row());
    const Matrix bs = Matrix{reinterpret_cast<__half*>(right)}.from_row(Shape::warp_col());
#pragma unroll 1
    for (int term = 0; term < Shape::kDepth && first + term < k; term += kStep) {
      const auto own = generate<kSlabs>([&](int slab) { return as.left(16 * slab, term / 2); });
      const auto other = generate<kBlocks / 2>(
          [&](int pair) { return bs.right_of_transpose(16 * pair, term / 2); });
#pragma unroll
      for (int shift = 0; shift < (Integers ? 1 : 16); shift += 8) {
#pragma unroll
        for (int index = 0; index < kSlabs * kBlocks; ++index) {
          const int slab = index / kBlocks;
          const int block = index % kBlocks;
          if constexpr (Integers) {
            multiply_integers(of_group[slab][block], own[slab], other[block / 2], block % 2);
          } else {
            multiply_add<__half>(of_group[slab][block], as_halves(own[slab], shift),
                                 as_halves(other[block / 2], shift), block % 2);
          }
        }
      }
      if (first + term + kStep < min(group_end, k)) continue;
      add_group(first + term);
      group_end += p.group;
    }
  };
  for_each_stage<Shape::kDepth>(k, ByteFeed<Shape, Shape::kRows>(p.a, tile.x * Shape::kRows, 0),
                                ByteFeed<Shape, Shape::kCols>(p.b, tile.y * Shape::kCols, 0),
                                multiply);
  p.y.store(sums, row, p.a.rows - row, col);
}

template <class Shape>
void launch_scaled(const Call& call, const Scaled& p, bool integers) {
  const TileOrder order = order_of<Shape>(ceil_div(p.a.rows, Shape::kRows), p.b.rows);
  launch_with_shared<kStages *
                     kStageBytes<ByteFeed<Shape, Shape::kRows>, ByteFeed<Shape, Shape::kCols>>>(
      call, integers ? scaled_kernel<Shape, true> : scaled_kernel<Shape, false>, order.blocks(),
      Shape::kThreads, p, order);
}

void scaled_matmul(const kassay_scaled_matmul_args& args, Call& call) {
  const Tensor a = call.input("a", args.a, {kAny, kAny}, {.type = Type::quantized});
  if (a.type == Type::e5m2) refuse("a must be e4m3 or i8");
  const Tensor b = call.input("b", args.b, {kAny, a.cols}, {.type = Type::quantized});
  const Size group_size = setting("group_size", args.group_size, kStep, kLongestSide);
  const Scales a_scale(a, "a_scaling", args.a_scaling, group_size, kStep, [&](Shape shape) {
    return call.input("a_scale", args.a_scale, shape, {.type = Type::f32});
  });
  const Scales b_scale(b, "b_scaling", args.b_scaling, group_size, kStep, [&](Shape shape) {
    return call.input("b_scale", args.b_scale, shape, {.type = Type::f32});
  });
  const Tensor bias = call.input("bias", args.bias, {b.rows}, {.optional = true});
  const Tensor y = in_halves(call.output("y", args.y, {a.rows, b.rows}));
  const bool is_grouped = a_scale.is_grouped || b_scale.is_grouped;
  const Size group = !is_grouped ? kLongestGroup : group_size <= kLongestGroup ? group_size : kStep;
  const Scaled p{{a, a.rows}, {b, b.rows}, a_scale, b_scale, {y, bias}, static_cast<int>(group)};
  if (!call.ready()) return;
  if (a.type == Type::e4m3 && args.b_scaling != KASSAY_PER_GROUP &&
      (!is_grouped || group_size == sm90::kPromotedTerms) && a.cols > 0 && is_hopper()) {
    return sm90::run_e4m3(call, {a, b, bias, y, 1, a.rows, b.rows, a.cols, false, true}, a_scale,
                          b_scale);
  }
  (fills_large_tiles(a.rows, b.rows) ? launch_scaled<Large>
                                     : launch_scaled<Small>)(call, p, a.type == Type::i8);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(scaled_matmul)
