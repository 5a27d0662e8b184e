// Sums along one axis. A long axis is cut into chunks, whose sums are added as partials.hpp says.
// Every choice of order depends on the sizes of one item alone. Most planes go to the column
// skeleton, and the kernels here take the rest.
//
// Reference: reference/reduce/sums.hpp
// Contract: contracts/ops/reduce/sums.cpp
// Check: kassay check row_dot sum_axis

#include <algorithm>
#include <bit>

#include "cuda/common/team.cuh"
#include "cuda/reduce/column_sums.hpp"
#include "cuda/skeleton/partials.hpp"
#include "cuda/skeleton/row_runs.cuh"
#include "kassay/kernels/reduce.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kInFlight = 4;
constexpr Size kMostChunks = 1024;
constexpr Size kWidestNarrowPlane = 48;

// Dropping lines early measured slower in f32.
template <class T>
constexpr Reuse kReuse = sizeof(T) == 2 ? Reuse::none : Reuse::possible;

// Where a block's sums go: to the output, or to their chunk's plane of the workspace.
struct Sums {
  View<float> view;
  Size chunk_stride;
  bool accumulate;

  __device__ void write(Size chunk, Size row, Size col, float sum) const {
    float* const to = view.at(row, col) + chunk * chunk_stride;
    *to = accumulate ? *to + sum : sum;
  }
};

// Cuts `steps` into chunks of a whole number of `unit`, and calls launch(length, chunks, sums).
template <class Launcher>
void run_in_chunks(Call& call, Size steps, Size unit, const Tensor& y, bool accumulate,
                   Launcher launch) {
  const Size length = unit * std::max<Size>(ceil_div(steps, unit * kMostChunks), 1);
  const Size chunks = std::max<Size>(ceil_div(steps, length), 1);
  if (chunks == 1) {
    if (call.ready()) launch(length, chunks, Sums{y, 0, accumulate});
    return;
  }
  const Partials partials(call, y, chunks, accumulate);
  if (!call.ready()) return;
  const Tensor plane{.data = partials.data, .rows = y.rows, .stride = y.cols};
  launch(length, chunks, Sums{plane, y.rows * y.cols, false});
  finish(call, partials);
}

// Along the last axis. A team owns a chunk of a row, and thread t adds packs t, t + team, ...
// `step` is the distance between the elements of a; any but 1 needs the general variant, and no b.
template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads)
    along_rows(View<const T> a, Size step, View<const T> b, Size rows, Size cols, Size chunk_cols,
               unsigned chunks, Size ahead, Sums sums) {
  constexpr int N = kPackSize<T>;
  using Loaded = Pack<T, N, Aligned, kReuse<T>>;
  const Size row = Size{blockIdx.x / chunks} * blockDim.y + threadIdx.y;
  const Size chunk = blockIdx.x % chunks;
  const Size end = row < rows ? min(cols, (chunk + 1) * chunk_cols) : 0;
  const int gap = blockDim.x * N;

  // Packs that load element by element take a register for each, so fewer are in flight.
  constexpr int kPacks = Aligned ? kInFlight : kInFlight * kPackSize<float> / N;
  // To make up for that, a lane in eight asks L2 for a line of a later block's row.
  const bool prefetches = kPacks < kInFlight && threadIdx.x % 8 == 0 && row + ahead < rows;
  Floats<N> running{};
  Size col = chunk * chunk_cols + threadIdx.x * N;
  for (; col < end && (Aligned || step == 1); col += kPacks * gap) {
    const int left = pack_count<kPacks * kThreads * N>(end - col);
    const auto load = [&](View<const T> view, float fill) {
      return generate<kPacks>([&, from = anchored(view.at(row, col))](int k) {
        if (prefetches && view && left > k * gap) prefetch(from + ahead * view.stride + k * gap);
        return Loaded(from + k * gap, view ? left - k * gap : 0, fill);
      });
    };
    const auto firsts = load(a, 0.0F);
    const auto seconds = load(b, 1.0F);
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
#pragma unroll
      for (int i = 0; i < N; ++i) running[i] = fmaf(firsts[k][i], seconds[k][i], running[i]);
    }
  }
#pragma unroll 1
  for (; !Aligned && col < end; col += gap) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (col + i < end) running[i] += static_cast<float>(*a.at(row, (col + i) * step));
    }
  }
  const float sum = Team().reduce(Plus{}, Floats<1>{fold<N>(Plus{}, running)})[0];
  if (threadIdx.x == 0 && row < rows) sums.write(chunk, row, 0, sum);
}

// The same for rows that are no whole packs. Each lane adds its stretch in order. The plan's
// columns are those of a chunk, and where a row has several a block takes only one row.
template <class T>
__global__ void __launch_bounds__(kMostRunThreads)
    along_stretches(RunPlan plan, View<const T> a, Size step, View<const T> b, Size all_cols,
                    unsigned chunks, Sums sums) {
  const unsigned chunk = blockIdx.x % chunks;
  const Size first_row = Size{blockIdx.x / chunks} * plan.block_rows;
  const Size first_col = Size{chunk} * plan.cols;
  const auto rows = static_cast<int>(min(plan.rows - first_row, Size{plan.block_rows}));
  const auto cols = static_cast<int>(min(all_cols - first_col, Size{plan.cols}));
  const RowRun<T> firsts(a.at(first_row, first_col * step), a.stride, rows, cols, 0, step);
  const RowRun<T> seconds(b.at(first_row, first_col), b.stride, b ? rows : 0, cols, plan.packs);
  await_runs();
  Team team;
#pragma unroll 1
  for (int turn = 0; turn < rows; turn += blockDim.y) {
    const int row = turn + threadIdx.y;
    const int end = row < rows ? min(plan.end(), cols) : 0;
    const T* const first = firsts.row(row);
    const T* const second = seconds.row(row);
    float sum = 0.0F;
    if (b) {
#pragma unroll 4
      for (int col = plan.begin(); col < end; ++col) sum = fmaf(first[col], second[col], sum);
    } else {
#pragma unroll 4
      for (int col = plan.begin(); col < end; ++col) sum += static_cast<float>(first[col]);
    }
    sum = team.reduce(Plus{}, Floats<1>{sum})[0];
    if (threadIdx.x == 0 && row < rows) sums.write(chunk, first_row + row, 0, sum);
  }
}

// For products of f32, packs measured faster unless a row is less than one.
bool suits_stretches(const Tensor& a, const Tensor& b) {
  const Size bytes = a.cols * a.element_bytes;
  if (a.element_bytes == sizeof(float) && b.present) return bytes > 0 && bytes < kPackBytes;
  const Size most_chunks = a.element_bytes == sizeof(float) ? 1 : kMostChunks;
  return bytes == kPackBytes ||
         (bytes % kPackBytes != 0 && a.cols <= most_chunks * RunPlan::longest_row(a.element_bytes));
}

void sum_stretches(Call& call, const Tensor& a, Size step, const Tensor& b, const Tensor& y,
                   bool accumulate) {
  constexpr int kAccesses = 2;
  Tensor chunk = a;
  chunk.cols = ceil_div(a.cols, ceil_div(a.cols, RunPlan::longest_row(a.element_bytes)));
  run_in_chunks(call, a.cols, chunk.cols, y, accumulate,
                [&](Size /*length*/, Size chunks, const Sums& sums) {
                  const RunPlan plan(chunk, b.present ? 2 : 1, kAccesses);
                  Launch shape = plan.launch();
                  shape.blocks *= chunks;
                  with_storage(call, [&]<class T>() {
                    call.launch(along_stretches<T>, shape, plan, a, step, b, a.cols,
                                static_cast<unsigned>(chunks), sums);
                  });
                });
}

// `y` is a column.
void sum_rows(Call& call, const Tensor& a, Size step, const Tensor& b, const Tensor& y,
              bool accumulate) {
  // A few long rows wait for each round in turn, and a second launch costs as much as two more.
  constexpr Size kMostRoundsAlone = 4;
  constexpr Size kRoundsInAChunk = 2;
  constexpr Size kPrefetchedElements = 1 << 19;
  if (suits_stretches(a, b)) return sum_stretches(call, a, step, b, y, accumulate);
  with_storage(call, [&]<class T>() {
    constexpr Size kRound = kInFlight * kPackSize<T>;
    // Lanes that each read a short row of two inputs alone would lose its lines before they end.
    const Size of_lane =
        b.present && a.cols <= 2 * kRound && a.cols % kPackSize<T> == 0 ? kRound / 2 : kRound;
    const auto team = std::bit_ceil(
        static_cast<unsigned>(std::clamp<Size>(ceil_div(a.cols, of_lane), 1, kThreads)));
    const unsigned teams = kThreads / team;
    const bool aligned = step == 1 && in_whole_packs({a, b}, kPackBytes);
    const bool is_alone = a.cols <= kMostRoundsAlone * kRound * kThreads;
    run_in_chunks(call, a.cols, (is_alone ? kMostRoundsAlone : kRoundsInAChunk) * kRound * kThreads,
                  y, accumulate, [&](Size length, Size chunks, const Sums& sums) {
                    call.launch(aligned ? along_rows<T, true> : along_rows<T, false>,
                                {ceil_div(a.rows, teams) * chunks, team, teams}, a, step, b, a.rows,
                                a.cols, length, static_cast<unsigned>(chunks),
                                kPrefetchedElements / std::max<Size>(a.cols, 1), sums);
                  });
  });
}

struct Planes {
  Size outer, n, inner;
  Divisor packs_per_row;
};

// Down the middle axis. threadIdx.x picks a pack of the output, and threadIdx.y a slot. Slot s adds
// the chunk's rows s, s + slots, ... in order, and the slots are added as a tree.
template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads)
    down_planes(View<const T> x, Planes planes, Size chunk_rows, unsigned bands, Sums sums) {
  constexpr int N = kPackSize<T>;
  const Size chunk = blockIdx.x / bands;
  const auto [plane, pack] =
      planes.packs_per_row.divide(Size{blockIdx.x % bands} * blockDim.x + threadIdx.x);
  const Size col = pack * N;
  const int count = plane < planes.outer ? pack_count<N>(planes.inner - col) : 0;
  const Size end = min(planes.n, (chunk + 1) * chunk_rows);

  Floats<N> own{};
  for (Size row = chunk * chunk_rows + threadIdx.y; row < end; row += kInFlight * blockDim.y) {
    const auto packs = generate<kInFlight>([&](int k) {
      const Size at = row + k * blockDim.y;
      // Element loads take long to issue, so a lane in eight asks L2 for the next round.
      const Size next = at + kInFlight * blockDim.y;
      if (!Aligned && threadIdx.x % 8 == 0 && count > 0 && next < end)
        prefetch(x.at(plane * planes.n + next, col));
      return Pack<T, N, Aligned, kReuse<T>>(x.at(plane * planes.n + at, col), at < end ? count : 0);
    });
#pragma unroll
    for (const auto& loaded : packs.items) {
#pragma unroll
      for (int i = 0; i < N; ++i) own[i] += loaded[i];
    }
  }

  // Each slot writes once, when it drops out, so no round needs a second barrier.
  __shared__ float of_threads[N][kThreads];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  for (int half = kThreads / 2; half >= blockDim.x; half /= 2) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (thread >= half && thread < 2 * half) of_threads[i][thread] = own[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (thread < half) own[i] += of_threads[i][thread + half];
    }
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (threadIdx.y == 0 && i < count) sums.write(chunk, plane, col + i, own[i]);
  }
}

// The same where rows are a few elements, which no pack fits. A thread takes one element of a row,
// so a plane's slots are one run of memory, and a block has several planes.
template <class T>
__global__ void __launch_bounds__(kThreads)
    down_narrow_planes(View<const T> x, Size outer, Size n, unsigned inner, unsigned slots,
                       Size chunk_rows, unsigned bands, Sums sums) {
  constexpr int kLoads = 16;
  const unsigned group = slots * inner;
  const unsigned planes = kThreads / group;
  const unsigned within = threadIdx.x % group;
  const Size chunk = blockIdx.x / bands;
  const Size plane = Size{blockIdx.x % bands} * planes + threadIdx.x / group;
  const bool live = threadIdx.x < planes * group && plane < outer;
  const Size first = chunk * chunk_rows + within / inner;

  float own = 0.0F;
  const T* next = x.at(plane * n + first, within % inner);
  const Size step = slots * x.stride;
  const int slot_bits = __ffs(slots) - 1;
  Size left = live ? (min(n, (chunk + 1) * chunk_rows) - first + slots - 1) >> slot_bits : 0;
  for (; left > 0; left -= kLoads) {
    const auto terms = generate<kLoads>([&, count = pack_count<kLoads>(left)](int k) {
      const T* const from = anchored(next);
      next = from + step;
      return k < count ? *from : T{};
    });
    own += fold<kLoads>(Plus{}, generate<kLoads>([&](int k) -> float { return terms[k]; }));
  }

  __shared__ float of_threads[kThreads];
  for (unsigned half = group / 2; half >= inner; half /= 2) {
    if (within >= half && within < 2 * half) of_threads[threadIdx.x] = own;
    __syncthreads();
    if (live && within < half) own += of_threads[threadIdx.x + half];
  }
  if (live && within < inner) sums.write(chunk, plane, within, own);
}

void sum_narrow_planes(Call& call, const Tensor& x, const Tensor& y, bool accumulate) {
  constexpr Size kLeastSlotRows = 16;
  constexpr Size kSlotRowsInAChunk = 64;
  const Size n = x.shape[1];
  const auto inner = static_cast<unsigned>(y.cols);
  const unsigned slots = std::bit_floor(
      static_cast<unsigned>(std::clamp<Size>(n / kLeastSlotRows, 1, kThreads / inner)));
  const Size bands = ceil_div(y.rows, kThreads / (slots * inner));
  run_in_chunks(call, n, slots * kSlotRowsInAChunk, y, accumulate,
                [&](Size length, Size chunks, const Sums& sums) {
                  with_storage(call, [&]<class T>() {
                    call.launch(down_narrow_planes<T>, {bands * chunks, kThreads}, x, y.rows, n,
                                inner, slots, length, static_cast<unsigned>(bands), sums);
                  });
                });
}

void sum_planes(Call& call, const Tensor& x, const Tensor& y, bool accumulate) {
  constexpr unsigned kCoalescedPacks = 16;
  constexpr Size kLeastSlotRows = 16;
  constexpr Size kSlotRowsInAChunk = 32;
  const Size n = x.shape[1];
  with_storage(call, [&]<class T>() {
    const Size packs_per_row = ceil_div(y.cols, kPackSize<T>);
    const unsigned side_by_side =
        std::bit_ceil(static_cast<unsigned>(std::min<Size>(packs_per_row, kCoalescedPacks)));
    const unsigned slots = std::bit_floor(
        static_cast<unsigned>(std::clamp<Size>(n / kLeastSlotRows, 1, kThreads / side_by_side)));
    const unsigned lanes = kThreads / slots;
    const Size bands = ceil_div(y.rows * packs_per_row, lanes);
    run_in_chunks(call, n, slots * kSlotRowsInAChunk, y, accumulate,
                  [&](Size length, Size chunks, const Sums& sums) {
                    call.launch(in_whole_packs({x}, kPackBytes) ? down_planes<T, true>
                                                                : down_planes<T, false>,
                                {bands * chunks, lanes, slots}, x,
                                {y.rows, n, y.cols, Divisor(packs_per_row)}, length,
                                static_cast<unsigned>(bands), sums);
                  });
  });
}

// Their 16 slots are too many for a short axis, and too few for a very long one with tiny rows. In
// f32, narrow rows measured as fast by element.
bool suits_column_sums(Size n, const Tensor& x) {
  constexpr Size kLongestTiny = 1 << 22;
  if (x.element_bytes == sizeof(float)) return n >= 256 && x.cols > kWidestNarrowPlane;
  return n >= 128 && x.cols > (n > kLongestTiny ? 8 : 1);
}

void sum_axis(const kassay_sum_axis_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny, kAny});
  const Size n = x.shape[1];
  const Tensor y = call.output("y", args.y, {x.shape[0], x.cols}, {.type = Type::f32});
  if (suits_column_sums(n, x)) return sum_columns(call, x, y, args.accumulate != 0);
  if (x.cols > 1 && x.cols <= kWidestNarrowPlane && x.cols * x.element_bytes % kPackBytes != 0)
    return sum_narrow_planes(call, x, y, args.accumulate != 0);
  if (x.cols != 1) return sum_planes(call, x, y, args.accumulate != 0);
  Tensor rows = x;
  rows.rows = y.rows;
  rows.cols = n;
  rows.stride = n * x.stride;
  sum_rows(call, rows, x.stride, {}, y, args.accumulate != 0);
}

void row_dot(const kassay_row_dot_args& args, Call& call) {
  const Tensor a = call.input("a", args.a, {kAny, kAny});
  const Tensor b = call.input("b", args.b, {a.rows, a.cols}, {.optional = true});
  Tensor y = call.output("y", args.y, {a.rows}, {.type = Type::f32});
  y.rows = a.rows;
  y.cols = y.stride = 1;
  sum_rows(call, a, 1, b, y, args.accumulate != 0);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(sum_axis)
KASSAY_EXPORT(row_dot)
