// Column reduction. A block owns a band of columns and a chunk of rows: threadIdx.x picks a pack of
// the band, and threadIdx.y a slot. Slot s adds the chunk's rows s, s + slots, ... in order, the
// slots are added in order, and the chunks as partials.hpp says. Chunks depend on the number of
// rows alone, so a column's sum is the same in a matrix of any width. Narrow matrices, odd widths
// in halves and stacks of matrices have the same order in column_rounds.cuh.
//
// Limit: about 10 µs at any size, for the write-back of L2, the launch and the second kernel.
#pragma once

#include <algorithm>
#include <array>

#include "cuda/common/pack.cuh"
#include "cuda/skeleton/column_rounds.cuh"
#include "cuda/skeleton/partials.hpp"

namespace kassay::cuda {

inline constexpr int kBandPacks = 16;

// How `steps` down the rows are dealt out to blocks: at least `least` to a chunk.
struct Chunks {
  static constexpr Size kMost = 1024;

  Chunks(Size steps, Size least)
      : length(least * std::max<Size>(ceil_div(steps, least * kMost), 1)),
        count(std::max<Size>(ceil_div(steps, length), 1)) {}

  Size length, count;
};

// Adds the slots' sums for a band, and writes the first `count` columns from `to` on. The whole
// block calls it together. A thread has a pack of the band, or if `Spread`, every Lanes-th
// column.
template <int Slots, int Lanes = kBandPacks, bool Spread = false, int N>
__device__ void write_band_sums(const Floats<N>& sums, float* to, Size count) {
  constexpr int kWidth = Lanes * N;
  static_assert(kWidth <= Lanes * Slots, "a thread for each column");
  __shared__ float of_slots[Slots][kWidth];
#pragma unroll
  for (int i = 0; i < N; ++i)
    of_slots[threadIdx.y][Spread ? i * Lanes + threadIdx.x : threadIdx.x * N + i] = sums[i];
  __syncthreads();
  const int col = threadIdx.y * Lanes + threadIdx.x;
  if (col < kWidth && col < count) {
    float sum = of_slots[0][col];
#pragma unroll
    for (int slot = 1; slot < Slots; ++slot) sum += of_slots[slot][col];
    to[col] = sum;
  }
  // The next call reuses the buffer.
  __syncthreads();
}

namespace column_detail {

constexpr int kRowsInFlight = 4;
constexpr Size kLeastChunk = 256;
constexpr int kWidestNarrow = 13;

template <class T, bool Aligned, class Step, class... Views>
__global__ void __launch_bounds__(kBandPacks* kSlots)
    column_kernel(Step step, Size rows, Size cols, Size chunk_rows, unsigned bands, float* partials,
                  Views... inputs) {
  constexpr int N = kPackSize<T>;
  // Dropping lines early measured slower once there is as much to read as two f32 inputs.
  constexpr Reuse kReuse = sizeof...(Views) * sizeof(T) < 8 ? Reuse::none : Reuse::possible;
  const Size chunk = blockIdx.x / bands;
  const Size band_col = Size{blockIdx.x % bands} * kBandPacks * N;
  const Size col = band_col + threadIdx.x * N;
  const int count = pack_count<N>(cols - col);
  const Size end = min(rows, (chunk + 1) * chunk_rows);

  Floats<N> sums{};
  for (Size row = chunk * chunk_rows + threadIdx.y; row < end; row += kRowsInFlight * kSlots) {
    const auto load = [&](const View<const T>& input) {
      return generate<kRowsInFlight>([&](int k) {
        const Size at = row + k * kSlots;
        return Pack<T, N, Aligned, kReuse>(input.at(at, col), at < end ? count : 0);
      });
    };
    [&](const auto&... packs) {
#pragma unroll
      for (int k = 0; k < kRowsInFlight; ++k) {
#pragma unroll
        for (int i = 0; i < N; ++i) sums[i] = step(sums[i], packs[k][i]...);
      }
    }(load(inputs)...);
  }
  // A sum of −0 must not depend on how many rows past the end it met.
  sums = generate<N>([&](int i) { return sums[i] + 0.0F; });
  write_band_sums<kSlots>(sums, partials + chunk * cols + band_col, cols - band_col);
}

// The same sums where packs would give a chunk too few threads. A block is a chunk, and a thread
// one column of a slot, so the block's rows are one run of memory.
template <class T, class Step, class... Views>
__global__ void __launch_bounds__(kWidestNarrow* kSlots)
    narrow_column_kernel(Step step, Size rows, Size chunk_rows, float* partials, Views... inputs) {
  constexpr int kLoads = 32 / sizeof...(Views);
  const Size end = min(rows, (blockIdx.x + 1) * chunk_rows);
  float sum = 0.0F;
  for (Size row = blockIdx.x * chunk_rows + threadIdx.y; row < end; row += kLoads * kSlots) {
    const int left = pack_count<kLoads * kSlots>(end - row);
    const auto load = [&](const View<const T>& input) {
      const T* next = input.at(row, threadIdx.x);
      return generate<kLoads>([&](int k) {
        const T* const from = anchored(next);
        next = from + kSlots * input.stride;
        return k * kSlots < left ? *from : T{};
      });
    };
    [&](const auto&... terms) {
#pragma unroll
      for (int k = 0; k < kLoads; ++k) sum = step(sum, static_cast<float>(terms[k])...);
    }(load(inputs)...);
  }
  __shared__ float of_slots[kSlots][kWidestNarrow];
  of_slots[threadIdx.y][threadIdx.x] = sum += 0.0F;
  __syncthreads();
  if (threadIdx.y > 0) return;
#pragma unroll
  for (int slot = 1; slot < kSlots; ++slot) sum += of_slots[slot][threadIdx.x];
  partials[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

}  // namespace column_detail

// The inputs have a plane of `rows` for each row p of `out`, and out[p, c] is the last of
// sum = step(sum, inputs[r, c]...) down that plane. Rows past the end arrive as zeros.
template <class Step, class... Inputs>
void run_column_sums(Call& call, Step step, Size rows, const Tensor& out, bool accumulate,
                     const Inputs&... inputs) {
  using namespace column_detail;
  const Chunks chunks(rows, kLeastChunk);
  const Partials partials(call, out, chunks.count, accumulate);
  if (!call.ready() || out.cols == 0) return;
  with_storage(call, [&]<class T>() {
    if (out.rows == 1 && out.cols <= kWidestNarrow) {
      return call.launch(narrow_column_kernel<T, Step, ViewOf<T, Inputs>...>,
                         {chunks.count, static_cast<unsigned>(out.cols), kSlots}, step, rows,
                         chunks.length, partials.data, inputs...);
    }
    const bool aligned = in_whole_packs({inputs...}, kPackBytes);
    const bool half_fills_a_band = 2 * out.cols <= kBandPacks * kPackSize<T>;
    const Bands rounds = bands_of<T>(rows, chunks.length, chunks.count, out, std::array{inputs...});
    if (out.rows != 1 || (rounds.in_step && (half_fills_a_band || (sizeof(T) == 2 && !aligned))))
      return launch_rounds<T>(call, step, rounds, partials.data, inputs...);
    const Size bands = ceil_div(out.cols, kBandPacks * kPackSize<T>);
    call.launch(aligned ? column_kernel<T, true, Step, ViewOf<T, Inputs>...>
                        : column_kernel<T, false, Step, ViewOf<T, Inputs>...>,
                {bands * chunks.count, kBandPacks, kSlots}, step, rows, out.cols, chunks.length,
                static_cast<unsigned>(bands), partials.data, inputs...);
  });
  finish(call, partials);
}

}  // namespace kassay::cuda
