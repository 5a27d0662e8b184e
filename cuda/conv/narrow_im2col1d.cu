// im2col1d and col2im1d where a tap is shorter than a pack, and so is no unit for a thread.
//
// Limit: instructions, mostly those that find a row in its segment.

#include "cuda/common/any_layout.cuh"
#include "cuda/conv/unfolding1d.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;

// If neither operand has gaps, y is cut into packs as one run. A thread's packs lie a period apart,
// which is a whole number of rows, so it works out once where their elements come from.
constexpr int kPeriodRowMultiple = 16;  // so that a period is whole sectors
constexpr int kPacksInFlight = 4;
constexpr int kPeriods = 2 * kPacksInFlight;  // to a thread

struct Run {
  TapLocator locate;
  Size rows;
  Divisor per_period;  // counts packs
  Divisor32 per_row, per_tap;
  int period_rows;
  int lead;  // elements between a pack's boundary and y
};

template <class Bits>
__global__ void __launch_bounds__(kThreads, 4) unfold_run_kernel(Run run, const Bits* x, Bits* y) {
  constexpr int N = kPackSize<Bits>;
  const Unfolding& u = run.locate.u;
  const int channels = run.per_tap.value();
  const int width = run.per_row.value();
  const auto [stretch, pack] = run.per_period.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  // The first pack may start before y, so this counts from N rows earlier.
  const auto place = run.per_row.divide<int>(static_cast<int>(pack) * N - run.lead + N * width);
  const int col = place.remainder;
  const auto offsets = generate<N>([&](int i) {
    const auto [rows, within] = run.per_row.divide<int>(col + i);
    const auto [tap, channel] = run.per_tap.divide<int>(within);
    return (rows + tap * static_cast<int>(u.dilation)) * channels + channel;
  });
  // From a pack's first position to the last that it reads or writes, as a row of x.
  const Size ahead = run.per_row.quotient(col + N - 1) + max(u.reach() - u.padding, -u.growth);

  Size first_row = stretch * kPeriods * run.period_rows + place.quotient - N;
#pragma unroll 1
  for (int done = 0; done < kPeriods && first_row < run.rows; done += kPacksInFlight) {
    const auto row_of = [&](int k) { return first_row + k * run.period_rows; };
    unsigned at_edges = 0;
    const auto elements = generate<kPacksInFlight>([&](int k) {
      const auto [segment, position] = run.locate.per_segment.divide(max(row_of(k), Size{0}));
      const bool is_inside = row_of(k) >= 0 && row_of(k) < run.rows && position >= u.padding &&
                             position + ahead < u.length_of(segment);
      at_edges |= is_inside ? 0 : 1U << k;
      const Bits* const from = anchored(x + (segment * u.seg + position - u.padding) * channels);
      return generate<N>([&](int i) -> std::uint32_t { return is_inside ? from[offsets[i]] : 0; });
    });
#pragma unroll
    for (int k = 0; k < kPacksInFlight; ++k) {
      if ((at_edges >> k & 1) == 0)
        assemble<Bits, N>([&](int i) { return elements[k][i]; }).store(y + row_of(k) * width + col);
    }
    // At a segment's ends, each element is located by itself.
#pragma unroll 1
    for (; at_edges != 0; at_edges &= at_edges - 1) {
      const Size row = row_of(__ffs(at_edges) - 1);
      const unsigned live = elements_within(pack_count<N>(-row * width - col),
                                            pack_count<N>((run.rows - row) * width - col));
      const auto located = assemble<Bits, N>([&](int i) -> Bits {
        const auto [taps, channel] = run.per_tap.divide<int>(col + i);
        const Route route = run.locate(max(row * u.taps + taps, Size{0}));
        return (live >> i & 1) != 0 && route.reads ? x[route.from + channel] : 0;
      });
      put<false>(y + row * width + col, located, live);
    }
    first_row += kPacksInFlight * run.period_rows;
  }
}

// To fold, a thread has single elements, and a warp's are neighbours in y.
constexpr int kElements = 4;
constexpr int kTapsInFlight = 3;

struct Folding {
  Unfolding u;
  Divisor per_first_row, per_segment;
  Divisor32 per_row;
  bool accumulate;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 4)
    fold_elements_kernel(Folding f, View<const T> x, AnyReals y) {
  const Unfolding& u = f.u;
  const auto first = f.per_first_row.divide(Size{blockIdx.x} * kThreads * kElements);
  struct Element {
    int row, col;  // the row counts from the block's first
    const BitsOf<T>* from;
    // Tap j exists if j × dilation + skipped is below `span`, with no sign.
    unsigned skipped, span;
  };
  const Size reach = u.reach();
  auto elements = generate<kElements>([&](int k) {
    const auto [row, col] =
        f.per_row.divide<int>(static_cast<int>(first.remainder) + k * kThreads + threadIdx.x);
    const auto [segment, position] = f.per_segment.divide(first.quotient + row);
    const Size source = position + u.padding;
    const Size begin = max(source - (u.length_of(segment) + u.growth) + 1, Size{0});
    const Size end = first.quotient + row < u.rows ? min(source, reach) + 1 : 0;
    return Element{row, col,
                   reinterpret_cast<const BitsOf<T>*>(x.at(segment * u.out_seg + source, col)),
                   static_cast<unsigned>(-begin), static_cast<unsigned>(max(end - begin, Size{0}))};
  });
  const Size step = f.per_row.value() - u.dilation * x.stride;
  Floats<kElements> sums{};
#pragma unroll 1
  for (unsigned distance = 0; distance <= reach;) {
    const auto terms = generate<kTapsInFlight>([&](int) {
      const auto of_tap = generate<kElements>([&](int k) -> std::uint32_t {
        Element& element = elements[k];
        const auto* const from = anchored(element.from);
        element.from = from + step;
        return distance + element.skipped < element.span ? *from : 0;
      });
      distance += static_cast<unsigned>(u.dilation);
      return of_tap;
    });
#pragma unroll
    for (const auto& of_tap : terms.items)
      sums = generate<kElements>([&](int k) { return sums[k] + value_of<T>(of_tap[k]); });
  }
#pragma unroll
  for (int k = 0; k < kElements; ++k) {
    const Size row = first.quotient + elements[k].row;
    if (row < u.rows)
      y.set(row, elements[k].col, sums[k] + (f.accumulate ? y.at(row, elements[k].col) : 0));
  }
}

}  // namespace

bool try_narrow_unfold(const Call& call, const TapLocator& locate, const Tensor& x,
                       const Tensor& y) {
  constexpr Size kFurthest = 1 << 20;  // of a pack's sources from its first
  // Rows near a segment's ends cost several times as much.
  constexpr Size kLeastRowsToAnEdgeRow = 8;
  const Unfolding& u = locate.u;
  const Size edge_rows = u.padding + u.reach() / 2 + std::abs(u.growth);
  if (x.cols == 0 || y.rows == 0 || x.cols * x.element_bytes >= kPackBytes || x.type != y.type ||
      x.stride != x.cols || y.stride != y.cols || u.dilation > kFurthest / y.cols ||
      kLeastRowsToAnEdgeRow * edge_rows > u.out_seg)
    return false;
  with_bits(x, [&]<class Bits>() {
    constexpr int N = kPackSize<Bits>;
    const Size period_rows =
        kPeriodRowMultiple * ceil_div(kThreads * N, kPeriodRowMultiple * y.cols);
    const Size packs = period_rows * y.cols / N;
    const int lead = reinterpret_cast<std::uintptr_t>(y.data) / sizeof(Bits) % N;
    const Size stretches = ceil_div(y.rows + lead, kPeriods * period_rows);
    call.launch(unfold_run_kernel<Bits>, {ceil_div(stretches * packs, kThreads), kThreads},
                {locate, y.rows, Divisor(packs), Divisor32(y.cols), Divisor32(x.cols),
                 static_cast<int>(period_rows), lead},
                static_cast<const Bits*>(x.data), static_cast<Bits*>(y.data));
  });
  return true;
}

bool try_narrow_fold(const Call& call, const Unfolding& u, const Tensor& x, const Tensor& y,
                     bool accumulate) {
  // From half a pack on, packs measured as fast.
  if (y.cols == 0 || 2 * y.cols * x.element_bytes >= kPackBytes ||
      (u.taps + kTapsInFlight) * u.dilation > INT32_MAX)
    return false;
  with_type(x.type, [&]<class T>() {
    call.launch(fold_elements_kernel<T>,
                {ceil_div(y.rows * y.cols, kThreads * kElements), kThreads},
                {u, Divisor(y.cols), Divisor(u.seg), Divisor32(y.cols), accumulate}, x, y);
  });
  return true;
}

}  // namespace kassay::cuda
