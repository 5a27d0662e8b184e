// Weights stay packed as far as the registers. Of 32 terms, lane 4g + t has word t of column g, and
// the same eight terms of its rows of a. One mask takes codes j and j + 4 out of the word as a pair
// of halves, so a's terms are paired in that way too.
//
// Reference: reference/matmul/matmul.hpp
// Contract: contracts/ops/matmul/matmul.cpp
// Check: kassay check matmul_int4

#include "cuda/matmul/sm90/launchers.cuh"
#include "cuda/matmul/tiles.cuh"

namespace kassay::cuda {
namespace {

using Large = ProductTiling<1, 4, 4, 32, 64, 2>;
using Small = ProductTiling<1, 4, 1, 16, 128, 4>;

constexpr int kStep = 32;

struct Packed {
  ByteMatrix a, b;
  View<const std::uint16_t> scales;
  View<const std::uint32_t> zeros;
  Result y;
  int n, groups, group_size;
  std::uint32_t zero_offset;
};

// The paddings suit loads of 16 bytes from two rows, and of a word from four.
template <class Shape>
using TermFeed = TileFeed<Shape::kRows, 2 * Shape::kDepth, Shape::kThreads, false, 64>;
template <class Shape>
using WordFeed = TileFeed<Shape::kDepth / 8, 4 * Shape::kCols, Shape::kThreads, true, 32>;

// One column's scale and zero in one group.
struct Column {
  std::uint32_t scale, zeros;

  // A code in the fraction of 1024 or 128 adds itself to that, so only the product rounds.
  template <class T>
  __device__ Fragment weights(std::uint32_t word, std::uint32_t zero_offset) const {
    using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
    using Raw = std::conditional_t<std::is_same_v<T, __half>, __half2_raw, __nv_bfloat162_raw>;
    constexpr std::uint32_t kBase = std::is_same_v<T, __half> ? 0x64006400 : 0x43004300;
    const auto pair = [](std::uint32_t bits) -> Pair { return __builtin_bit_cast(Raw, bits); };
    const std::uint32_t zero = ((zeros >> 4 * lane_group() & 15) + zero_offset) * 0x10001 + kBase;
    return generate<4>([&](int j) {
      const Raw weight = __hmul2(__hsub2(pair((word >> 4 * j & 0x000f000f) | kBase), pair(zero)),
                                 pair(scale * 0x10001));
      return __builtin_bit_cast(std::uint32_t, weight);
    });
  }
};

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    int4_kernel(Packed p, TileOrder order) {
  constexpr int kSlabs = Shape::kSlabs;
  constexpr int kBlocks = Shape::kWarpCols / 8;
  const uint2 tile = order.own();
  const int row = tile.x * Shape::kRows;
  const int col = tile.y * Shape::kCols + Shape::warp_col();
  const int k = p.a.bytes / 2;
  const auto columns_in = [&](int group) {
    return generate<kBlocks>([&](int block) {
      const int own = col + 8 * block + lane_group();
      if (group >= p.groups || own >= p.n) return Column{};
      return Column{*p.scales.at(group, own), p.zeros ? *p.zeros.at(group, own / 8) : 0};
    });
  };
  int group = 0;
  auto columns = columns_in(0);
  auto next = columns_in(1);

  Panel<kSlabs, Shape::kWarpCols> sums{};
  const auto multiply = [&](int first, const char* left, const char* right) {
#pragma unroll
    for (int term = 0; term < Shape::kDepth; term += kStep) {
      if (first + term == (group + 1) * p.group_size) {
        columns = next;
        next = columns_in(++group + 1);
      }
      const auto* const words = reinterpret_cast<const std::uint32_t*>(
                                    right + (term / 8 + lane_place()) * WordFeed<Shape>::kPitch) +
                                Shape::warp_col() + lane_group();
      const auto weights = generate<kBlocks>([&](int block) {
        return columns[block].template weights<T>(words[8 * block], p.zero_offset);
      });
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        const auto [upper, lower] =
            generate<2>([&](int half) {
              return *reinterpret_cast<const uint4*>(
                  left + row_in_panel(slab, half) * TermFeed<Shape>::kPitch + 2 * term +
                  kPackBytes * lane_place());
            }).items;
        const auto paired = [](std::uint32_t a, std::uint32_t b, std::uint32_t c, std::uint32_t d) {
          return Fragment{{__byte_perm(a, b, 0x5410), __byte_perm(c, d, 0x5410),
                           __byte_perm(a, b, 0x7632), __byte_perm(c, d, 0x7632)}};
        };
        const Fragment early = paired(upper.x, upper.z, lower.x, lower.z);
        const Fragment late = paired(upper.y, upper.w, lower.y, lower.w);
#pragma unroll
        for (int block = 0; block < kBlocks; ++block) {
          multiply_add<T>(sums[slab][block], early, weights[block], 0);
          multiply_add<T>(sums[slab][block], late, weights[block], 1);
        }
      }
    }
  };
  for_each_stage<Shape::kDepth>(k, TermFeed<Shape>(p.a, row, 0),
                                WordFeed<Shape>(p.b, 0, 4 * tile.y * Shape::kCols), multiply);
  p.y.store(sums, row, p.a.rows - row, col);
}

template <class Shape>
void launch_int4(const Call& call, const Packed& p) {
  const TileOrder order = order_of<Shape>(ceil_div(p.a.rows, Shape::kRows), p.n);
  with_half_storage(call, [&]<class T>() {
    launch_with_shared<kStages * kStageBytes<TermFeed<Shape>, WordFeed<Shape>>>(
        call, int4_kernel<T, Shape>, order.blocks(), Shape::kThreads, p, order);
  });
}

void matmul_int4(const kassay_matmul_int4_args& args, Call& call) {
  const Tensor a = in_halves(call.input("a", args.a, {kAny, kAny}));
  if (a.cols % 8 != 0) refuse("a needs a multiple of 8 columns");
  const Tensor b = call.input("b", args.b, {a.cols / 8, kAny}, {.type = Type::u4});
  if (b.cols % 8 != 0) refuse("b needs a multiple of 8 columns");
  const Size group_size = setting("group_size", args.group_size, kStep, kLongestSide);
  if (group_size % kStep != 0) refuse("group_size must be a multiple of %d", kStep);
  const Size groups = ceil_div(a.cols, group_size);
  const Tensor scales = call.input("scales", args.scales, {groups, b.cols});
  const Tensor zeros =
      call.input("zeros", args.zeros, {groups, b.cols / 8}, {.type = Type::u4, .optional = true});
  const Tensor bias = call.input("bias", args.bias, {b.cols}, {.optional = true});
  const Tensor y = call.output("y", args.y, {a.rows, b.cols});
  const Packed p{{a, a.rows},
                 {b, b.rows},
                 scales,
                 zeros,
                 {y, bias},
                 static_cast<int>(b.cols),
                 static_cast<int>(groups),
                 static_cast<int>(group_size),
                 !zeros.present          ? 8U
                 : args.plain_zeros != 0 ? 0U
                                         : 1U};
  if (!call.ready()) return;
  if (is_hopper()) {
    return sm90::run_int4(call, {a, b, bias, y, 1, a.rows, b.cols, a.cols},
                          {scales, zeros, p.group_size, p.zero_offset});
  }
  (a.rows > 32 && b.cols > 64 ? launch_int4<Large> : launch_int4<Small>)(call, p);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(matmul_int4)
