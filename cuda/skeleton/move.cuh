// Move: copies rows from where a locator finds them to where it sends them. A few lanes share a
// row, and each takes up to four packs of it, so one look-up serves several loads in flight.
//
// Nothing is summed along a row, so packs can be cut from a sector boundary of the destination: off
// alignment, only the loads and the two ends of a row go element by element. A short row would then
// be all ends, so there a block finds many routes first, and its threads share the elements.
#pragma once

#include <algorithm>
#include <numeric>

#include "cuda/common/divisor32.cuh"
#include "cuda/skeleton/bits.cuh"

namespace kassay::cuda {

// What a locator gives for a row: its offsets from the two operands' first elements.
struct Route {
  Size from = 0;
  Size to = 0;
  bool reads = true;  // otherwise the row is zeros
  bool writes = true;
};

struct Move {
  Tensor from, to;  // for their addresses and types
  Size rows = 0;
  Size cols = 0;
  Size unit = 1;            // every offset of every route is a multiple of it
  Size step = 1;            // from one source element of a row to the next
  bool accumulate = false;  // only for a move that changes nothing
};

// The same operand, `elements` further on.
inline Tensor advanced(Tensor operand, Size elements) {
  operand.data = static_cast<char*>(operand.data) + elements * operand.element_bytes;
  return operand;
}

// The change that a move makes to a pack on its way, from bits to bits. This one makes none.
template <class Bits>
struct Unchanged {
  using From = Bits;
  using To = Bits;
  // To a thread. Two leave registers for a full multiprocessor.
  static constexpr int kPacks = 2;
  static constexpr Reuse kReuse = Reuse::possible;

  __device__ auto operator()(const Words<Bits, kPackSize<Bits>>& words) const { return words; }
};

namespace move_detail {

constexpr int kThreads = 128;

// Two warps that each wrote a part of a sector would slow memory down.
template <class To>
constexpr int kSector = 32 / sizeof(To);

// Neighbouring lanes cover at least 64 bytes in one access.
constexpr Size kLaneMultiple = 4;

template <class Change>
constexpr int kElements =
    std::min(kPackSize<typename Change::From>, kPackSize<typename Change::To>);

template <class Change>
constexpr bool kChanges = !std::is_same_v<Change, Unchanged<typename Change::To>>;

// Where a row is found by arithmetic alone, there is no look-up to share.
template <bool Aligned, class Locate, class Change>
constexpr int kPacksOf =
    Aligned && !kChanges<Change> && requires { Locate::kReadsNothing; } ? 1 : Change::kPacks;

struct Geometry {
  Size rows, cols, step, lanes;
  Divisor per_row;
  Type type;
  bool accumulate;
};

template <bool Aligned, class Locate, class Change>
__global__ void __launch_bounds__(kThreads)
    move_kernel(Locate locate, Change change, Geometry g, const typename Change::From* source,
                typename Change::To* target) {
  using To = typename Change::To;
  constexpr int N = kElements<Change>;
  constexpr int kPacks = kPacksOf<Aligned, Locate, Change>;

  const auto [row, lane] = g.per_row.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  if (row >= g.rows) return;
  const Route route = locate(row);
  if (!route.writes) return;
  To* const to = target + route.to;
  const int lead = Aligned ? 0 : reinterpret_cast<std::uintptr_t>(to) / sizeof(To) % kSector<To>;

  const auto cols =
      generate<kPacks>([&, lane = lane](int k) { return (lane + k * g.lanes) * N - lead; });

  const auto live = generate<kPacks>([&](int k) {
    if (Aligned) return elements_within(0, cols[k] < g.cols ? N : 0);
    return elements_within(k == 0 ? pack_count<N>(-cols[k]) : 0, pack_count<N>(g.cols - cols[k]));
  });
  const auto fetch_all = [&](Size step) {
    return generate<kPacks>([&](int k) {
      return change(fetch<N, Aligned, Change::kReuse>(source + route.from + cols[k] * step, step,
                                                      route.reads ? live[k] : 0));
    });
  };
  // A constant step spares an address for each element.
  auto packs = Aligned || g.step == 1 ? fetch_all(1) : fetch_all(g.step);
  if (!kChanges<Change> && g.accumulate) {
#pragma unroll
    for (int k = 0; k < kPacks; ++k)
      add_to(packs[k], g.type, fetch<N, Aligned>(to + cols[k], 1, live[k]));
  }
#pragma unroll
  for (int k = 0; k < kPacks; ++k) put<Aligned>(to + cols[k], packs[k], live[k]);
}

// Of a thread, in a short row.
constexpr int kShortRowElements = 8;
constexpr int kBlockElements = kThreads * kShortRowElements;
// Past these, packs measured faster.
template <class To>
constexpr Size kLongestShortRow = sizeof(To) == 2 ? 96 : 32;
constexpr Size kLongestRowOfPairs = 288;

struct ShortRows {
  Size rows;
  int block_rows;
  Divisor32 per_row;
  int shift;  // 1 where pairs move as one element
  Type type;
  bool accumulate;
};

template <class Locate, class Change>
__global__ void __launch_bounds__(kThreads)
    short_rows_kernel(Locate locate, Change change, ShortRows g,
                      const typename Change::From* source, typename Change::To* target) {
  using From = typename Change::From;
  using To = typename Change::To;
  constexpr int N = kElements<Change>;
  // For each row, where element 0 of the block would lie; or null.
  extern __shared__ uint4 routes[];
  auto* const froms = reinterpret_cast<const From**>(routes);
  auto* const tos = reinterpret_cast<To**>(routes) + g.block_rows + 1;
  const Size first_row = Size{blockIdx.x} * g.block_rows;
#pragma unroll 1
  for (int row = threadIdx.x; row <= g.block_rows; row += kThreads) {
    Route route{.reads = false, .writes = false};
    if (row < g.block_rows && first_row + row < g.rows) route = locate(first_row + row);
    const int before = row * g.per_row.value();
    froms[row] =
        route.reads && route.writes ? source + ((route.from >> g.shift) - before) : nullptr;
    tos[row] = route.writes ? target + ((route.to >> g.shift) - before) : nullptr;
  }
  __syncthreads();

  // The last route is for the elements past the block's rows.
  const auto rows = generate<kShortRowElements>(
      [&](int k) { return min(g.per_row.quotient(threadIdx.x + k * kThreads), g.block_rows); });
  const auto load = [&]<class Bits>(Bits* const* starts) {
    const auto elements = generate<kShortRowElements>([&](int k) -> std::remove_const_t<Bits> {
      Bits* const start = starts[rows[k]];
      return start != nullptr ? anchored(start + threadIdx.x)[k * kThreads] : 0;
    });
    return generate<kShortRowElements / N>([&](int pack) {
      return assemble<std::remove_const_t<Bits>, N>([&](int i) { return elements[pack * N + i]; });
    });
  };
  auto packs =
      generate<kShortRowElements / N>([&, all = load(froms)](int k) { return change(all[k]); });
  if (!kChanges<Change> && g.accumulate) {
    const auto old = load(tos);
#pragma unroll
    for (int k = 0; k < kShortRowElements / N; ++k) add_to(packs[k], g.type, old[k]);
  }
#pragma unroll
  for (int k = 0; k < kShortRowElements; ++k) {
    if (To* const start = tos[rows[k]]; start != nullptr)
      anchored(start + threadIdx.x)[k * kThreads] = element_of(packs[k / N], k % N);
  }
}

template <class Locate, class Change>
void move_short_rows(const Call& call, const Move& move, const Locate& locate, const Change& change,
                     int shift = 0) {
  const Size cols = move.cols >> shift;
  const auto block_rows = static_cast<int>(kBlockElements / cols);
  call.launch(short_rows_kernel<Locate, Change>,
              {ceil_div(move.rows, block_rows), kThreads, 1, 2 * sizeof(void*) * (block_rows + 1)},
              locate, change,
              {move.rows, block_rows, Divisor32(cols), shift, move.to.type, move.accumulate},
              static_cast<const typename Change::From*>(move.from.data),
              static_cast<typename Change::To*>(move.to.data));
}

}  // namespace move_detail

// Call it once the call is ready. `locate(row)` gives a Route, on the device.
template <class Locate, class Change>
void run_move(const Call& call, const Move& move, const Locate& locate, const Change& change) {
  using namespace move_detail;
  constexpr int N = kElements<Change>;
  if (move.cols == 0) return;
  const auto is_in_packs_of = [&](Size elements) {
    const auto starts_one = [&](const Tensor& operand) {
      return reinterpret_cast<std::uintptr_t>(operand.data) % (elements * operand.element_bytes) ==
             0;
    };
    return move.step == 1 && std::gcd(move.unit, move.cols) % elements == 0 &&
           starts_one(move.from) && starts_one(move.to);
  };
  const bool aligned = is_in_packs_of(N);
  if constexpr (std::is_same_v<Change, Unchanged<std::uint16_t>>) {
    if (!aligned && !move.accumulate && move.cols <= kLongestRowOfPairs && is_in_packs_of(2))
      return move_short_rows(call, move, locate, Unchanged<std::uint32_t>{}, 1);
  }
  if (!aligned && move.step == 1 && move.cols <= kLongestShortRow<typename Change::To>)
    return move_short_rows(call, move, locate, change);
  const Size packs = ceil_div(move.cols + (aligned ? 0 : kSector<typename Change::To> - 1), N);
  const int held = aligned ? kPacksOf<true, Locate, Change> : kPacksOf<false, Locate, Change>;
  const Size lanes = std::min(packs, ceil_div(packs, held * kLaneMultiple) * kLaneMultiple);
  call.launch(
      aligned ? move_kernel<true, Locate, Change> : move_kernel<false, Locate, Change>,
      {ceil_div(move.rows * lanes, kThreads), kThreads}, locate, change,
      {move.rows, move.cols, move.step, lanes, Divisor(lanes), move.to.type, move.accumulate},
      static_cast<const typename Change::From*>(move.from.data),
      static_cast<typename Change::To*>(move.to.data));
}

template <class Locate>
void run_move(const Call& call, const Move& move, const Locate& locate) {
  with_bits(move.to, [&]<class Bits>() { run_move(call, move, locate, Unchanged<Bits>{}); });
}

}  // namespace kassay::cuda
