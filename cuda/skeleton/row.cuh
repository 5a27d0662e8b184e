// A row as an op's device code sees it. One team owns the row; thread t holds packs t, t + team,
// t + 2·team, ... and sums them in that order.
//
// Ops are written once, over sequences: callables that give the thread's k-th pack. While a row
// fits the team's registers it is read once. A longer one is split into pieces, as row_pieces.cuh
// says, or else streamed: `load` and `keep` then hold nothing, and each pass reads the row again.
#pragma once

#include "cuda/common/team.cuh"
#include "cuda/skeleton/row_staging.cuh"

namespace kassay::cuda {

// As the number of packs that a thread holds: the row is streamed.
inline constexpr int kStreamed = 0;

template <class Element>
struct LazyPack {
  Element element;
  __device__ float operator[](int index) const { return element(index); }
};
template <class Element>
LazyPack(Element) -> LazyPack<Element>;

// The sequence function(a, b, ...), evaluated where it is used.
template <class Function, class... Sequences>
__device__ auto each(Function function, const Sequences&... sequences) {
  return [=](auto k) {
    return [=](auto... packs) {
      return LazyPack{[=](int index) { return function(packs[index]...); }};
    }(sequences(k)...);
  };
}

template <class First, class Second>
struct ProductPack {
  First first;
  Second second;
  __device__ float operator[](int index) const { return first[index] * second[index]; }
};

// The sequence a·b, which a row may add up without rounding each product.
template <class First, class Second>
__device__ auto products(const First& a, const Second& b) {
  return [=](auto k) { return ProductPack<decltype(a(k)), decltype(b(k))>{a(k), b(k)}; };
}

template <class Terms>
__device__ float add_term(float sum, const Terms& terms, int index) {
  return sum + terms[index];
}
template <class First, class Second>
__device__ float add_term(float sum, const ProductPack<First, Second>& terms, int index) {
  return fmaf(terms.first[index], terms.second[index], sum);
}

// What a Row is a part of, when it is all of it.
struct WholeRow {
  static constexpr bool kSplit = false;
  static constexpr bool kWrites = true;
  static constexpr Size first = 0;
};

// Reductions see only the row's own columns. In a piece of a row, only across() sees the others.
template <class T, int Packs, bool Aligned, class Piece = WholeRow>
class Row {
 public:
  static constexpr int N = kPackSize<T>;
  static constexpr bool kSplit = Piece::kSplit;
  static constexpr bool kWrites = Piece::kWrites;
  static constexpr bool kHeld = Packs != kStreamed;
  using Index = std::conditional_t<kHeld, int, Size>;

  // A team past the last row gets one of no columns, and so still meets the block's barriers.
  // `ahead` is the distance to a row that L2 is asked for meanwhile, or 0. A kernel that stores off
  // alignment gives its teams neighbouring rows, and has staging_bytes() of dynamic shared memory.
  __device__ Row(Team& team, Size index, Size rows, Size cols, Size ahead, Piece piece = {})
      : team_(team),
        piece_(piece),
        index_(index),
        cols_(index < rows ? static_cast<Index>(cols) : 0),
        ahead_(index + ahead < rows ? ahead : 0) {}

  __device__ Size index() const { return index_; }
  __device__ Index cols() const { return cols_; }
  // Of the whole row: the column at which this piece starts, and how many there are.
  __device__ Size first() const { return piece_.first; }
  __device__ auto width() const {
    if constexpr (kSplit) {
      return piece_.width;
    } else {
      return cols_;
    }
  }

  // True in one thread of the team.
  __device__ static bool leads() { return threadIdx.x == 0; }

  // One element of a loaded row.
  __device__ float element(View<const T> view, Size col) const { return *view.at(index_, col); }

  // A statistic of the whole row. own() gives up to two floats for this piece, and merge(pieces)
  // the row's from theirs. Stages count the statistics that must be known first.
  template <int Stage = 1, class Own, class Merge>
  __device__ auto across(Own own, Merge merge) const {
    if constexpr (kSplit) {
      return piece_.template across<Stage>(team_, own, merge);
    } else {
      return own();
    }
  }

  // sums() over the whole row.
  template <int Stage = 1, class... Sequences>
  __device__ auto totals(const Sequences&... sequences) const {
    return across<Stage>([&] { return sums(sequences...); },
                         [](const auto& pieces) {
                           return pieces.reduce(Plus{}, [](const auto& own, float) { return own; });
                         });
  }

  // Reads the row at each use; for small operands that stay in cache. An absent one reads `fill`.
  __device__ auto stream(View<const T> view, float fill = 0.0F) const {
    const Index limit = view ? cols_ : 0;
    if constexpr (Aligned) {
      return read(view, limit, fill);
    } else {
      return [=, first = first_pack(view)](Index k) {
        return cached_pack<T, N>(first + offset(k), elements_left(limit, k), fill);
      };
    }
  }

  // For a small operand that is streamed after a reduction. With one row, as in a step of
  // decoding, it would otherwise come from memory only then.
  __device__ void expect(View<const T> view) const {
    if (index_ == 0 && view) prefetch_packs(first_pack(view));
  }

  // Reads the row into registers.
  template <Reuse Expected = Reuse::possible>
  __device__ auto load(View<const T> view) const {
    prefetch_next(view);
    return hold(read<kIsLastVisit ? Reuse::none : Expected>(view, cols_, 0.0F));
  }

  // The same for an optional operand, which reads `fill` when it is absent.
  __device__ auto load(View<const T> view, float fill) const {
    if (view) prefetch_next(view);
    return hold(read(view, view ? cols_ : 0, fill));
  }

  // The same, with `fill` in place of the columns from `end` on, which are mostly left unread.
  __device__ auto load_prefix(View<const T> view, Size end, float fill) const {
    static_assert(!kSplit);
    const auto limit = static_cast<Index>(end);
    if (limit == cols_) prefetch_next(view);
    const auto packs = hold(read(view, limit, fill));
    return [=](Index k) {
      const int count = elements_left(limit, k);
      return LazyPack{[=, pack = packs(k)](int i) { return i < count ? pack[i] : fill; }};
    };
  }

  // Evaluates a sequence once, into registers.
  template <class Sequence>
  __device__ auto keep(const Sequence& sequence) const {
    return hold([=](Index k) {
      if constexpr (kHeld) {
        return generate<N>([pack = sequence(k)](int i) { return pack[i]; });
      } else {
        return sequence(k);
      }
    });
  }

  template <class Sequence>
  __device__ float max(const Sequence& sequence) const {
    return team_.reduce(Larger{}, Floats<1>{fold_own(Larger{}, sequence)})[0];
  }

  template <class Sequence>
  __device__ float sum(const Sequence& sequence) const {
    return sums(sequence)[0];
  }

  // Combines one value from each thread.
  template <class Combine>
  __device__ float reduce(Combine combine, float own) const {
    return team_.reduce(combine, Floats<1>{own})[0];
  }

  // Several sums for the price of one barrier.
  template <class... Sequences>
  __device__ auto sums(const Sequences&... sequences) const {
    return team_.reduce(Plus{}, Floats<sizeof...(Sequences)>{fold_own(Plus{}, sequences)...});
  }

  template <class Sequence>
  __device__ void store(View<T> view, const Sequence& sequence) const {
    if (!kWrites) return;
    T* const first = first_pack(view);
    if constexpr (!Aligned) {
      if (!kHeld || kSplit || blockDim.x >= kWarp) return store_staged(first, sequence);
      if constexpr (kHeld && Packs <= kMostShortRowPacks) {
        const int cols = __shfl_sync(kAllLanes, cols_, 0);
        if (view.stride == cols)
          return store_run<Packs>(view.at(index_, 0), cols, cols_ > 0, sequence);
      }
    }
    visit<2>(sequence, [&](Index k, const auto& pack) {
      if constexpr (Aligned && kIsLastVisit) {
        if (count(k) > 0)
          __stcs(reinterpret_cast<uint4*>(first + offset(k)),
                 __builtin_bit_cast(uint4, Words<T, N>::round(pack)));
      } else {
        store_pack<Aligned, N>(first + offset(k), pack, count(k), threadIdx.x > 0);
      }
    });
  }

  template <class Sequence>
  __device__ void store(View<T> view, const Sequence& sequence, bool accumulate) const {
    if (!kWrites) return;
    if constexpr (kHeld) {
      auto packs = generate<Packs>(keep(sequence));
      const auto results = [&](int k) { return packs[k]; };
      if (accumulate) packs = generate<Packs>(keep(each(Plus{}, results, read(view, cols_, 0.0F))));
      store(view, results);
    } else {
      store(view, each(Plus{}, sequence, read(view, accumulate ? cols_ : 0, kNothing)));
    }
  }

  // The row's entry of a per-row input, if that is present.
  __device__ float load_statistic(View<const float> view) const {
    if (!view || cols_ == 0) return 0.0F;
    if (ahead_ > 0 && threadIdx.x == 0) prefetch(&view[index_ + ahead_]);
    return view[index_];
  }

  // Writes the row's entry of a per-row output, if that is present.
  __device__ void store_statistic(View<float> view, float value) const {
    if (kWrites && view && cols_ > 0 && threadIdx.x == 0 && first() == 0) view[index_] = value;
  }

  // Calls use(k, pack) on each of the thread's packs, with `Batch` of them in flight.
  template <int Batch, class Sequence, class Use>
  __device__ void visit(const Sequence& sequence, Use use) const {
    constexpr int kBatch = Packs % Batch == 0 ? Batch : Packs;
    const auto batch = [&](Index first) {
      const auto packs = generate<kBatch>([&](int k) { return sequence(first + k); });
#pragma unroll
      for (int k = 0; k < kBatch; ++k) use(first + k, packs[k]);
    };
    if constexpr (kHeld) {
#pragma unroll
      for (int first = 0; first < Packs; first += kBatch) batch(first);
    } else {
      for (Size first = 0; first * blockDim.x * N < cols_; first += Batch) batch(first);
    }
  }

  // The first column of the thread's k-th pack, and how many of its elements exist: anything
  // above N means N, and anything below 0 none.
  __device__ static Index column(Index k) {
    return static_cast<Index>(threadIdx.x * N + offset(k));
  }
  __device__ int count(Index k) const { return elements_left(cols_, k); }

 private:
  // L2 is then left to the pieces that are yet to be read again.
  static constexpr bool kIsLastVisit = kSplit && kWrites;

  // From the thread's first pack to its k-th.
  __device__ static auto offset(Index k) {
    return static_cast<std::make_unsigned_t<Index>>(k) * (blockDim.x * N);
  }

  template <class Element>
  __device__ Element* first_pack(View<Element> view) const {
    return anchored(view.at(index_, first() + threadIdx.x * N));
  }

  __device__ static int elements_left(Index limit, Index k) {
    const Index left = limit - column(k);
    if constexpr (kHeld) return left;
    return pack_count<N>(left);
  }

  template <Reuse Expected = Reuse::possible>
  __device__ auto read(View<const T> view, Index limit, float fill) const {
    return [=, first = first_pack(view)](Index k) {
      return Pack<T, N, Aligned, Expected>(first + offset(k), elements_left(limit, k), fill);
    };
  }

  // A warp's packs are one run of the row. They pass through shared memory, so that each store of
  // the warp is 32 neighbouring elements. That takes a third of the instructions of store_pack.
  template <class Sequence>
  __device__ void store_staged(T* first, const Sequence& sequence) const {
    const int lane = threadIdx.x % kWarp;
    const int back = lane * (N - 1);  // from the lane's pack to its first element of the run
    uint4* const own = staging() + threadIdx.y * blockDim.x + threadIdx.x;
    const auto* const staged = reinterpret_cast<const BitsOf<T>*>(own) - back;
    visit<2>(sequence, [&](Index k, const auto& pack) {
      // The lanes have read the pack before, and in place, what is about to be written over.
      __syncwarp();
      *own = __builtin_bit_cast(uint4, Words<T, N>::round(pack));
      __syncwarp();
      const auto elements = generate<N>([&](int i) { return staged[i * kWarp]; });
      const Index left = cols_ - column(k) + back;
      const Positions<T> live(((kHeld ? left : pack_count<N * kWarp>(left)) + kWarp - 1) >> 5);
      auto* const to = reinterpret_cast<BitsOf<T>*>(anchored(first - back + offset(k)));
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (live.has(i)) to[i * kWarp] = elements[i];
      }
    });
  }

  template <class Sequence>
  __device__ static auto hold(const Sequence& sequence) {
    if constexpr (kHeld) {
      return [packs = generate<Packs>(sequence)](int k) { return packs[k]; };
    } else {
      return sequence;
    }
  }

  // One lane asks for each 128-byte line.
  __device__ void prefetch_packs(const T* first) const {
    if (threadIdx.x % 8 != 0) return;
#pragma unroll
    for (int k = 0; k < Packs; ++k) {
      if (count(k) > 0) prefetch(first + offset(k));
    }
  }

  __device__ void prefetch_next(View<const T> view) const {
    if (ahead_ > 0) prefetch_packs(first_pack(view) + ahead_ * view.stride);
  }

  template <class Combine, class Sequence>
  __device__ float fold_own(Combine combine, const Sequence& sequence) const {
    float result = Combine::kIdentity;
    visit<kHeld ? 1 : 4>(sequence, [&](Index k, const auto& pack) {
      const int live = count(k);
      const auto terms = generate<N>([&, positions = Positions<T>{live}](int i) {
        return Aligned || positions.has(i) ? pack[i] : Combine::kIdentity;
      });
      // Under a branch, the compiler would put off the loads of single halves until here.
      if ((!Aligned && sizeof(T) == 2) || live > 0)
        result = combine(result, fold<N>(combine, terms));
    });
    return result;
  }

  Team& team_;
  Piece piece_;
  Size index_;
  Index cols_;
  Size ahead_;
};

}  // namespace kassay::cuda
