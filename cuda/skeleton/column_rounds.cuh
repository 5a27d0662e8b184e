// The sums of column.cuh, read in aligned packs at any width and address. A slot's rows lie whole
// packs apart at any stride, so a thread's pack has the same columns in each of them.
//
// Limit: finding its place takes a thread over 300 instructions, which shows under 100 rows.
#pragma once

#include <algorithm>
#include <array>

#include "cuda/common/divisor32.cuh"
#include "cuda/skeleton/bits.cuh"

namespace kassay::cuda::column_detail {

constexpr int kSlots = 16;
constexpr int kPacksInFlight = 8;
constexpr int kUsualLanes = 16;
constexpr int kUsualThreads = kSlots * kUsualLanes;
constexpr int kMostLanes = 32;

// An item is one band of columns in one chunk of one plane. A round is a row for each slot. That is
// a run of memory for each, or a single run where a band has whole rows with no gaps.
struct Bands {
  Size rows, cols;  // of a plane
  Size planes, chunk_rows, items;
  Divisor per_chunk, per_plane;  // bands, and chunks
  int width;                     // of a band
  int run_rows, lanes;           // to a run
  Divisor32 per_run;
  bool in_step;  // all inputs lie alike, so that a pack of the first is one of each
};

struct Band {
  Size plane, chunk, col;
  Size row;  // its first, counted through all the planes
  int rows, cols;

  __device__ Band(const Bands& bands, Size item) {
    const auto [rest, band] = bands.per_chunk.divide(item);
    const auto place = bands.per_plane.divide(rest);
    plane = place.quotient;
    chunk = place.remainder;
    col = band * bands.width;
    row = plane * bands.rows + chunk * bands.chunk_rows;
    rows = static_cast<int>(min(bands.rows - chunk * bands.chunk_rows, bands.chunk_rows));
    cols = item < bands.items ? static_cast<int>(min(bands.cols - col, Size{bands.width})) : 0;
  }
};

template <class T>
__host__ __device__ int skew_of(const T* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) / sizeof(T) % kPackSize<T>);
}

// The sums of a thread's pack, which starts `first` elements into a run. It may have columns of
// other bands and rows, whose sums go no further.
template <class T, class Step, class... Views>
__device__ auto sum_rounds(Step step, const Bands& bands, const Band& band, int run, int first,
                           Views... inputs) {
  constexpr int N = kPackSize<T>;
  // Dropping lines early measured slower once there is as much to read as two f32 inputs.
  constexpr Reuse kReuse = sizeof...(Views) * sizeof(T) < 8 ? Reuse::none : Reuse::possible;
  constexpr int kRounds = kPacksInFlight / sizeof...(Views);
  ((inputs.data = inputs.at(band.row + run, band.col + first), inputs.stride *= kSlots), ...);
  const int rows = band.rows - run;

  Floats<N> sums{};
  const auto add = [&](const auto&... packs) {
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] = step(sums[i], packs[i]...);
  };
  const auto add_elements = [&](int round) {
    const int length = min(rows - round * kSlots, bands.run_rows) * band.cols;
    const unsigned live = elements_within(pack_count<N>(-first), pack_count<N>(length - first));
    const auto load = [&](View<const T> input) {
      const auto* const from = reinterpret_cast<const BitsOf<T>*>(input.at(round, 0));
      return Pack<T, N, true>(__builtin_bit_cast(Words<T, N>, fetch<N, false>(from, 1, live)));
    };
    add(load(inputs)...);
  };

  int whole = bands.in_step ? (rows + kSlots - bands.run_rows) / kSlots : 0;
  int round = 0;
  // Near an input's first and last row, a pack that reaches past its own might leave the input.
  if (band.col + first < 0 || band.col + first + N > bands.run_rows * bands.cols) {
    if (whole > 0 && band.row + band.rows + N > bands.planes * bands.rows) --whole;
    if (whole > 0 && band.row < N) add_elements(round++);
  }
#pragma unroll 1
  for (; round < whole; round += kRounds) {
    const auto load = [&](View<const T> input) {
      const T* next = input.at(round, 0);
      return generate<kRounds>([&](int k) {
        const T* const from = anchored(next);
        next = from + input.stride;
        return Pack<T, N, true, kReuse>(from, whole - round - k);
      });
    };
    [&](const auto&... packs) {
#pragma unroll
      for (int k = 0; k < kRounds; ++k) add(packs[k]...);
    }(load(inputs)...);
  }
#pragma unroll 1
  for (round = whole; round * kSlots < rows; ++round) add_elements(round);
  // A sum of −0 must not depend on how many rows past the end it met.
  return generate<N>([&](int i) { return sums[i] + 0.0F; });
}

// threadIdx.y picks the item, and threadIdx.x a pack of a round and then a column.
template <class T, class Step, class... Views>
__global__ void __launch_bounds__(kSlots* kMostLanes, 2)
    rounds_kernel(Step step, Bands bands, float* partials, View<const T> leader, Views... others) {
  constexpr int N = kPackSize<T>;
  extern __shared__ float4 of_threads[];
  const Band band(bands, Size{blockIdx.x} * blockDim.y + threadIdx.y);
  const int skew = skew_of(leader.at(band.row, band.col));
  const int drift = bands.run_rows == 1 ? static_cast<int>(leader.stride & (N - 1)) : 0;
  const auto skew_in = [&](int slot) { return (skew + slot * drift) & (N - 1); };
  auto* const of_item = reinterpret_cast<float*>(of_threads) + threadIdx.y * blockDim.x * N;

  const auto [run, lane] = bands.per_run.divide(threadIdx.x);
  const int first = static_cast<int>(lane) * N - skew_in(run);
  if (band.cols > 0 && first < bands.run_rows * band.cols) {
    const Floats<N> sums = sum_rounds<T>(step, bands, band, run, first, leader, others...);
#pragma unroll
    for (int i = 0; i < N; i += 4)
      *reinterpret_cast<float4*>(of_item + threadIdx.x * N + i) = {sums[i], sums[i + 1],
                                                                   sums[i + 2], sums[i + 3]};
  }
  __syncthreads();
  if (threadIdx.x >= band.cols) return;
  const int pitch = bands.run_rows == 1 ? bands.lanes * N : band.cols;
  float sum = of_item[threadIdx.x + skew];
#pragma unroll
  for (int slot = 1; slot < kSlots; ++slot)
    sum += of_item[threadIdx.x + slot * pitch + skew_in(slot)];
  partials[(band.chunk * bands.planes + band.plane) * bands.cols + band.col + threadIdx.x] = sum;
}

template <class T, std::size_t Inputs>
Bands bands_of(Size rows, Size chunk_rows, Size chunks, const Tensor& out,
               const std::array<Tensor, Inputs>& inputs) {
  constexpr int N = kPackSize<T>;
  const Tensor& leader = inputs[0];
  const auto skew = [](const Tensor& one) { return skew_of(static_cast<const T*>(one.data)); };
  // With a stride of 0, every row is the first.
  const bool in_step = std::ranges::all_of(inputs, [&](const Tensor& one) {
    return one.stride != 0 && (one.stride - leader.stride) % N == 0 && skew(one) == skew(leader);
  });
  const bool is_run =
      kSlots * out.cols < kUsualThreads * N &&
      std::ranges::all_of(inputs, [&](const Tensor& one) { return one.stride == out.cols; });
  const Size run_step = is_run ? (out.rows > 1 ? rows * out.cols : 0) : leader.stride;
  const bool skewed = skew(leader) != 0 || run_step % N != 0;

  // A skewed run touches one more pack, and wide bands make that a smaller share.
  const Size packs = ceil_div(out.cols, N);
  const bool is_even = skewed || packs < kMostLanes;
  const Size count = ceil_div(packs, is_even ? kMostLanes - 1 : kUsualLanes);
  const Size width = std::min(out.cols, N * (is_even ? ceil_div(packs, count) : kUsualLanes));
  const int run_rows = is_run ? kSlots : 1;
  const Size lanes = ceil_div(run_rows * width + (skewed ? N - 1 : 0), N);
  return {rows,
          out.cols,
          out.rows,
          chunk_rows,
          out.rows * chunks * count,
          Divisor(count),
          Divisor(chunks),
          static_cast<int>(width),
          run_rows,
          static_cast<int>(lanes),
          Divisor32(lanes),
          in_step};
}

template <class T, class>
using ViewOf = View<const T>;

template <class T, class Step, class... Others>
void launch_rounds(const Call& call, Step step, const Bands& bands, float* partials,
                   const Tensor& first, const Others&... others) {
  // Small items share a block, once there are enough to fill a GPU.
  constexpr Size kBlocksToFill = 1024;
  const auto threads = static_cast<unsigned>(kSlots / bands.run_rows * bands.lanes);
  const auto items = static_cast<unsigned>(
      std::max<Size>(std::min<Size>(bands.items / kBlocksToFill, kUsualThreads / threads), 1));
  call.launch(rounds_kernel<T, Step, ViewOf<T, Others>...>,
              {ceil_div(bands.items, items), threads, items,
               sizeof(Floats<kPackSize<T>>) * threads * items},
              step, bands, partials, first, others...);
}

}  // namespace kassay::cuda::column_detail
