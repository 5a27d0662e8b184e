// The tilings of a product with 4-bit weights, and what its launcher tells the kernel.
#pragma once

#include "cuda/matmul/sm90/launchers.cuh"
#include "cuda/matmul/tiles.cuh"
#include "cuda/sm90/fill.cuh"
#include "cuda/sm90/wgmma.cuh"

namespace kassay::cuda::sm90::nibbles {

// The terms of a run have one scale, and are unpacked and multiplied together.
inline constexpr int kRunTerms = 32;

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
  static constexpr int kHeld = Tokens <= 128 ? kBlocks : Tokens == 256 ? 13 : 16;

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
  // the largest tiles takes 11,000 in all to add its sums, and three stages are 5% too few.
  static double cost(const Part& part) {
    const double cycles = std::max(36 + 0.31 * Tokens, 4 + 0.5 * Tokens) * (Stages == 3 ? 1.05 : 1);
    const int cluster = is_in_pairs(part) ? 2 : 1;
    const Size blocks = ceil_div(cluster * tiles(part), multiprocessor_count());
    const double adding =
        cluster > 1 && Tokens > 128 ? 11000.0 * (Tokens - 128) / 128 * 16 / part.k : 0;
    return adding +
           std::max(ceil_div(blocks, Resident) * (cycles + 12), blocks * Consumers * cycles) /
               cluster;
  }
};

struct Packed {
  // The last tile's boxes end with a: zeros take the copy engine longer than rows do.
  Boxes a, last_of_a;
  Boxes words, scales, zeros;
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

}  // namespace kassay::cuda::sm90::nibbles
