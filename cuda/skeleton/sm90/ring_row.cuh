// A row of a tile that ring_tiles.cuh has brought to shared memory, or a block's piece of such a
// row.
//
// Thread t has columns t, t + team, ... and reads and writes them one by one, so a row's address
// costs nothing. Its sequences give up to four groups of them, and only the last can lack columns.
#pragma once

#include "cuda/skeleton/bits.cuh"
#include "cuda/skeleton/row.cuh"
#include "cuda/skeleton/row_listed.cuh"
#include "cuda/skeleton/sm90/ring_tiles.cuh"

namespace kassay::cuda::sm90 {

template <class Op>
struct RingTuning {
  using Operands = OperandsOf<Op>;
  static_assert(Operands::kStored == 1 && Op::kHeldElements <= kMostRingElements);

  static constexpr bool kSumsColumns = requires { Op::kSumsColumns; };
  static constexpr int kGroup = Op::kHeldElements / kMostRingGroups;
  // A team of two or more is over half full. The other ops are given no shorter rows.
  static constexpr int kFewestInATeam = kMostRingGroups / 2 + 1;
  static constexpr int kFewestGroups = kSumsColumns ? 1 : kFewestInATeam;
};

// As Team, for sums, in half the shuffles: even lanes add up the first value, and odd ones the
// last.
class PairTeam {
 public:
  template <int K>
  __device__ Floats<K> sum(const Floats<K>& own) {
    if (blockDim.x == 1) return own;
    const bool odd = K > 1 && threadIdx.x % 2 != 0;
    float value =
        (odd ? own[K - 1] : own[0]) + __shfl_xor_sync(kAllLanes, odd ? own[0] : own[K - 1], 1);
#pragma unroll
    for (int distance = 2; distance < kWarp; distance *= 2) {
      const float other = __shfl_xor_sync(kAllLanes, value, distance);
      if (distance < blockDim.x) value += other;
    }
    if (blockDim.x > kWarp) {
      // Calls alternate between two buffers, as Team's do.
      __shared__ float buffers[2][kWarp];
      const unsigned lane = threadIdx.x % kWarp;
      float* const of_warps = buffers[turn_ ^= 1] + threadIdx.y * blockDim.x / (kWarp / 2);
      if (lane < 2) of_warps[threadIdx.x / kWarp * 2 + lane] = value;
      __syncthreads();
      value = lane < blockDim.x / (kWarp / 2) ? of_warps[lane] : kNothing;
#pragma unroll
      for (int distance = 2; distance < kWarp; distance *= 2)
        value += __shfl_xor_sync(kAllLanes, value, distance);
    }
    const float other = K > 1 ? __shfl_xor_sync(kAllLanes, value, 1) : value;
    return generate<K>([&](int i) { return odd == (i > 0) ? value : other; });
  }

 private:
  int turn_ = 0;
};

// What a thread keeps from row to row.
template <class Op>
struct RingThread {
  OperandsOf<Op> operands;
  const RingWalk& walk;
  int piece;
  Size first_col;
  int last_elements;  // that its last group has
  ClusterTeam cluster;
  Array<Floats<Op::kHeldElements>, 2> streamed;
  PairTeam team;
};

template <class Op, class T, int Groups>
class RingRow : public RowReductions<RingRow<Op, T, Groups>> {
  using Tuning = RingTuning<Op>;
  // Only the longest are ever pieces.
  static constexpr bool kMayBePiece = Tuning::kSumsColumns && Groups == kMostRingGroups;

 public:
  static constexpr int N = Tuning::kGroup;

  // A team past the tile's last row reads that one again, and does not own it.
  __device__ RingRow(RingThread<Op>& thread, const TilePlaces& tile, int row)
      : thread_(thread), tile_(tile), row_(min(row, tile.rows - 1)), owns_(row < tile.rows) {}

  __device__ Size index() const { return tile_.first_row + row_; }
  __device__ Size width() const { return thread_.walk.cols; }
  __device__ bool owns() const { return owns_; }
  __device__ bool leads() const { return writes() && threadIdx.x == 0 && thread_.piece == 0; }

  __device__ auto stream(const View<const T>& view, float /*fill*/) const {
    const int place = place_in(thread_.operands.streamed, view);
    return [all = place == 0 ? thread_.streamed[0] : thread_.streamed[1]](int group) {
      return generate<N>([&](int i) { return all[group * N + i]; });
    };
  }

  // The last group may reach into the next row.
  template <Reuse = Reuse::possible>
  __device__ auto load(const View<const T>& view) const {
    return keep([this, first = first_element(kLoadedRoles +
                                             place_in(thread_.operands.loaded, view))](int group) {
      return generate<N>(
          [&](int i) { return value_of<T>(shared_at<BitsOf<T>>(first + offset(group, i))); });
    });
  }

  __device__ float load_statistic(const View<const float>& view) const {
    if (!view) return 0.0F;
    const int role = kStatisticRoles + place_in(thread_.operands.statistics, view);
    return shared_at<float>(tile_.starts[role] + row_ * sizeof(float));
  }

  template <class Sequence>
  __device__ static auto keep(const Sequence& sequence) {
    return kept<Groups, N>(sequence);
  }

  template <class Sequence>
  __device__ float sum(const Sequence& sequence) const {
    return totals(sequence)[0];
  }

  template <class... Sequences>
  __device__ auto totals(const Sequences&... sequences) const {
    constexpr int K = sizeof...(Sequences);
    const RingWalk& walk = thread_.walk;
    const int reduction = reductions_++;
    if (kMayBePiece && reduction < walk.known) {
      const auto known =
          shared_at<Totals>(tile_.starts[kKnownRoles + reduction] + row_ * sizeof(Totals));
      return generate<K>([&](int i) { return known[i]; });
    }
    const Floats<K> own{own_sum(sequences)...};
    if (Groups < Tuning::kFewestInATeam) return own;
    if (kMayBePiece && walk.cluster > 1) return thread_.cluster.reduce(Plus{}, own);
    const Floats<K> sums = thread_.team.sum(own);
    if (kMayBePiece && walk.summaries != nullptr && reduction == walk.known && threadIdx.x == 0 &&
        owns_)
      walk.summaries[thread_.piece * walk.rows + index()] = {{sums[0], sums[K - 1]}};
    return sums;
  }

  template <class Sequence>
  __device__ void store(const View<T>& view, const Sequence& sequence,
                        bool accumulate = false) const {
    if (!writes()) return;
    auto groups = generate<Groups>(keep(sequence));
    if (accumulate) {
      const auto* const old = reinterpret_cast<const char*>(
          anchored(view.at(index(), thread_.first_col + threadIdx.x)));
      groups = generate<Groups>([&](int group) {
        return generate<N>([&](int i) {
          return groups[group][i] +
                 value_of<T>(has(group, i)
                                 ? *reinterpret_cast<const BitsOf<T>*>(old + offset(group, i))
                                 : 0);
        });
      });
    }
    const unsigned first = first_element(kStoredRole);
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const auto words = Words<T, 4>::round(&groups[group][i / 4 * 4]);
        if (has(group, i))
          shared_at<BitsOf<T>>(first + offset(group, i)) =
              static_cast<BitsOf<T>>(words.element(i % 4));
      }
    }
  }

 private:
  __device__ bool writes() const {
    return owns_ && (!kMayBePiece || thread_.walk.summaries == nullptr);
  }
  __device__ bool has(int group, int i) const {
    return group + 1 < Groups || i < thread_.last_elements;
  }
  __device__ unsigned offset(int group, int i) const {
    return group + i == 0 ? 0 : thread_.walk.offsets[group * N + i];
  }

  __device__ unsigned first_element(int role) const {
    unsigned address =
        tile_.starts[role] + row_ * thread_.walk.pitches[role] + threadIdx.x * sizeof(T);
    // Opaque, or the compiler keeps a register for each element's offset.
    asm("" : "+r"(address));
    return address;
  }

  // One chain for each place in a group.
  template <class Sequence>
  __device__ float own_sum(const Sequence& sequence) const {
    auto sums = generate<N>([](int) { return kNothing; });
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      const auto terms = sequence(group);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (has(group, i)) sums[i] = add_term(sums[i], terms, i);
      }
    }
    return fold<N>(Plus{}, sums);
  }

  RingThread<Op>& thread_;
  const TilePlaces& tile_;
  int row_;
  bool owns_;
  mutable int reductions_ = 0;
};

// A thread's sums down its own columns.
template <class Op>
class RingSums {
  static constexpr int kGroup = RingTuning<Op>::kGroup;
  static constexpr int kElements = Op::kHeldElements;

 public:
  // `partial` is the block's piece of partial sums, or null when nobody wants them.
  __device__ explicit RingSums(float* partial) : partial_(partial) {}

  template <class T, int Groups, class Sequence>
  __device__ void add(const RingRow<Op, T, Groups>& row, const Sequence& sequence) {
    if (partial_ == nullptr || !row.owns()) return;
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      const auto terms = sequence(group);
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        float& sum = sums_[group * kGroup + i];
        sum = add_term(sum, terms, i);
      }
    }
  }

  // Adds the teams in order. The whole block calls it together, with room for all its sums.
  __device__ void publish(float* room, int cols) const {
    if (partial_ == nullptr) return;
    const int pitch = kElements * blockDim.x + 1;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kElements; ++i)
      room[threadIdx.y * pitch + threadIdx.x + i * blockDim.x] = sums_[i];
    __syncthreads();
#pragma unroll 1
    for (int col = thread_in_block(); col < cols; col += blockDim.x * blockDim.y) {
      float sum = room[col];
#pragma unroll 4
      for (int team = 1; team < blockDim.y; ++team) sum += room[team * pitch + col];
      partial_[col] = sum;
    }
  }

 private:
  float* partial_;
  Floats<kElements> sums_{};
};

}  // namespace kassay::cuda::sm90
