// The plan of a transform in shared memory: its radices, and where its points lie.
#pragma once

#include <algorithm>

#include "cuda/audio/teams.cuh"
#include "cuda/common/divisor32.cuh"

namespace kassay::cuda {

// High ones, so that lengths such as 400 and 480 take two passes.
inline constexpr std::array kRadices{24, 20, 16, 15, 10, 8, 5, 4, 3, 2};
inline constexpr int kMostLanes = 512;
inline constexpr int kMostPasses = 9;  // for 2 · 3^8

// Factors of a length, descending.
struct Radices {
  std::array<int, kMostPasses> values{};
  int count = 0;

  // Of all ways to go on with kRadices from `next` on, keeps in `best` the one with the fewest
  // passes, and then the highest last radix.
  constexpr void complete(int rest, std::size_t next, Radices& best) {
    if (rest == 1) {
      if (best.count == 0 || count < best.count || values[count - 1] > best.values[count - 1])
        best = *this;
      return;
    }
    if (count == (best.count > 0 ? best.count : kMostPasses)) return;
    for (; next < kRadices.size(); ++next) {
      if (rest % kRadices[next] != 0) continue;
      values[count++] = kRadices[next];
      complete(rest / kRadices[next], next, best);
      --count;
    }
  }
};

struct Pass {
  Divisor32 radix;
  Divisor32 span;       // between the points of a butterfly
  int pitch = 0;        // the same in shared memory
  Fraction half_turns;  // of the pass's first root
};

struct Passes {
  int points;
  int count = 0;
  Fraction pair_half_turns;
  Pass passes[kMostPasses]{};
  // Neighbouring threads are a whole butterfly apart in the last pass, and a span of the first
  // apart when they read results. A spare point after each makes both strides odd, where they are
  // not, and so spreads them over the banks. Each is kept as the spares to 2^31 points.
  unsigned spares[2]{};

  constexpr explicit Passes(int n) : points(n), pair_half_turns(n) {
    Radices chosen;
    Radices().complete(n, 0, chosen);
    auto& radices = chosen.values;
    count = chosen.count;
    if (count == 0) return;
    // The last pass has no twiddles, and needs no spares if its radix is odd.
    const auto end = radices.begin() + count;
    auto odd = end;
    for (auto radix = radices.begin(); radix != end; ++radix) odd = *radix % 2 != 0 ? radix : odd;
    // With three passes or more, the highest radix stays first, where it keeps most loads in
    // flight.
    const auto last = odd != end ? odd : radices.begin() + (count > 2 ? 1 : 0);
    std::rotate(last, last + 1, end);
    if (odd == end) spares[0] = ceil_div(Size{1} << 31, end[-1]);
    if (room_for(n / radices[0]) % 2 == 0) spares[1] = ceil_div(Size{1} << 31, n / radices[0]);
    for (int index = 0; index < count; n /= radices[index++]) {
      const int span = n / radices[index];
      passes[index] = {Divisor32(radices[index]), Divisor32(span), room_for(span),
                       Fraction(n / 2.0)};
    }
  }

  [[nodiscard]] constexpr int room_for(int length) const {
    return static_cast<int>(length + (Size{length} * spares[0] >> 31) +
                            (Size{length} * spares[1] >> 31));
  }

  [[nodiscard]] constexpr Teams teams(Size rows) const {
    constexpr int kLeastThreads = 128;
    int lanes = 1;
    while (lanes * kPointsPerLane < points && lanes < kMostLanes) lanes *= 2;
    const auto wanted = static_cast<int>(std::min<Size>(kLeastThreads / lanes, rows));
    return {lanes, std::max(wanted, 1), room_for(points)};
  }
};

}  // namespace kassay::cuda
