// Tiles for the products that are too small or too thin for those of tile_product.cuh. A factor
// lies in shared memory as it does in global memory, so that whole packs are copied in either
// order. A thread reads four steps of k at a time, and each element sums its terms in the order of
// k.
#pragma once

#include "cuda/common/pack.cuh"
#include "cuda/linalg/stage_copy.cuh"

namespace kassay::cuda {

inline constexpr int kFittedThreads = 128;
inline constexpr int kMostFittedDepth = 64;

// A tile of X × Y, of which each thread holds ThreadX × ThreadY. X is the longer side.
template <int X, int Y, int ThreadX, int ThreadY, int LanesY, int Depth, int Stages>
struct FittedTiling {
  static constexpr int kX = X, kY = Y, kThreadX = ThreadX, kThreadY = ThreadY;
  static constexpr int kDepth = Depth, kStages = Stages;
  static constexpr int kLanesX = kWarp / LanesY, kLanesY = LanesY;
  static constexpr int kWarpX = kLanesX * ThreadX, kWarpY = LanesY * ThreadY;
  static_assert(X / kWarpX * (Y / kWarpY) * kWarp == kFittedThreads);
  static_assert(kMostFittedDepth % Depth == 0);

  // As in a Tiling, pairs of neighbours load the same bytes of each factor.
  __device__ static int lane_x() {
    return (threadIdx.x & 1) | threadIdx.x % kWarp / (2 * LanesY) * 2;
  }
  __device__ static int lane_y() { return threadIdx.x / 2 % LanesY; }
  __device__ static int warp_x() { return threadIdx.x / kWarp / (Y / kWarpY) * kWarpX; }
  __device__ static int warp_y() { return threadIdx.x / kWarp % (Y / kWarpY) * kWarpY; }
};

// One factor's part of a stage: `Extent` positions of its own axis by `Depth` of k, as lines along
// the axis that is contiguous. Each of a warp's `Lanes` lanes on that side holds `Held` positions.
template <int Extent, int Depth, int Lanes, int Held, bool AlongK>
class StagedFactor {
  static constexpr int kLines = AlongK ? Extent : Depth;
  static constexpr int kLength = AlongK ? Depth : Extent;
  static constexpr int kPitch = AlongK ? Depth + kStagePadding : Extent;
  static constexpr int kRun = AlongK ? 1 : std::min(Held, 4);  // of a lane's positions

 public:
  static constexpr int kFloats = kLines * kPitch;

  // From the warp's first position to a lane's i-th.
  __device__ static constexpr int position(int lane, int i) {
    return (i / kRun * Lanes + lane) * kRun + i % kRun;
  }
  __device__ static constexpr int offset(int position) {
    return AlongK ? position * kPitch : position;
  }

  // values[step][i] for four steps from k on. `own` is at the lane's first position.
  __device__ static void load(float (&values)[4][Held], const float* own, int k) {
#pragma unroll
    for (int i = 0; i < Held; i += kRun) {
      if constexpr (AlongK) {
        const auto steps = run_at<4>(own + offset(position(0, i)) + k);
#pragma unroll
        for (int step = 0; step < 4; ++step) values[step][i] = steps.floats[step];
      } else {
#pragma unroll
        for (int index = 0; index < 4 * kRun; ++index) {
          values[index / kRun][i + index % kRun] =
              run_at<kRun>(own + position(0, i) + (k + index / kRun) * kPitch).floats[index % kRun];
        }
      }
    }
  }

  __device__ StagedFactor(const Factor& factor, TileSpan span, Size k, const float* staged)
      : stride_(factor.stride) {
    const int live = static_cast<int>(min(span.live, Size{Extent}));
    in_packs_ = reinterpret_cast<std::uintptr_t>(factor.data) % 16 == 0 && stride_ % 4 == 0 &&
                (AlongK || live % 4 == 0);
    const unsigned first = threadIdx.x * (in_packs_ ? 4 : 1);
    const int line = first / kLength;
    const int along = first % kLength;
    const int own_x = AlongK ? line : along;
    own_k_ = AlongK ? along : line;
    live_x_ = line < kLines ? live - own_x : 0;
    const Size x = span.first + own_x;
    from_ = factor.data + (AlongK ? x * stride_ + k + own_k_ : (k + own_k_) * stride_ + x);
    to_ = static_cast<unsigned>(__cvta_generic_to_shared(staged + line * kPitch + along));
    // Otherwise the compiler works them out again for each stage.
    asm volatile("" : "+r"(to_), "+r"(live_x_));
  }

  // The next stage, `stage` bytes from the first, with zeros from `live_k` on. Positions past the
  // edge only reach sums that are dropped, so they may stay unwritten.
  __device__ void copy_stage(unsigned stage, int live_k) {
    if (!in_packs_) {
      cover<1>(stage, [&](unsigned to, const float* from, int x, int k) {
        copy_or_zero(x < live_x_ && k < live_k - own_k_, to, from);
      });
    } else if (live_k == Depth) {
      cover<4>(stage, [&](unsigned to, const float* from, int x, int) {
        copy_if<4>(x < live_x_, to, from);
      });
    } else {
      cover<4>(stage, [&](unsigned to, const float* from, int x, int k) {
        const int left = live_k - own_k_ - k;
        if (x >= live_x_) return;
        if (AlongK && left > 0 && left < 4) {
          // To compute-sanitizer, a copy of part of a pack reads all of it.
          for (int step = 0; step < 4; ++step)
            copy_or_zero(step < left, to + 4 * step, from + step);
        } else {
          copy_padded<4>(to, from, left > 0 ? 4 : 0);
        }
      });
    }
    from_ += AlongK ? Depth : Depth * stride_;
  }

 private:
  template <int Count>
  struct alignas(4 * Count) Run {
    float floats[Count];
  };

  template <int Count>
  __device__ static Run<Count> run_at(const float* first) {
    return *reinterpret_cast<const Run<Count>*>(first);
  }

  // copy(to, from, x, k) for the thread's copies of `Width` floats. x and k count from its first.
  template <int Width, class Copy>
  __device__ void cover(unsigned stage, Copy copy) const {
    constexpr int kTogether = kFittedThreads * Width / kLength;  // lines
    const float* from = from_;
#pragma unroll
    for (int line = 0; line < kLines; line += kTogether) {
      copy(to_ + stage + 4 * line * kPitch, from, AlongK ? line : 0, AlongK ? 0 : line);
      // Hidden from the compiler, which would keep each line's offset in registers.
      asm volatile("add.s64 %0, %0, %1;" : "+l"(from) : "l"(4 * kTogether * stride_));
    }
  }

  const float* from_;
  Size stride_;
  unsigned to_;
  int own_k_, live_x_;  // the second counts from the thread's first position
  bool in_packs_;
};

template <class Tile, bool XAlongK, bool YAlongK>
class FittedProduct {
  using OfX = StagedFactor<Tile::kX, Tile::kDepth, Tile::kLanesX, Tile::kThreadX, XAlongK>;
  using OfY = StagedFactor<Tile::kY, Tile::kDepth, Tile::kLanesY, Tile::kThreadY, YAlongK>;
  static constexpr int kStageFloats = OfX::kFloats + OfY::kFloats;
  static constexpr int kSums = Tile::kThreadX * Tile::kThreadY;

 public:
  static constexpr std::size_t kSharedBytes = sizeof(float) * Tile::kStages * kStageFloats;

  // Sums the `terms` from `begin` on. Each `slice` of them starts from zero, and is added to the
  // slices before. `shared` is free again on return.
  __device__ __forceinline__ FittedProduct(const Factor& x, TileSpan x_span, const Factor& y,
                                           TileSpan y_span, Size begin, Size terms, Size slice,
                                           float* shared) {
    OfX of_x(x, x_span, begin, shared);
    OfY of_y(y, y_span, begin, shared + OfX::kFloats);
    const int full_stages = static_cast<int>(terms / Tile::kDepth);
    const int short_terms = static_cast<int>(terms % Tile::kDepth);
    const int slice_stages = slice < terms ? static_cast<int>(slice / Tile::kDepth) : INT32_MAX;
    int own_x = OfX::offset(x_of(0));
    int own_y = OfX::kFloats + OfY::offset(y_of(0));
    asm volatile("" : "+r"(own_x), "+r"(own_y));
    // The slices before, added up. A large tile keeps them out of its registers, by an index that
    // the compiler cannot know. Pairs are crossed for the reason that store_crossed() gives.
    Array<float2, kSums / 2> before;
    int first = 0;
    if constexpr (kSums > 16) asm volatile("" : "+r"(first));
    const auto add_slices_before = [&] {
      for_each_pair([&](int index, float& even, float& odd) {
        const float2 kept = before[first + index];
        even += kept.y;
        odd += kept.x;
      });
    };
    int vacant = 0;
    const auto advance = [&] {
      vacant = vacant == (Tile::kStages - 1) * kStageFloats ? 0 : vacant + kStageFloats;
    };
    int slice_end = slice_stages;
    // The first turns only fill the pipeline.
#pragma unroll 1
    for (int stage = 1 - Tile::kStages;; ++stage) {
      if (stage >= 0) {
        asm volatile("cp.async.wait_group %0;" ::"n"(Tile::kStages - 2) : "memory");
        __syncthreads();
      }
      const int next = stage + Tile::kStages - 1;
      const int live_k = next < full_stages ? Tile::kDepth : next == full_stages ? short_terms : 0;
      if (live_k > 0) {
        of_x.copy_stage(4 * vacant, live_k);
        of_y.copy_stage(4 * vacant, live_k);
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
      advance();
      if (stage < 0) continue;
      if (stage == full_stages) break;
#pragma unroll
      for (int k = 0; k < Tile::kDepth; k += 4)
        add_steps(shared + vacant + own_x, shared + vacant + own_y, k);
      if (stage + 1 != slice_end) continue;
      if (slice_end > slice_stages) add_slices_before();
      for_each_pair([&](int index, float& even, float& odd) {
        before[first + index] = {odd, even};
        even = odd = 0;
      });
      slice_end += slice_stages;
    }
#pragma unroll 1
    for (int k = 0; k < short_terms; k += 4)
      add_steps(shared + vacant + own_x, shared + vacant + own_y, k);
    if (slice_end > slice_stages) add_slices_before();
    __syncthreads();
  }

  // Leaves the sum at (x, y) in to[x·x_step + y·y_step].
  __device__ void store(float* to, int x_step, int y_step) const {
    for_each_sum([&](int i, int j) { to[x_of(i) * x_step + y_of(j) * y_step] = sums_[i][j]; });
  }

 private:
  __device__ static int x_of(int i) { return Tile::warp_x() + OfX::position(Tile::lane_x(), i); }
  __device__ static int y_of(int j) { return Tile::warp_y() + OfY::position(Tile::lane_y(), j); }

  // Neighbours are those that meet neighbouring registers of a factor.
  template <class Visit>
  __device__ void for_each_pair(Visit visit) {
    const auto sum = [&](int index) -> float& {
      return YAlongK ? sums_[index % Tile::kThreadX][index / Tile::kThreadX]
                     : sums_[index / Tile::kThreadY][index % Tile::kThreadY];
    };
#pragma unroll
    for (int index = 0; index < kSums / 2; ++index)
      visit(index, sum(2 * index), sum(2 * index + 1));
  }

  // Back and forth, so that each FMA shares an operand with the one before.
  template <class Visit>
  __device__ static void for_each_sum(Visit visit) {
#pragma unroll
    for (int i = 0; i < Tile::kThreadX; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::kThreadY; ++j) visit(i, i % 2 == 0 ? j : Tile::kThreadY - 1 - j);
    }
  }

  __device__ __forceinline__ void add_steps(const float* own_x, const float* own_y, int k) {
    float x[4][Tile::kThreadX];
    float y[4][Tile::kThreadY];
    OfX::load(x, own_x, k);
    OfY::load(y, own_y, k);
#pragma unroll
    for (int step = 0; step < 4; ++step)
      for_each_sum([&](int i, int j) { sums_[i][j] = fmaf(x[step][i], y[step][j], sums_[i][j]); });
  }

  float sums_[Tile::kThreadX][Tile::kThreadY] = {};
};

}  // namespace kassay::cuda
