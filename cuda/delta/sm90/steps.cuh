// The tiles and the gates of 64 steps, as both of the delta rule's kernels for Hopper use them.
#pragma once

#include "cuda/common/any_layout.cuh"
#include "cuda/common/opaque.cuh"
#include "cuda/delta/sm90/launchers.cuh"
#include "cuda/sm90/fill.cuh"
#include "cuda/sm90/wgmma.cuh"

namespace kassay::cuda::sm90 {

// The columns of v and of the state that a box holds.
inline constexpr int kBoxColumns = kBoxBytes / 2;
inline constexpr int kSquares = kSpan / 16;

template <int Cols = kBoxColumns>
using StepTile = Tile<kSpan, 2 * Cols>;

// One head's rows of an operand. suits() keeps their numbers within 32 bits.
__device__ inline Window rows_of(SpanTokens tokens, Size heads, int head) {
  return {static_cast<int>(tokens.first) * static_cast<int>(heads) + head, tokens.count};
}

template <int Bytes>
__device__ char* element_of(Tile<kSpan, Bytes>& tile, int row, int col) {
  __builtin_assume(row >= 0 && col >= 0);
  return tile.box(0, col / kBoxColumns) + swizzled(row, col % kBoxColumns * 2);
}

// The row that a lane names to move the square at (row, col), or its transpose, as a left operand.
template <bool Transposed, int Bytes>
__device__ std::uint32_t row_of_square(Tile<kSpan, Bytes>& tile, int row, int col) {
  const unsigned lane = opaque(lane_index());
  const int down = Transposed ? lane % 8 + lane / 16 * 8 : lane % 16;
  const int across = Transposed ? lane / 8 % 2 : lane / 16;
  return shared_address(tile.box(row, col / kBoxColumns)) +
         (swizzled(down, 16 * across) ^ col % kBoxColumns * 2);
}

template <bool Transposed = false, int Bytes>
__device__ Fragment load_square(Tile<kSpan, Bytes>& tile, int row, int col) {
  return load_blocks<Transposed>(row_of_square<Transposed>(tile, row, col));
}

template <bool Transposed = false, int Bytes>
__device__ void store_square(Tile<kSpan, Bytes>& tile, int row, int col, const Fragment& f) {
  static constexpr char kPlain[] = "";
  static constexpr char kTransposing[] = ".trans";
  asm volatile("stmatrix.sync.aligned.m8n8.x4%5.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   row_of_square<Transposed>(tile, row, col)),
               "r"(f[0]), "r"(f[1]), "r"(f[2]), "r"(f[3]), "C"(Transposed ? kTransposing : kPlain)
               : "memory");
}

template <int Blocks>
__device__ Square square_of(const Array<Sums, Blocks>& sums, int index) {
  return {{sums[2 * index], sums[2 * index + 1]}};
}

template <class T>
__device__ Fragment rounded(const Square& square) {
  return as_left<T>(square[0], square[1]);
}

template <class T, int Blocks>
__device__ Array<Fragment, Blocks / 2> rounded_squares(const Array<Sums, Blocks>& sums) {
  return generate<Blocks / 2>([&](int i) { return rounded<T>(square_of(sums, i)); });
}

// One number for each step.
struct alignas(16) PerStep {
  float values[kSpan];

  // Those of a lane's columns in a block of sums, in the order of its elements.
  __device__ Sums of_columns(int block) const {
    const float2 pair = reinterpret_cast<const float2*>(values)[4 * block + lane_place()];
    return {{pair.x, pair.y, pair.x, pair.y}};
  }
  __device__ Floats<2> of_rows(int warp) const {
    return generate<2>([&](int half) { return values[row_in_panel(warp, half)]; });
  }
  // Lane l has steps 2l and 2l + 1.
  template <class Make>
  __device__ void set(Make make) {
    reinterpret_cast<float2*>(values)[lane_index()] = {make(0), make(1)};
  }
};

// By one warp, whose lane l has steps 2l and 2l + 1. Steps past the end change nothing.
struct Gates {
  Floats<2> log_decay;  // to base 2, from the first step through this one
  Floats<2> beta;

  template <class T>
  __device__ static Gates load(const DeltaOperands<T>& x, SpanTokens tokens, Size value_head) {
    Gates gates{};
    const Size token = tokens.first + 2 * lane_index();
    const int count = tokens.count - 2 * lane_index();
    const auto betas =
        generate<2>([&](int i) { return i < count ? *x.beta.at(token + i, value_head) : T{}; });
    const auto g = x.g.visit(token, value_head, [&]<class G>(G* first) {
      const auto given =
          generate<2>([&](int i) { return i < count ? first[i * x.g.stride] : G{}; });
      return generate<2>([&](int i) { return static_cast<float>(given[i]); });
    });
    const auto own = generate<2>(
        [&](int i) { return (g[i] < kStrongestDecay ? kStrongestDecay : g[i]) * float{kLog2E}; });
    const float first = sum_of_earlier_lanes(own[0] + own[1]) + own[0];
    gates.log_decay = {{first, first + own[1]}};
    gates.beta = generate<2>([&](int i) { return static_cast<float>(betas[i]); });
    return gates;
  }

  __device__ static float sum_of_earlier_lanes(float value) {
    value = __shfl_up_sync(kAllLanes, value, 1);
    if (lane_index() == 0) value = 0;
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const float earlier = __shfl_up_sync(kAllLanes, value, distance);
      if (lane_index() >= distance) value += earlier;
    }
    return value;
  }
};

// What the copy engine would bring, from any address: layout then changes no bit of a result.
template <class T, int Threads, int Bytes>
__device__ void gather(Tile<kSpan, Bytes>& to, const Boxes& from, Window window, int byte) {
  constexpr int kAcross = Bytes / kPackBytes;
  const int own = threadIdx.x % kAcross * kPackBytes;
#pragma unroll 1
  for (int row = threadIdx.x % Threads / kAcross; row < kSpan; row += Threads / kAcross) {
    const char* source = from.data + (window.first + row * from.step) * from.pitch + byte + own;
    const bool exists = row < window.count && byte + own < from.bytes;
    *reinterpret_cast<Words<T, 8>*>(element_of(to, row, own / 2)) =
        Words<T, 8>::round(Pack<T, 8, false>(reinterpret_cast<const T*>(source), exists ? 8 : 0));
  }
}

template <int Threads = kGroupThreads>
__device__ void sync_threads(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(Threads) : "memory");
}

}  // namespace kassay::cuda::sm90
