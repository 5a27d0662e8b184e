// Repeat: fills a run of memory with copies of a row, for each of some items. A period is enough
// copies to be whole packs, so a thread puts its pack together once, and writes it to many periods.
#pragma once

#include "cuda/skeleton/move.cuh"

namespace kassay::cuda {

// The output has no gaps.
struct Repeat {
  Tensor from, to;  // for their addresses, and from's stride between items
  Size items, copies, cols;
};

namespace repeat_detail {

constexpr int kThreads = 128;
constexpr int kPeriods = 8;  // of a thread

struct Geometry {
  Size items, from_stride;
  Size length, period;  // of an item's output, in elements
  Divisor by_packs, by_bands;
  Divisor32 by_cols;
};

template <class Change, class Bits>
__global__ void __launch_bounds__(kThreads)
    repeat_kernel(Change change, Geometry g, const Bits* source, Bits* target) {
  constexpr int N = kPackSize<Bits>;
  const auto [rest, pack] = g.by_packs.divide(Size{blockIdx.x} * kThreads + threadIdx.x);
  const auto [item, band] = g.by_bands.divide(rest);
  if (item >= g.items) return;
  Bits* const to = target + item * g.length;
  const int lead = reinterpret_cast<std::uintptr_t>(to) / sizeof(Bits) % move_detail::kSector<Bits>;
  const Bits* const from = anchored(source + item * g.from_stride);
  unsigned col = g.by_cols.divide(pack * N - lead + g.period).remainder;
  const auto elements = generate<N>([&](int) {
    const Bits element = from[col];
    col = col + 1 < g.by_cols.value() ? col + 1 : 0;
    return element;
  });
  const auto words = change(assemble<Bits, N>([&](int i) { return elements[i]; }));

  Size at = band * kPeriods * g.period + pack * N - lead;
#pragma unroll 1
  for (int k = 0; k < kPeriods && at < g.length; ++k, at += g.period) {
    if (at >= 0 && at + N <= g.length) {
      words.store(to + at);
    } else {
      put<false>(to + at, words, elements_within(pack_count<N>(-at), pack_count<N>(g.length - at)));
    }
  }
}

}  // namespace repeat_detail

// Call it once the call is ready. False if there are too few periods for it to pay.
template <class Change>
bool try_repeat(const Call& call, const Repeat& repeat, const Change& change) {
  using namespace repeat_detail;
  using Bits = Change::To;
  constexpr Size N = kPackSize<Bits>;
  constexpr Size kLongestPeriod = 1 << 29;
  constexpr Size kLeastPeriods = 4;
  if (repeat.cols == 0 || repeat.cols > kLongestPeriod / N) return false;
  const Size least = std::lcm(repeat.cols, N);
  const Size period = least * (least < kThreads * N ? 2 * ceil_div(kThreads * N, 2 * least) : 1);
  const Size length = repeat.copies * repeat.cols;
  if (length < kLeastPeriods * period) return false;
  const Size bands = ceil_div(length + move_detail::kSector<Bits> - 1, kPeriods * period);
  call.launch(repeat_kernel<Change, Bits>,
              {ceil_div(repeat.items * bands * (period / N), kThreads), kThreads}, change,
              {repeat.items, repeat.from.stride, length, period, Divisor(period / N),
               Divisor(bands), Divisor32(repeat.cols)},
              static_cast<const Bits*>(repeat.from.data), static_cast<Bits*>(repeat.to.data));
  return true;
}

}  // namespace kassay::cuda
