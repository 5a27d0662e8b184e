// A block's piece of one row after another. The next one is on its way to the slots while the op
// works on this one in registers, and the streamed operands stay in slots of their own.
#pragma once

#include "cuda/common/any_layout.cuh"
#include "cuda/skeleton/row.cuh"
#include "cuda/skeleton/row_listed.cuh"
#include "cuda/skeleton/sm90/slot.cuh"

namespace kassay::cuda::sm90 {

struct RowWalk {
  int rows, cols;
  int step;  // from a cluster's row to its next
  bool aligned;
};

// The whole cluster calls advance(), the reductions and store() together.
template <class T, int Packs, int Team, class Operands>
class SlotRow : public RowReductions<SlotRow<T, Packs, Team, Operands>> {
  using Room = Slot<T, Packs, Team>;
  using Held = Room::Held;

  // The loaded operands', the streamed ones', and one that every store passes through.
  static constexpr int kSlots = Operands::kLoaded + Operands::kStreamed + 1;

 public:
  static constexpr int N = kPackSize<T>;
  static constexpr int kPacks = Packs;

  static constexpr std::size_t shared_bytes(int threads) {
    return std::size_t{kSlots} * Room::size(threads) * kPackBytes;
  }

  // It has no row until advance() brings it to `index`.
  __device__ SlotRow(ClusterTeam& team, const Operands& operands, const RowWalk& walk, int index)
      : team_(team),
        operands_(operands),
        walk_(walk),
        index_(index - walk.step),
        first_(cluster_rank() * length()),
        cols_(min(walk.cols - first_, length())) {
    fetch_next();
#pragma unroll
    for (int place = 0; place < Operands::kStreamed; ++place) {
      const View<const T> view = *operands.streamed[place];
      const auto packs = load_packs<Packs>(view.data + first_ + column(0), Team * N,
                                           view ? count(0) : 0, operands.fills[place]);
#pragma unroll
      for (int k = 0; k < Packs; ++k)
        slot(Operands::kLoaded + place).set_own(k, __builtin_bit_cast(Words<T, N>, packs[k]));
    }
  }

  __device__ bool has_next() const { return index_ + walk_.step < walk_.rows; }

  __device__ void advance() {
    index_ += walk_.step;
    statistics_ = next_statistics_;
    await_packs();
    // In whole packs, each thread reads only what it copied.
    if (!walk_.aligned) {
      for_each_loaded(
          [&](int place, View<const T> /*view*/) { slot(place).set_end(ends_[place]); });
      __syncthreads();
    }
#pragma unroll
    for (int place = 0; place < Operands::kLoaded; ++place)
      held_[place] = slot(place).read(Room::lead(piece(*operands_.loaded[place], index_)));
    if (!walk_.aligned) __syncthreads();
    if (has_next()) fetch_next();
  }

  __device__ ClusterTeam& team() const { return team_; }
  __device__ Size index() const { return index_; }
  __device__ int width() const { return walk_.cols; }
  __device__ int first() const { return first_; }
  __device__ int cols() const { return cols_; }
  __device__ bool leads() const { return thread_in_block() == 0 && first_ == 0; }
  // Within the piece.
  __device__ static int column(int k) { return Room::column(k); }

  __device__ auto stream(const View<const T>& view, float /*fill*/) const {
    return [from = slot(Operands::kLoaded + place_in(operands_.streamed, view))](int k) {
      return Pack<T, N, true>(from.own(k));
    };
  }

  template <Reuse = Reuse::possible>
  __device__ auto load(const View<const T>& view) const {
    return unpacked(held(view));
  }

  __device__ auto load(const View<const T>& view, float fill) const {
    const auto filled = Words<T, N>::round(generate<N>([=](int) { return fill; }));
    return unpacked(view ? held(view) : generate<Packs>([&](int) { return filled; }));
  }

  __device__ float load_statistic(const View<const float>& view) const {
    return place_in(operands_.statistics, view) == 0 ? statistics_[0] : statistics_[1];
  }

  template <class Sequence>
  __device__ static auto keep(const Sequence& sequence) {
    return kept<Packs, N>(sequence);
  }

  template <class Combine, class Sequence>
  __device__ float fold_own(Combine combine, const Sequence& sequence) const {
    const auto over_packs = [&](auto terms) {
      float result = Combine::kIdentity;
#pragma unroll
      for (int k = 0; k < Packs; ++k) result = combine(result, fold<N>(combine, terms(k)));
      return result;
    };
    if (count(Packs - 1) >= N) return over_packs(sequence);
    // Opaque, or the comparisons of every element would be kept from row to row.
    int live = count(0);
    asm volatile("" : "+r"(live));
    return over_packs(
        [&](int k) { return cut_off<N>(sequence(k), live - k * Team * N, Combine::kIdentity); });
  }

  template <class Sequence>
  __device__ void store(View<T> view, const Sequence& sequence, bool accumulate = false) const {
    const Room through = slot(kSlots - 1);
    T* const to = piece(view, index_);
    const auto results = keep(sequence);
    Held packs;
    if (accumulate) {
      through.fetch(to, cols_);
      if (Room::takes_ends()) through.set_end(Room::load_end(to, cols_));
      await_packs();
      if (!walk_.aligned) __syncthreads();
      const auto sums = each(Plus{}, results, unpacked(through.read(Room::lead(to))));
      packs = generate<Packs>([&](int k) { return Words<T, N>::round(sums(k)); });
    } else {
      packs = generate<Packs>([&](int k) { return Words<T, N>::round(results(k)); });
    }
    if (walk_.aligned) {
      T* const own = anchored(to + column(0));
#pragma unroll
      for (int k = 0; k < Packs; ++k) {
        if (count(k) > 0) packs[k].store(own + k * Team * N);
      }
      return;
    }
    // Otherwise, a barrier of advance() or of a reduction has followed the slot's last use.
    if (accumulate) __syncthreads();
#pragma unroll
    for (int k = 0; k < Packs; ++k) through.set_own(k, packs[k]);
    __syncthreads();
    through.drain(to, cols_);
  }

 private:
  __device__ static int length() { return blockDim.y * (Team * Packs * N); }

  __device__ static Room slot(int place) {
    return Room(staging() + place * Room::size(blockDim.y * Team));
  }

  __device__ static auto unpacked(const Held& packs) {
    return [=](int k) { return Pack<T, N, true>(packs[k]); };
  }

  // Of the elements of the thread's k-th pack: anything above N means N, and anything below 0 none.
  __device__ int count(int k) const { return cols_ - column(0) - k * Team * N; }

  __device__ Held held(const View<const T>& view) const {
    return place_in(operands_.loaded, view) == 0 ? held_[0] : held_[Operands::kLoaded - 1];
  }

  template <class Element>
  __device__ Element* piece(View<Element> view, unsigned row) const {
    return view.at(row, static_cast<unsigned>(first_));
  }

  // Only the second may be absent.
  template <class Use>
  __device__ void for_each_loaded(Use use) const {
#pragma unroll
    for (int place = 0; place < Operands::kLoaded; ++place) {
      if (place == 0 || *operands_.loaded[place]) use(place, *operands_.loaded[place]);
    }
  }

  // Asks L2 for a piece's whole packs.
  __device__ void expect_piece(const T* start) const {
    const Cuts<T> cuts(start, cols_);
    if (cuts.end == cuts.begin) return;
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start + cuts.begin),
                 "r"((cuts.end - cuts.begin) * int{sizeof(T)}));
  }

  __device__ void fetch_next() {
    const int next = index_ + walk_.step;
    for_each_loaded(
        [&](int place, View<const T> view) { slot(place).fetch(piece(view, next), cols_); });
#pragma unroll
    for (int place = 0; place < Operands::kStatistics; ++place) {
      const View<const float> view = *operands_.statistics[place];
      if (view) next_statistics_[place] = view[next];
    }
    if (!Room::takes_ends()) return;
    if (!walk_.aligned) {
      for_each_loaded([&](int place, View<const T> view) {
        ends_[place] = Room::load_end(piece(view, next), cols_);
      });
    }
    if (operands_.accumulates && *operands_.stored[0] && threadIdx.x == 0)
      expect_piece(piece(*operands_.stored[0], next));
  }

  ClusterTeam& team_;
  Operands operands_;
  const RowWalk& walk_;
  int index_;
  int first_, cols_;  // of the block's piece
  Array<Held, Operands::kLoaded> held_;
  Array<typename Room::End, Operands::kLoaded> ends_{};
  Floats<2> statistics_{}, next_statistics_{};
};

}  // namespace kassay::cuda::sm90
