// Products with 4-bit weights on Hopper. Only the left operand of a product can come from
// registers, so this computes the transpose of y: a consumer unpacks 64 columns of weights as its
// rows, and the tokens of a are its columns.
//
// Lane 4g + t has columns 2g and 2g + 1 of its warp's 16, and byte t of each of their words.
//
// Unpacking sets the pace, and few columns would leave most multiprocessors with none to do. So a
// long sum is cut into two segments, by n and k alone, whose sums are then added. Either a pair of
// blocks take one each, or one block takes them in turn, with the same bits.
//
// Check: kassay check matmul_int4

#include "cuda/matmul/sm90/int4_column.cuh"
#include "cuda/matmul/sm90/launchers.cuh"
#include "cuda/matmul/tiles.cuh"
#include "cuda/sm90/fill.cuh"
#include "cuda/sm90/wgmma.cuh"

namespace kassay::cuda::sm90 {
namespace {

// The terms of a run have one scale, and are unpacked and multiplied together.
constexpr int kRunTerms = 32;

// The terms of the first segment, which is whole stages of any tiling.
Size segment_of(const ProductOperands& o) {
  constexpr Size kLongestStage = 256;
  const bool is_cut = o.n <= 8192 && o.k >= std::min<Size>(4 * o.n, 4096);
  return ceil_div(o.k, (is_cut ? 2 : 1) * kLongestStage) * kLongestStage;
}

// The columns of y that one launch computes.
struct Part {
  Size m, k, segment;
  Size first_col, cols;
};

// A stage has Terms, and Batch runs make one group of products.
template <int Tokens, int Consumers, int Terms, int Stages, int Resident, int Batch,
          int Registers = 0>
struct Int4Tiling : Roles<Consumers, Registers> {
  static constexpr int kTokens = Tokens;
  static constexpr int kCols = Consumers * kGroupRows;
  static constexpr int kTerms = Terms;
  static constexpr int kRuns = Terms / kRunTerms;
  static constexpr int kStages = Stages;
  static constexpr int kResident = Resident;
  static constexpr int kBatch = Batch;
  // Or the next stage would unpack into registers that a product still reads.
  static_assert(2 * Batch <= kRuns);
  static constexpr int kLaneTokens = Tokens / 4;
  // So few tokens take fewer instructions through mma.sync, which gives the same bits.
  static constexpr bool kByWarps = Tokens == 8;
  static_assert(!kByWarps || Batch == 1);
  // Groups that are multiples of this have a loop of their own, which reads fewer scales.
  static constexpr int kUsualSpan = std::min(Terms, 128);
  // A block that takes both segments keeps the first one's sums in registers, as far as they fit.
  static constexpr int kBlocks = Tokens / 8;
  static constexpr int kHeld = Tokens <= 128 ? kBlocks : 13;

  struct alignas(1024) Stage {
    Tile<Tokens, 2 * Terms> a;
    PlainTile<Terms / 8, 4 * kCols> words;
    PlainTile<kRuns, 2 * kCols> scales;
    PlainTile<kRuns, kCols / 2> zeros;
  };
  struct Shared {
    union {
      Stage stages[Stages];
      float2 sums[kLaneTokens][Consumers * kGroupThreads];
    };
    float4 earlier[std::max((kBlocks - kHeld) * Consumers * kGroupThreads, 1)];
    Ring<Stages, ReadBy::kThreads> ring;
  };

  static Size tiles(const Part& part) {
    return ceil_div(part.m, Tokens) * ceil_div(part.cols, kCols);
  }
  // Where all the pairs run at once.
  static bool is_in_pairs(const Part& part) {
    return part.segment < part.k && 2 * tiles(part) <= Resident * multiprocessor_count();
  }
  // Cycles for 16 terms, as measured on an H200. A consumer that is alone takes 12 more. A pair of
  // the largest tiles takes 11,000 in all to add its sums.
  static double cost(const Part& part) {
    const double cycles = std::max(36 + 0.31 * Tokens, 4 + 0.5 * Tokens);
    const int cluster = is_in_pairs(part) ? 2 : 1;
    const Size blocks = ceil_div(cluster * tiles(part), multiprocessor_count());
    const double adding = cluster > 1 && Tokens > 128 ? 11000.0 * 16 / part.k : 0;
    return adding +
           std::max(ceil_div(blocks, Resident) * (cycles + 12), blocks * Consumers * cycles) /
               cluster;
  }
};

struct Packed {
  Boxes a, words, scales, zeros;
  Result y;
  int m, n, k, groups, group_size;
  TileOrder order;
  int first_col;
  int segment;  // its terms
  unsigned cluster;
  std::uint32_t zero_offset;
  bool is_mapped;

  // The block's terms, and its tiles. A pair of blocks has only one.
  __device__ int first_term() const { return (blockIdx.x & (cluster - 1)) * segment; }
  __device__ int end_of_terms() const { return cluster > 1 ? min(first_term() + segment, k) : k; }
  __device__ unsigned first_tile() const { return blockIdx.x >> cluster / 2; }
  __device__ bool has_tile(unsigned index) const { return index < order.down * order.across; }
  // {token, column}
  template <class Shape>
  __device__ int2 corner_of(unsigned index) const {
    const uint2 tile = order.at(index, 2048 / Shape::kTokens);
    return {static_cast<int>(tile.x * Shape::kTokens),
            first_col + static_cast<int>(tile.y * Shape::kCols)};
  }
};

template <class Shape>
__device__ __forceinline__ void produce(const Packed& p, typename Shape::Shared& shared) {
  const int bytes =
      p.a.rows * 2 * Shape::kTerms + sizeof(Shape::Stage::words) +
      p.scales.rows * (2 * Shape::kCols + (p.zeros.data != nullptr ? Shape::kCols / 2 : 0));
  unsigned step = 0;
  for (unsigned index = p.first_tile(); p.has_tile(index); index += gridDim.x) {
    const int2 corner = p.corner_of<Shape>(index);
    const int token = corner.x;
    const int col = corner.y;
    Window groups = Window{0, p.groups}.after(p.first_term() / p.group_size);
    int group_end = (groups.first + 1) * p.group_size;
    for (int term = p.first_term(); term < p.end_of_terms(); term += Shape::kTerms, ++step) {
      auto& stage = shared.stages[step % Shape::kStages];
      for (; group_end <= term; group_end += p.group_size) groups = groups.after(1);
      fill(shared.ring.acquire(step), p.is_mapped, bytes, [&](auto mover) {
        mover.tile(stage.words, p.words, Window{0, p.k / 8}.after(term / 8), 4 * col);
        mover.tile(stage.scales, p.scales, groups, 2 * col);
        if (p.zeros.data != nullptr) mover.tile(stage.zeros, p.zeros, groups, col / 2);
        mover.tile(stage.a, p.a, Window{0, p.m}.after(token), 2 * term);
      });
    }
  }
}

// What a lane has of a run, for its two columns.
struct PackedRun {
  Array<uint2, kRunTerms / 8> words;
  std::uint32_t scales, zeros;
};

// The sums of one segment, where groups are multiples of Span. A warp may be alone on its
// scheduler, so it reads each run while it unpacks the one before, with no branch between.
template <class T, class Shape, int Span>
__device__ __forceinline__ void multiply(const Packed& p, typename Shape::Shared& shared, int own,
                                         int first, unsigned& step, Slab<Shape::kTokens>& sums) {
  // The shuffle tells the compiler that all lanes agree, which keeps descriptors out of registers.
  const unsigned first_step = step = __shfl_sync(kAllLanes, step, 0);
  const unsigned last_step = step + (min(p.segment, p.k - first) - 1) / Shape::kTerms;
  int group = 0;  // in its stage
  int left_in_group = p.group_size - first % p.group_size;
  const auto read = [&](unsigned from, int run) {
    const auto& stage = shared.stages[from % Shape::kStages];
    if (run == 0) {
      shared.ring.wait(from);
      group = 0;
    }
    PackedRun packed{generate<kRunTerms / 8>([&](int row) {
      return stage.words.template read<uint2>(run * kRunTerms / 8 + row, 4 * own);
    })};
    if (run * kRunTerms % Span == 0) {
      packed.scales = stage.scales.template read<std::uint32_t>(group, 2 * own);
      if (p.zeros.data != nullptr)
        packed.zeros = stage.zeros.template read<std::uint8_t>(group, own / 2);
      group += left_in_group == Span;
      left_in_group = left_in_group == Span ? p.group_size : left_in_group - Span;
    }
    return packed;
  };
  const auto finish = [&] {
    if constexpr (!Shape::kByWarps) wait_for_groups<0>(sums);
    shared.ring.release(last_step);
    step = last_step + 1;
  };

  PackedRun next = read(step, 0);
  Column<T> left, right;
#pragma unroll 1
  for (; step <= last_step; ++step) {
    const auto& a = shared.stages[step % Shape::kStages].a;
    Array<Fragment, 2 * Shape::kBatch> weights;
#pragma unroll
    for (int run = 0; run < Shape::kRuns; ++run) {
      const auto [words, scales, zeros] = next;
      next = run + 1 < Shape::kRuns ? read(step, run + 1) : read(min(step + 1, last_step), 0);
      if (run * kRunTerms % Span == 0) {
        left = {__byte_perm(scales, 0, 0x1010), (zeros & 15) + p.zero_offset};
        right = {__byte_perm(scales, 0, 0x3232), (zeros >> 4) + p.zero_offset};
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint2 early = words[2 * i];
        const uint2 late = words[2 * i + 1];
        weights[run % Shape::kBatch * 2 + i] =
            Fragment{{left.weights(early.x), right.weights(early.y), left.weights(late.x),
                      right.weights(late.y)}};
      }
      if ((run + 1) % Shape::kBatch != 0) continue;
      if constexpr (Shape::kByWarps) {
        const Fragment tokens =
            load_blocks(shared_address(a.strips[run / 2]) +
                        swizzled(lane_index() % 8, run % 2 * 64 + lane_index() / 8 * 16));
        multiply_add<T>(sums[0], weights[0], tokens, 0);
        multiply_add<T>(sums[0], weights[1], tokens, 1);
      } else {
        start_group(
            [&] {
#pragma unroll
              for (int i = 0; i < 2 * Shape::kBatch; ++i)
                start_product<T>(sums, weights[i],
                                 a.along(0, (2 * (run + 1 - Shape::kBatch) + i) * kStepBytes));
            },
            weights);
        wait_for_groups<1>();
      }
      if (run + 1 == Shape::kBatch && step != first_step) shared.ring.release(step - 1);
      // The rest of a very short sum is padding.
      if (Span == kRunTerms && run + 1 < Shape::kRuns && (run + 1) * kRunTerms >= p.k)
        return finish();
    }
  }
  finish();
}

// A lane's part of a tile of y: two columns, for each of some tokens.
template <class T, class Shape>
class Output {
 public:
  __device__ Output(const Packed& p, int2 corner, int own)
      : p_(p),
        token_(corner.x + 2 * lane_place()),
        col_(corner.y + own),
        is_whole_(corner.x + Shape::kTokens <= p.m && corner.y + Shape::kCols <= p.n &&
                  p.y.is_in_pairs()),
        bias_(p.y.biases_at(min(col_, p.n - 2))) {}

  __device__ void store(const Slab<Shape::kTokens>& sums) const {
    if (is_whole_) {
      View<std::uint16_t> y = p_.y.from(token_, col_);
#pragma unroll
      for (int i = 0; i < Shape::kLaneTokens; i += 2, y.data = anchored(y.at(8, 0))) {
        *reinterpret_cast<std::uint32_t*>(y.at(0, 0)) = rounded(pair_of(sums, i));
        *reinterpret_cast<std::uint32_t*>(y.at(1, 0)) = rounded(pair_of(sums, i + 1));
      }
    } else {
#pragma unroll
      for (int i = 0; i < Shape::kLaneTokens; ++i) store(i, pair_of(sums, i));
      __syncwarp();
    }
  }

  // Each block of a pair adds the other's sums to its own, for every second token.
  __device__ void store_with_other_block(const Slab<Shape::kTokens>& sums,
                                         typename Shape::Shared& shared) const {
    // The sums go over the stages.
    asm volatile("bar.sync 1, %0;" ::"n"(Shape::kWarps * kWarp) : "memory");
#pragma unroll
    for (int i = 0; i < Shape::kLaneTokens; ++i) shared.sums[i][threadIdx.x] = pair_of(sums, i);
    sync_cluster();
    const unsigned rank = blockIdx.x % 2;
    const auto totals = generate<Shape::kLaneTokens / 2>([&](int i) {
      const float2& here = shared.sums[2 * i + rank][threadIdx.x];
      float2 there;
      asm volatile(
          "{ .reg .b32 there; mapa.shared::cluster.u32 there, %2, %3;"
          "ld.shared::cluster.v2.f32 {%0, %1}, [there]; }"
          : "=f"(there.x), "=f"(there.y)
          : "r"(shared_address(&here)), "r"(1 - rank)
          : "memory");
      return float2{here.x + there.x, here.y + there.y};
    });
    // Neither may exit while the other reads.
    sync_cluster();
#pragma unroll
    for (int i = 0; i < Shape::kLaneTokens / 2; ++i) store(2 * i + rank, totals[i]);
  }

 private:
  __device__ static float2 pair_of(const Slab<Shape::kTokens>& sums, int i) {
    return {sums[i / 2][i % 2], sums[i / 2][2 + i % 2]};
  }
  __device__ int row_of(unsigned i) const { return token_ + i / 2 * 8 + i % 2; }
  __device__ std::uint32_t rounded(float2 pair) const {
    return rounded_pair<T>(pair.x + bias_.x, pair.y + bias_.y);
  }
  __device__ void store(int i, float2 pair) const {
    if (row_of(i) < p_.m && col_ < p_.n) p_.y.store_pair(row_of(i), col_, rounded(pair));
  }

  const Packed& p_;
  int token_, col_;
  bool is_whole_;
  float2 bias_;
};

template <class T, class Shape>
__device__ __forceinline__ void consume(const Packed& p, typename Shape::Shared& shared, int warp) {
  const int own = 16 * warp + 2 * lane_group();
  const int end = p.end_of_terms();
  unsigned step = 0;
#pragma unroll 1
  for (unsigned index = p.first_tile(); p.has_tile(index); index += gridDim.x) {
    const Output<T, Shape> output(p, p.corner_of<Shape>(index), own);
    Slab<Shape::kTokens> sums;
    Array<float4, Shape::kHeld> held;
    const auto earlier = [&](int block) -> float4& {
      if (block < Shape::kHeld) return held[block];
      return shared.earlier[(block - Shape::kHeld) * Shape::kWarps * kWarp + threadIdx.x];
    };
#pragma unroll 1
    for (int term = p.first_term();; term += p.segment) {
      sums = {};
      pin(sums);
      if (term < end && p.group_size % Shape::kUsualSpan == 0 && p.k >= Shape::kTerms) {
        multiply<T, Shape, Shape::kUsualSpan>(p, shared, own, term, step, sums);
      } else if (term < end) {
        multiply<T, Shape, kRunTerms>(p, shared, own, term, step, sums);
      }
      if (term + p.segment >= end) break;
#pragma unroll
      for (int block = 0; block < Shape::kBlocks; ++block)
        earlier(block) = __builtin_bit_cast(float4, sums[block]);
    }
    if (p.cluster > 1) return output.store_with_other_block(sums, shared);
    if (p.segment < p.k) {
#pragma unroll
      for (int block = 0; block < Shape::kBlocks; ++block) {
        const auto first = __builtin_bit_cast(Sums, earlier(block));
        sums[block] = generate<4>([&](int i) { return first[i] + sums[block][i]; });
      }
    }
    output.store(sums);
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
    prefetch_map(p.a);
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
  const Boxes words(o.b, Shape::kTerms / 8, 1, {4 * Shape::kCols});
  const Boxes scales(weights.scales, groups_in_stage, 1, {2 * Shape::kCols});
  const Boxes zeros(weights.zeros, groups_in_stage, 1, {Shape::kCols / 2});
  const TileOrder order = order_of<Shape>(ceil_div(o.m, Shape::kTokens), part.cols);
  setting("the number of tiles of y", order.blocks(), 0, INT32_MAX);
  const unsigned cluster = Shape::is_in_pairs(part) ? 2 : 1;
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
                Int4Tiling<128, 2, 128, 5, 1, 2, 232>, Large>(part, body);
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
