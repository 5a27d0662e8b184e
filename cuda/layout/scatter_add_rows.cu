// Scatter-add with no float atomics. The rows are sorted by their index, so that each row of the
// table is the sum of a run of them.
//
// Work is shared out by sorted rows and not by runs, so it is even however skewed the index is. A
// team of lanes takes a few rows in turn, and 16 teams make a span. A run that goes on past its
// team is finished through shared memory, and one that goes on past its span by a second kernel,
// which also clears the rows that no index names. The cuts depend on the number of rows alone.
//
// Limit: the sort, which nothing overlaps. On narrow rows it moves more bytes than the sums do.
//
// Reference: reference/layout/indexed.hpp
// Contract: contracts/ops/layout/indexed.cpp
// Check: kassay check scatter_add_rows

#include <algorithm>
#include <bit>

#include "cuda/common/any_layout.cuh"
#include "cuda/common/divisor32.cuh"
#include "cuda/layout/sort.hpp"
#include "cuda/skeleton/bits.cuh"
#include "kassay/kernels/layout.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTeamsShift = 4;
constexpr int kTeams = 1 << kTeamsShift;  // of a span
constexpr int kRowsInFlight = 4;
constexpr int kSpansInFlight = 32;
constexpr Size kClearedHalves = 32 << 10;  // two bytes each, by a block

struct Runs {
  const SortEntry* sorted;
  Size cols;
  unsigned rows, spans;
  std::uint32_t limit;  // the key of every index that is out of range
  int span_shift;
  // [spans][cols]: the sums of the run that enters a span, and of one that starts in it and leaves.
  float* entering;
  float* leaving;
  bool accumulate;

  // The place before the first wraps around.
  __device__ std::uint32_t key_at(unsigned place) const {
    return place < rows ? sorted[place].key : limit;
  }

  // How many keys are below `bound`, of the first `count` that lie 2^spacing apart. It searches by
  // eighths, since seven probes at once take no longer than one.
  __device__ unsigned count_below(std::uint32_t bound, unsigned count, int spacing) const {
    constexpr int kWaysShift = 3;
    unsigned below = 0;
#pragma unroll 1
    for (int shift = (31 - __clz(count | 1)) / kWaysShift * kWaysShift; shift >= 0;
         shift -= kWaysShift) {
      const auto keys = generate<(1 << kWaysShift) - 1>([&](int way) {
        const Size probe = below + (Size{way + 1} << shift) - 1;
        return probe < count ? sorted[probe << spacing].key : limit;
      });
#pragma unroll
      for (const std::uint32_t key : keys.items) below += key < bound ? 1U << shift : 0;
    }
    return below;
  }
};

// A thread's columns: a pack, or off alignment as many elements that lie a team apart.
template <class T, bool Aligned>
class Columns {
 public:
  static constexpr int N = kPackSize<T>;

  __device__ Columns(Size slab, Size cols)
      : first_(slab * blockDim.x * N + threadIdx.x * (Aligned ? N : 1)) {
#pragma unroll
    for (int i = 0; i < N; ++i) live_ |= first_ + (Aligned ? 0 : i * step()) < cols ? 1U << i : 0;
  }

  [[nodiscard]] __device__ Size first() const { return first_; }
  [[nodiscard]] __device__ bool exist() const { return live_ != 0; }

  // These two take the address of the first.
  template <Reuse Expected = Reuse::possible>
  __device__ Pack<T, N, true> load(const T* from, bool wanted) const {
    const auto words = fetch<N, Aligned, Expected>(reinterpret_cast<const BitsOf<T>*>(from), step(),
                                                   wanted ? (Aligned ? 1 : live_) : 0);
    return Pack<T, N, true>(__builtin_bit_cast(Words<T, N>, words));
  }

  template <class To>
  __device__ void store(To* to, const Floats<N>& values) const {
    if constexpr (Aligned && std::is_same_v<To, T>) {
      Words<T, N>::round(values).store(to);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (Aligned || (live_ >> i & 1) != 0) to[i * step()] = static_cast<To>(values[i]);
      }
    }
  }

 private:
  __device__ static int step() { return Aligned ? 1 : blockDim.x; }

  Size first_;
  unsigned live_ = 0;
};

// threadIdx.y is the team. Neighbouring blocks have the same rows, and the next slab of columns.
template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads, Aligned ? 4 : 3)
    sum_kernel(Runs runs, Divisor slabs, View<const T> x, View<T> y) {
  constexpr int N = kPackSize<T>;
  // Of the run that enters a team: its sum there, and whether it ends there.
  __shared__ Floats<N> entering[kThreads];
  __shared__ bool ends[kThreads];
  const auto [block, slab] = slabs.divide(blockIdx.x);
  const Columns<T, Aligned> columns(slab, runs.cols);
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  const auto team = static_cast<unsigned>(block) * blockDim.y + threadIdx.y;
  const int team_shift = runs.span_shift - kTeamsShift;
  const unsigned begin = team << team_shift;
  const unsigned end = min(begin + (1U << team_shift), runs.rows);
  std::uint32_t key = runs.key_at(begin);
  const bool works = key < runs.limit && columns.exist();
  const bool is_entered = works && key == runs.key_at(begin - 1);
  x.data = anchored(x.data + columns.first());
  y.data = anchored(y.data + columns.first());

  Floats<N> sum{};
  const auto add = [&](const auto& term) {
    sum = generate<N>([&](int i) { return sum[i] + term[i]; });
  };
  const auto write = [&] {
    T* const to = y.at(key, 0);
    if (runs.accumulate) add(columns.load(to, true));
    columns.store(to, sum);
  };
  bool in_entered = is_entered;
  const auto end_run = [&] {
    if (in_entered) {
      entering[thread] = sum;
    } else {
      write();
    }
    in_entered = false;
  };

  bool leaves = false;
  if (works) {
    const auto entries_from = [&](unsigned first) {
      return generate<kRowsInFlight>([&](int k) { return runs.sorted[min(first + k, end - 1)]; });
    };
    auto entries = entries_from(begin);
    // A row of the table is asked for when its run starts, and read when that ends.
    if (runs.accumulate && !is_entered) prefetch(y.at(key, 0));
#pragma unroll 1
    for (unsigned first = begin; first < end; first += kRowsInFlight) {
      const auto keys = generate<kRowsInFlight>([&](int k) { return entries[k].key; });
      const auto terms = generate<kRowsInFlight>([&](int k) {
        return columns.template load<Reuse::none>(x.at(entries[k].position, 0),
                                                  first + k < end && keys[k] < runs.limit);
      });
      entries = entries_from(first + kRowsInFlight);
      if (runs.accumulate) {
#pragma unroll
        for (int k = 0; k < kRowsInFlight; ++k) {
          if (keys[k] < runs.limit && keys[k] != (k == 0 ? key : keys[k - 1]))
            prefetch(y.at(keys[k], 0));
        }
      }
#pragma unroll
      for (int k = 0; k < kRowsInFlight; ++k) {
        if (keys[k] != key && keys[k] < runs.limit) {
          end_run();
          key = keys[k];
          sum = {};
        }
        add(terms[k]);
      }
    }
    const bool goes_on = key == runs.key_at(end);
    ends[thread] = !(goes_on && in_entered);
    leaves = goes_on && !in_entered;
    if (!leaves) end_run();
  }
  __syncthreads();

  // Adds what the span's teams have of a run, from the `skipped`-th after this one. Says whether
  // the run ends in the span.
  const auto follow = [&](int skipped) {
#pragma unroll 1
    for (int next = skipped; threadIdx.y % kTeams + next < kTeams; ++next) {
      add(entering[thread + next * blockDim.x]);
      if (ends[thread + next * blockDim.x]) return true;
    }
    return false;
  };
  const Size of_span = (team >> kTeamsShift) * runs.cols + columns.first();
  if (leaves) follow(1) ? write() : columns.store(runs.leaving + of_span, sum);
  if (is_entered && threadIdx.y % kTeams == 0) {
    sum = {};
    follow(0);
    columns.store(runs.entering + of_span, sum);
  }
}

// A thread has one column of the run that starts in a span and leaves it, if there is one.
__device__ void finish_run(const Runs& runs, const AnyReals& y, Size span, Size col) {
  const auto start = [&](int later) {
    return static_cast<unsigned>(span + later) << runs.span_shift;
  };
  const std::uint32_t key = runs.key_at(start(1) - 1);
  const std::uint32_t before = runs.key_at(start(0) - 1);
  const std::uint32_t next = runs.key_at(start(1));
  const std::uint32_t after_next = runs.key_at(start(2));
  if (key >= runs.limit || key == before || key != next) return;
  const float old = runs.accumulate ? y.at(key, col) : 0;
  float sum = runs.leaving[span * runs.cols + col] + runs.entering[(span + 1) * runs.cols + col];
  const Size end = key == after_next ? runs.count_below(key + 1, runs.spans, runs.span_shift) : 0;
#pragma unroll 1
  for (Size first = span + 2; first < end; first += kSpansInFlight) {
    const int count = pack_count<kSpansInFlight>(end - first);
    const float* from = runs.entering + first * runs.cols + col;
    const auto terms = generate<kSpansInFlight>([&](int k) {
      const float* const term = anchored(from);
      from = term + runs.cols;
      return k < count ? *term : 0;
    });
#pragma unroll
    for (const float term : terms.items) sum += term;
  }
  y.set(key, col, sum + old);
}

// The table in units of two bytes, so that one kernel clears any type.
struct Clearing {
  std::uint16_t* table;
  Size rows, cols, stride;
  Divisor slabs;
  int block_rows;
  Divisor32 packs;  // of a row in a slab, cut at the boundaries of its address
};

__device__ void clear_unnamed(const Runs& runs, const Clearing& c, Size block) {
  constexpr int N = kPackSize<std::uint16_t>;
  __shared__ bool is_cleared[kThreads];
  const auto [band, slab] = c.slabs.divide(block);
  const Size top = band * c.block_rows;
  if (const Size key = top + threadIdx.x; threadIdx.x < c.block_rows) {
    is_cleared[threadIdx.x] =
        key < runs.limit ? runs.key_at(runs.count_below(key, runs.rows, 0)) != key : key < c.rows;
  }
  __syncthreads();
  const int cols = pack_count<kClearedHalves>(c.cols - slab * kClearedHalves);
  for (int item = threadIdx.x; item < c.block_rows * c.packs.value(); item += kThreads) {
    const auto [row, pack] = c.packs.divide<int>(item);
    if (!is_cleared[row]) continue;
    std::uint16_t* const to = c.table + (top + row) * c.stride + slab * kClearedHalves;
    const int col = pack * N - static_cast<int>(reinterpret_cast<std::uintptr_t>(to) / 2 % N);
    put<false>(to + col, Words<std::uint16_t, N>{},
               elements_within(pack_count<N>(-col), pack_count<N>(cols - col)));
  }
}

// The first `finishing` blocks finish runs, and mostly wait for memory while the others clear.
__global__ void __launch_bounds__(kThreads, 4)
    finish_kernel(Runs runs, AnyReals y, Divisor per_span, Size finishing, Clearing clearing) {
  if (blockIdx.x >= finishing) return clear_unnamed(runs, clearing, blockIdx.x - finishing);
  const auto [span, col] = per_span.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  finish_run(runs, y, span, col);
}

void launch_sums(const Call& call, const Runs& runs, const Tensor& x, const Tensor& y) {
  const Size packs = ceil_div(x.cols * x.element_bytes, kPackBytes);
  const Size slabs = ceil_div(packs, kThreads / kTeams);
  const auto lanes = static_cast<unsigned>(ceil_div(packs, slabs));
  const unsigned block_spans = kThreads / kTeams / lanes;
  with_storage(call, [&]<class T>() {
    call.launch(in_whole_packs({x, y}, kPackBytes) ? sum_kernel<T, true> : sum_kernel<T, false>,
                {ceil_div(runs.spans, block_spans) * slabs, lanes, block_spans * kTeams}, runs,
                Divisor(slabs), x, y);
  });
}

void launch_finish(const Call& call, const Runs& runs, const Tensor& y) {
  const Size halves = y.element_bytes / 2;
  const Size slabs = ceil_div(y.cols * halves, kClearedHalves);
  const Size width = std::min(y.cols * halves, kClearedHalves);
  const Size packs =
      ceil_div(width, kPackSize<std::uint16_t>) + (in_whole_packs({y}, kPackBytes) ? 0 : 1);
  const auto block_rows = static_cast<int>(std::clamp<Size>(kClearedHalves / width, 1, kThreads));
  const Size finishing = ceil_div(std::max<Size>(Size{runs.spans} - 1, 0) * y.cols, kThreads);
  const Size clearing = runs.accumulate ? 0 : ceil_div(y.rows, block_rows) * slabs;
  call.launch(finish_kernel, {finishing + clearing, kThreads}, runs, y, Divisor(y.cols), finishing,
              {static_cast<std::uint16_t*>(y.data), y.rows, y.cols * halves, y.stride * halves,
               Divisor(slabs), block_rows, Divisor32(packs)});
}

void scatter_add_rows(const kassay_scatter_add_rows_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor index = call.input("index", args.index, {x.rows}, {.type = Type::u32});
  const Tensor y = call.output("y", args.y, {kAny, x.cols});
  const IndexSort sort(call, index, y.rows);
  // About √rows, since one thread may have to add up a sum from each span.
  const int span_shift =
      std::clamp<int>(std::bit_width(static_cast<std::uint64_t>(x.rows)) / 2, 7, 11) + 1;
  const Size spans = ceil_div(x.rows, Size{1} << span_shift);
  float* const entering = call.scratch(spans * x.cols);
  float* const leaving = call.scratch(spans * x.cols);
  if (!call.ready() || y.rows == 0 || y.cols == 0) return;

  const Runs runs{sort.run(call),
                  x.cols,
                  static_cast<unsigned>(x.rows),
                  static_cast<unsigned>(spans),
                  static_cast<std::uint32_t>(std::min<Size>(y.rows, UINT32_MAX)),
                  span_shift,
                  entering,
                  leaving,
                  args.accumulate != 0};
  launch_sums(call, runs, x, y);
  launch_finish(call, runs, y);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(scatter_add_rows)
