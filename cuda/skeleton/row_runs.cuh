// Rows that lie end to end in shared memory, for kernels that take them element by element. Where
// they do in global memory too, they come and go in whole packs, whatever their width.
#pragma once

#include <algorithm>
#include <array>

#include "cuda/common/any_layout.cuh"
#include "cuda/skeleton/row_cuts.cuh"
#include "cuda/skeleton/row_staging.cuh"

namespace kassay::cuda {

inline constexpr int kMostRunThreads = 256;

template <class T>
class RowRun {
 public:
  // Starts to bring the rows, `offset` packs into the block's dynamic shared memory; await_runs()
  // ends that. The whole block calls each function together. `step` is between a row's elements.
  __device__ RowRun(const T* first, Size stride, int rows, int cols, int offset = 0, Size step = 1)
      : cols_(cols),
        cuts_(first, rows * cols),
        all_(reinterpret_cast<T*>(staging() + offset) + cuts_.lead) {
    move(
        first, stride, step, [](T* shared, const T* global) { copy_pack(shared, global); },
        [](T* shared, const T* global) { *shared = *global; });
  }

  __device__ T* row(int index) const { return all_ + index * cols_; }

  __device__ void store(T* first, Size stride) const {
    using Vector = Words<T, kPackSize<T>>;
    __syncthreads();
    move(
        first, stride, 1,
        [](const T* shared, T* global) { reinterpret_cast<const Vector*>(shared)->store(global); },
        [](const T* shared, T* global) { *global = *shared; });
  }

 private:
  template <class Element, class MovePack, class MoveOne>
  __device__ void move(Element* first, Size stride, Size step, MovePack move_pack,
                       MoveOne move_one) const {
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int threads = blockDim.x * blockDim.y;
    Element* const run = anchored(first);
    if (step == 1 && (cuts_.cols == cols_ || stride == cols_) &&
        Cuts<T>(run, 0).lead == cuts_.lead) {
#pragma unroll 2
      for (int at = cuts_.first_whole(thread); at < cuts_.end; at += threads * kPackSize<T>)
        move_pack(all_ + at, run + at);
      if (const int at = cuts_.single(thread); at < cuts_.cols) move_one(all_ + at, run + at);
      return;
    }
#pragma unroll 2
    for (unsigned at = thread; at < cuts_.cols; at += threads)
      move_one(all_ + at, run + at / cols_ * stride + at % cols_ * step);
  }

  int cols_;
  Cuts<T> cuts_;
  T* all_;
};

__device__ inline void await_runs() {
  await_packs();
  __syncthreads();
}

// A block has `block_rows`, which its teams take in turn. Each lane of a team has a stretch of
// neighbouring columns. The team and the stretch depend on the row's length alone.
class RunPlan {
 public:
  // In a team of several warps. Both are an odd number of words, and so spread it over the banks.
  __host__ __device__ static constexpr int longest_stretch(Size element_bytes) {
    return element_bytes == 2 ? 46 : 23;
  }
  static constexpr Size longest_row(Size element_bytes) {
    return kMostRunThreads * longest_stretch(element_bytes);
  }

  // For `inputs` of that shape, where each element takes `accesses` to shared memory.
  RunPlan(const Tensor& x, int inputs, int accesses)
      : rows(x.rows), cols(static_cast<int>(x.cols)), stretch(longest_stretch(x.element_bytes)) {
    constexpr Size kLeastThreads = 128;
    constexpr Size kBlockBytes = 12 << 10;
    constexpr Size kBlocksToFill = 1024;
    lanes_ = static_cast<unsigned>(ceil_div(cols, kWarp * stretch) * kWarp);
    if (lanes_ == kWarp) choose_team(static_cast<int>(x.element_bytes), accesses);
    teams_ = std::max<unsigned>(kLeastThreads / lanes_, 1);
    const Size row_bytes = cols * x.element_bytes;
    const Size turns = std::min(kBlockBytes / (inputs * row_bytes), rows / kBlocksToFill) / teams_;
    block_rows = static_cast<int>(std::max<Size>(turns, 1) * teams_);
    packs = static_cast<int>(ceil_div(block_rows * row_bytes, kPackBytes)) + 1;
    bytes_ = inputs * packs * kPackBytes;
  }

  [[nodiscard]] Launch launch() const {
    return {ceil_div(rows, block_rows), lanes_, teams_, bytes_};
  }

  __device__ Size first_row() const { return Size{blockIdx.x} * block_rows; }
  __device__ int own_rows() const {
    return static_cast<int>(min(rows - first_row(), Size{block_rows}));
  }
  // Of the lane's stretch.
  __device__ int begin() const { return threadIdx.x * stretch; }
  __device__ int end() const { return min(begin() + stretch, cols); }

  Size rows;
  int cols, stretch, block_rows;
  int packs;  // of one input's run

 private:
  // Of a few teams within a warp, the one with the fewest cycles to a row. Lanes that meet in a
  // bank take turns, a step costs at least its instructions, and a wider team has more to join.
  void choose_team(int element_bytes, int accesses) {
    constexpr int kStepCycles = 3;
    constexpr int kRowCycles = 12;
    constexpr int kJoinCycles = 4;
    const int fewest = std::countr_zero(lanes_for(ceil_div(cols, stretch)));
    int best = INT32_MAX;
    for (int bits = fewest; bits <= fewest + 2 && 1 << bits <= kWarp; ++bits) {
      const auto shortest = static_cast<int>(ceil_div(cols, 1 << bits));
      for (int length = shortest;
           length <= std::min({shortest + 3, cols, longest_stretch(element_bytes)}); ++length) {
        std::array<std::uint8_t, kWarp> in_bank{};
        int ways = 0;
        for (int lane = 0; lane < kWarp; ++lane) {
          const int element = (lane >> bits) * cols + (lane & ((1 << bits) - 1)) * length;
          ways = std::max<int>(ways, ++in_bank[element * element_bytes / 4 % kWarp]);
        }
        const int cycles =
            (length * std::max(accesses * ways, kStepCycles) + kRowCycles + bits * kJoinCycles)
            << bits;
        if (cycles >= best) continue;
        best = cycles;
        lanes_ = 1U << bits;
        stretch = length;
      }
    }
  }

  unsigned lanes_, teams_;
  std::size_t bytes_;
};

}  // namespace kassay::cuda
