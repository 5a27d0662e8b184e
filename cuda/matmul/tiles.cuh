// What the matrix products share. A block takes a tile of y, and its operands pass through shared
// memory as bytes, in stages that are fetched ahead.
//
// Every tiling adds the same runs of k in the same order. So a row's bits do not depend on how many
// rows there are.
#pragma once

#include <algorithm>

#include "cuda/common/feed.cuh"
#include "cuda/common/panel.cuh"
#include "cuda/common/ragged.cuh"
#include "kassay/kernels/matmul.h"

namespace kassay::cuda {

inline constexpr int kStages = 4;
inline constexpr Size kLongestSide = Size{1} << 29;

// Warps stand Down by Across, each with Slabs · 16 rows and Cols columns. A stage has Depth terms.
template <int Down, int Across, int Slabs, int Cols, int Depth, int Resident>
struct ProductTiling {
  static constexpr int kThreads = Down * Across * kWarp;
  static constexpr int kSlabs = Slabs;
  static constexpr int kWarpCols = Cols;
  static constexpr int kRows = Down * Slabs * 16;
  static constexpr int kCols = Across * Cols;
  static constexpr int kDepth = Depth;
  static constexpr int kResident = Resident;

  __device__ static int warp_row() { return threadIdx.x / kWarp / Across * Slabs * 16; }
  __device__ static int warp_col() { return threadIdx.x / kWarp % Across * Cols; }
};

// Otherwise most of a large tile would be empty, and memory sets the pace.
inline bool fills_large_tiles(Size rows, Size cols) { return rows > 64 && cols > 64; }

struct ByteMatrix {
  const char* data;
  Size pitch;
  int rows, bytes;
  bool aligned;

  // One of the matrices that the operand stacks.
  ByteMatrix(const Tensor& operand, Size rows)
      : data(static_cast<const char*>(operand.data)),
        pitch(operand.stride * operand.element_bytes),
        rows(static_cast<int>(setting(operand.name, rows, 0, kLongestSide))),
        bytes(static_cast<int>(setting(operand.name, operand.cols, 0, kLongestSide / 2) *
                               operand.element_bytes)),
        aligned(in_whole_packs({operand}, kPackBytes)) {}

  __device__ ByteMatrix part(Size first, int count) const {
    ByteMatrix own = *this;
    own.data += first * pitch;
    own.rows = count;
    return own;
  }
};

__device__ __noinline__ inline uint4 gather_bytes(const char* from, int count) {
  const auto word = [=](int w) {
    std::uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      bits |= (4 * w + i < count ? static_cast<std::uint8_t>(from[4 * w + i]) : 0U) << 8 * i;
    return bits;
  };
  return {word(0), word(1), word(2), word(3)};
}

// Brings tiles of Rows by Bytes to shared memory, with zeros around the matrix. Each tile lies
// below the last, or else to its right. Padding each row spreads the rows over the banks.
template <int Rows, int Bytes, int Threads, bool Downwards, int Padding = kPackBytes>
class TileFeed {
 public:
  static constexpr int kPitch = Bytes + Padding;
  static constexpr int kBytes = Rows * kPitch;

  __device__ TileFeed(const ByteMatrix& matrix, int row, int byte)
      : from_(anchored(matrix.data + (row + own_row()) * matrix.pitch + byte + own_byte())),
        pitch_(matrix.pitch),
        rows_(matrix.rows - row - own_row()),
        bytes_(matrix.bytes - byte - own_byte()),
        aligned_(matrix.aligned) {}

  __device__ void fetch(char* tile) {
    if (Rows < kDown && own_row() >= Rows) return;
    char* const to = tile + own_row() * kPitch + own_byte();
    if (aligned_) {
#pragma unroll
      for (int r = 0; r < Rows; r += kDown)
        start_copy(to + r * kPitch, from_ + r * pitch_, r < rows_ && bytes_ > 0);
    } else {
#pragma unroll 1
      for (int r = 0; r < Rows; r += kDown) {
        *reinterpret_cast<uint4*>(to + r * kPitch) =
            r < rows_ && bytes_ > 0 ? gather_bytes(from_ + r * pitch_, bytes_) : uint4{};
      }
    }
    from_ += Downwards ? Rows * pitch_ : Bytes;
    (Downwards ? rows_ : bytes_) -= Downwards ? Rows : Bytes;
  }

 private:
  static constexpr int kAcross = Bytes / kPackBytes;
  static constexpr int kDown = Threads / kAcross;

  __device__ static int own_row() { return threadIdx.x / kAcross; }
  __device__ static int own_byte() { return threadIdx.x % kAcross * kPackBytes; }

  const char* from_;
  Size pitch_;
  int rows_, bytes_;  // that are left from the thread's own on
  bool aligned_;
};

template <class Left, class Right>
inline constexpr int kStageBytes = Left::kBytes + Right::kBytes;

// Calls multiply(first term, left tile, right tile) for each Depth of the k terms.
template <int Depth, class Left, class Right, class Multiply>
__device__ void for_each_stage(int k, Left left, Right right, Multiply multiply) {
  extern __shared__ uint4 shared[];
  const auto stage = [](unsigned step) {
    return reinterpret_cast<char*>(shared) + step % kStages * kStageBytes<Left, Right>;
  };
#pragma unroll 1
  for (int step = 1 - kStages; step * Depth < k; ++step) {
    if (step >= 0) {
      // This stage has come, and the last one's memory is free.
      asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
      __syncthreads();
    }
    if (const int ahead = step + kStages - 1; ahead * Depth < k) {
      left.fetch(stage(ahead));
      right.fetch(stage(ahead) + Left::kBytes);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
    if (step >= 0) multiply(step * Depth, stage(step), stage(step) + Left::kBytes);
  }
}

// Blocks go down bands of tiles, column after column, so that neighbours share operands in L2.
struct TileOrder {
  unsigned down, across;

  [[nodiscard]] Size blocks() const { return Size{down} * across; }
  // {which row of tiles, which column}
  __device__ uint2 at(unsigned index, unsigned band) const {
    const unsigned first = index / across / band * band;
    const unsigned within = index - first * across;
    const unsigned height = min(band, down - first);
    return {first + within % height, within / height};
  }
  __device__ uint2 own() const { return at(blockIdx.x, 16); }
};

template <class Shape>
TileOrder order_of(Size tiles_down, Size cols) {
  return {static_cast<unsigned>(setting("the number of tiles of y", tiles_down, 0, INT32_MAX)),
          static_cast<unsigned>(ceil_div(cols, Shape::kCols))};
}

// y, of either half type, and its bias.
class Result {
 public:
  Result(const Tensor& y, const Tensor& bias)
      : y_(y),
        bias_(bias),
        cols_(static_cast<int>(y.cols)),
        is_f16_(y.type == Type::f16),
        in_pairs_(in_whole_packs({y}, 4)) {}

  // A warp's sums, of which `rows` exist, to y from that row and column on.
  template <int Slabs, int Blocks>
  __device__ void store(const Array<Array<Sums, Blocks>, Slabs>& sums, Size row, int rows,
                        int col) const {
    if (rows <= 0) return;
#pragma unroll
    for (int block = 0; block < Blocks; ++block) {
      const int own = col + 8 * block + 2 * lane_place();
      if (own >= cols_) break;
      const float2 bias = biases_at(own);
      for_each_row<Slabs>([&](int slab, int half) {
        if (row_in_panel(slab, half) >= rows) return;
        const float a = sums[slab][block][2 * half] + bias.x;
        const float b = sums[slab][block][2 * half + 1] + bias.y;
        store_pair(row + row_in_panel(slab, half), own,
                   is_f16_ ? rounded_pair<__half>(a, b) : rounded_pair<__nv_bfloat16>(a, b));
      });
    }
  }

  // Of that column, which exists, and the next. Neither is -0, so no result is: whether a sum that
  // underflows keeps its sign depends on the padding of its tiling.
  __device__ float2 biases_at(int col) const {
    return {bias_ ? widened(bias_[col]) + 0.0F : 0,
            bias_ && col + 1 < cols_ ? widened(bias_[col + 1]) + 0.0F : 0};
  }
  __device__ bool is_in_pairs() const { return in_pairs_; }
  __device__ View<std::uint16_t> from(Size row, int col) const {
    View<std::uint16_t> part = y_;
    part.data = y_.at(row, col);
    return part;
  }
  __device__ void store_pair(Size row, int col, std::uint32_t pair) const {
    std::uint16_t* const to = y_.at(row, col);
    if (in_pairs_) {
      *reinterpret_cast<std::uint32_t*>(to) = pair;
    } else {
      to[0] = pair;
      if (col + 1 < cols_) to[1] = pair >> 16;
    }
  }

 private:
  __device__ float widened(std::uint16_t bits) const {
    return is_f16_ ? __half2float(__ushort_as_half(bits)) : __uint_as_float(bits << 16U);
  }

  View<std::uint16_t> y_;
  View<const std::uint16_t> bias_;
  int cols_;
  bool is_f16_, in_pairs_;
};

inline Tensor in_halves(const Tensor& operand) {
  if (operand.type == Type::f32) refuse("%s must be f16 or bf16", operand.name);
  return operand;
}

}  // namespace kassay::cuda
