// Products with 4-bit weights on Hopper. Only the left operand of a product can come from
// registers, so this computes the transpose of y: a consumer unpacks 64 columns of weights as its
// rows, and the tokens of a are its columns.
//
// Lane 4g + t has columns 2g and 2g + 1 of its warp's 16, and byte t of each of their words.
//
// Check: kassay check matmul_int4

#include "cuda/matmul/sm90/launchers.cuh"
#include "cuda/matmul/tiles.cuh"
#include "cuda/sm90/fill.cuh"
#include "cuda/sm90/wgmma.cuh"

namespace kassay::cuda::sm90 {
namespace {

constexpr int kSliceTerms = 64;
constexpr int kLeastGroup = 32;

// `Resident` blocks share a multiprocessor, so that some unpack while others multiply.
template <int Tokens, int Consumers, int Stages, int Resident, int Registers = 0>
struct Int4Tiling : Roles<Consumers, Registers> {
  static constexpr int kTokens = Tokens;
  static constexpr int kCols = Consumers * kGroupRows;
  static constexpr int kSlices = 2;
  static constexpr int kTerms = kSlices * kSliceTerms;
  static constexpr int kStages = Stages;
  static constexpr int kResident = Resident;
  // That the terms of a stage may belong to.
  static constexpr int kGroups = kTerms / kLeastGroup;

  struct alignas(1024) Stage {
    Tile<Tokens, kSlices * kBoxBytes> a;
    Tile<kTerms / 8, 4 * kCols> words;
    Tile<8, 2 * kCols> scales;
    Tile<8> zeros;
  };
  struct Shared {
    Stage stages[Stages];
    Ring<Stages> ring;
  };

  // Cycles for a stage, as measured on an H200: of a block alone, or of all that a multiprocessor
  // has.
  static Size cost(const ProductOperands& o) {
    const Size blocks =
        ceil_div(o.tiles_down(Tokens) * ceil_div(o.n, kCols), multiprocessor_count());
    return std::max<Size>(650 + 6 * Tokens, blocks * Consumers * (400 + 3 * Tokens));
  }
};

struct Packed {
  Boxes a, words, scales, zeros;
  Result y;
  int m, n, k, groups, group_size;
  unsigned tiles_down;
  std::uint32_t zero_offset;
  bool is_mapped;
};

// One column's scale and zero in one group.
template <class T>
class Column {
 public:
  Column() = default;
  __device__ Column(std::uint32_t scale, std::uint32_t zero)
      : scale_(scale * 0x10001), zero_(zero * 0x10001 + kBase) {}

  // The two codes of the lane's byte. A code in the fraction of 1024 or 128 adds itself to that, so
  // only the product rounds.
  __device__ std::uint32_t weights(std::uint32_t word) const {
    const std::uint32_t spread = __byte_perm(word, 0, 0x4440 + lane_place()) * 0x1001;
    std::uint32_t codes;
    asm("lop3.b32 %0, %1, 0x000f000f, %2, 0xea;" : "=r"(codes) : "r"(spread), "r"(kBase));
    return __builtin_bit_cast(std::uint32_t,
                              Raw(__hmul2(__hsub2(pair(codes), pair(zero_)), pair(scale_))));
  }

 private:
  static constexpr bool kIsF16 = std::is_same_v<T, __half>;
  static constexpr std::uint32_t kBase = kIsF16 ? 0x64006400 : 0x43004300;
  using Pair = std::conditional_t<kIsF16, __half2, __nv_bfloat162>;
  using Raw = std::conditional_t<kIsF16, __half2_raw, __nv_bfloat162_raw>;

  __device__ static Pair pair(std::uint32_t bits) { return __builtin_bit_cast(Raw, bits); }

  std::uint32_t scale_, zero_;
};

template <class Value, int Rows, int Bytes>
__device__ Value read(const Tile<Rows, Bytes>& tile, int row, int byte) {
  return *reinterpret_cast<const Value*>(tile.strips[byte / kBoxBytes] +
                                         swizzled(row, byte % kBoxBytes));
}

template <class Shape>
__device__ __forceinline__ void produce(const Packed& p, typename Shape::Shared& shared, int token,
                                        int col) {
  const int bytes = Shape::kSlices * p.a.rows * kBoxBytes + sizeof(Shape::Stage::words) +
                    p.scales.rows * (2 * Shape::kCols + (p.zeros.data != nullptr ? kBoxBytes : 0));
  Window groups{0, p.groups};
  for (int step = 0, group_end = p.group_size; step * Shape::kTerms < p.k; ++step) {
    auto& stage = shared.stages[step % Shape::kStages];
    const int term = step * Shape::kTerms;
    for (; group_end <= term; group_end += p.group_size) groups = groups.after(1);
    fill(shared.ring.acquire(step), p.is_mapped, bytes, [&](auto mover) {
      mover.tile(stage.words, p.words, Window{0, p.k / 8}.after(term / 8), 4 * col);
      mover.tile(stage.scales, p.scales, groups, 2 * col);
      mover.tile(stage.a, p.a, Window{0, p.m}.after(token), 2 * term);
      if (p.zeros.data != nullptr) mover.tile(stage.zeros, p.zeros, groups, col / 2);
    });
  }
}

template <class T, class Shape>
__device__ __forceinline__ void consume(const Packed& p, typename Shape::Shared& shared, int token,
                                        int col, int warp) {
  const int own = 16 * warp + 2 * lane_group();
  Slab<Shape::kTokens> sums{};
  Array<Column<T>, 2> columns;
  Array<Array<Fragment, kSliceTerms / 16>, Shape::kSlices> weights;
  int group_end = 0;
  pin(sums);
  for (int step = 0; step * Shape::kTerms < p.k; ++step) {
    const auto& stage = shared.stages[step % Shape::kStages];
    shared.ring.wait(step);
    const auto words = generate<Shape::kTerms / 8>(
        [&](int row) { return read<uint2>(stage.words, row, 4 * own); });
    // The first of the stage's rows of scales may be that of the last stage's last group.
    int group = group_end > step * Shape::kTerms;
    Array<Array<Column<T>, 2>, Shape::kGroups> of_runs;
#pragma unroll
    for (int run = 0; run < Shape::kGroups; ++run) {
      if (step * Shape::kTerms + run * kLeastGroup == group_end) {
        const auto scales = read<std::uint32_t>(stage.scales, group, 2 * own);
        const std::uint32_t zeros =
            p.zeros.data != nullptr ? read<std::uint8_t>(stage.zeros, group, own / 2) : 0;
        columns = {{{scales & 0xffff, (zeros & 15) + p.zero_offset},
                    {scales >> 16, (zeros >> 4) + p.zero_offset}}};
        ++group;
        group_end += p.group_size;
      }
      of_runs[run] = columns;
    }
    __syncwarp();
    // A slice is unpacked while the one before is multiplied.
#pragma unroll
    for (int slice = 0; slice < Shape::kSlices; ++slice) {
      auto& unpacked = weights[slice];
      unpacked = generate<kSliceTerms / 16>([&](int i) {
        const int term = slice * kSliceTerms + 16 * i;
        const auto& [left, right] = of_runs[term / kLeastGroup].items;
        const uint2 early = words[term / 8];
        const uint2 late = words[term / 8 + 1];
        return Fragment{{left.weights(early.x), right.weights(early.y), left.weights(late.x),
                         right.weights(late.y)}};
      });
      start_group(
          [&] {
#pragma unroll
            for (int i = 0; i < kSliceTerms / 16; ++i)
              start_product<T>(sums, unpacked[i],
                               stage.a.along(0, slice * kBoxBytes + i * kStepBytes));
          },
          unpacked);
      wait_for_groups<1>();
      if (slice == 0 && step > 0) shared.ring.release(step - 1);
    }
  }
  wait_for_groups<0>(sums);

  if (col + own >= p.n) return;
  const float2 bias = p.y.biases_at(col + own);
#pragma unroll
  for (int index = 0; index < Shape::kTokens / 4; ++index) {
    const int row = token + index / 2 * 8 + 2 * lane_place() + index % 2;
    const Sums& block = sums[index / 2];
    if (row < p.m)
      p.y.store_pair(row, col + own,
                     rounded_pair<T>(block[index % 2] + bias.x, block[2 + index % 2] + bias.y));
  }
}

template <class T, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Shape::kResident)
    int4_kernel(const __grid_constant__ Packed p) {
  auto& shared = shared_as<typename Shape::Shared>();
  const uint2 tile = TileOrder{p.tiles_down, gridDim.x / p.tiles_down}.at(blockIdx.x, 8);
  const int token = tile.x * Shape::kTokens;
  const int col = tile.y * Shape::kCols;
  if (threadIdx.x == 0) {
    prefetch_map(p.words);
    prefetch_map(p.scales);
    prefetch_map(p.zeros);
    prefetch_map(p.a);
    shared.ring.initialise(Shape::kWarps, p.is_mapped);
  }
  publish_rings();
  Shape::split([&] { produce<Shape>(p, shared, token, col); },
               [&](int warp) { consume<T, Shape>(p, shared, token, col, warp); });
}

template <class Shape>
void launch_int4(const Call& call, const ProductOperands& o, const Int4Weights& weights) {
  const int groups_in_stage =
      weights.group_size % Shape::kTerms == 0
          ? 1
          : std::min<int>(ceil_div(Shape::kTerms, weights.group_size) + 1, Shape::kGroups);
  const Boxes a(o.a, std::clamp<Size>(o.m, 1, Shape::kTokens));
  const Boxes words(o.b, Shape::kTerms / 8);
  const Boxes scales(weights.scales, groups_in_stage);
  const Boxes zeros(weights.zeros, groups_in_stage);
  const TileOrder order = order_of<Shape>(ceil_div(o.m, Shape::kTokens), o.n);
  const Packed p{a,
                 words,
                 scales,
                 zeros,
                 Result(o.y, o.bias),
                 static_cast<int>(o.m),
                 static_cast<int>(o.n),
                 static_cast<int>(o.k),
                 static_cast<int>(weights.scales.rows),
                 weights.group_size,
                 order.down,
                 weights.zero_offset,
                 a.is_mapped && words.is_mapped && scales.is_mapped &&
                     (zeros.is_mapped || !weights.zeros.present)};
  with_half_storage(call, [&]<class T>() {
    launch_with_layout<typename Shape::Shared>(call, int4_kernel<T, Shape>,
                                               {order.blocks(), Shape::kThreads}, p);
  });
}

}  // namespace

void run_int4(const Call& call, const ProductOperands& o, const Int4Weights& weights) {
  with_cheapest<Int4Tiling<16, 1, 5, 4>, Int4Tiling<32, 1, 4, 3>, Int4Tiling<64, 1, 3, 3>,
                Int4Tiling<128, 2, 4, 1>, Int4Tiling<256, 2, 3, 1, 232>>(
      o, [&]<class Shape>(Shape) { launch_int4<Shape>(call, o, weights); });
}

}  // namespace kassay::cuda::sm90
