#pragma once

#include <algorithm>

#include "cuda/audio/teams.cuh"

namespace kassay::cuda {

// Exact for dividends and divisors up to 2^15. By default, every quotient is 0.
struct SmallDivisor {
  int value = 1;
  unsigned reciprocal = 0;

  SmallDivisor() = default;
  explicit SmallDivisor(int divisor) : value(divisor), reciprocal(0x7fffffffU / divisor + 1) {}
  __device__ int into(int dividend) const { return __umulhi(2 * dividend, reciprocal); }
};

// 1 / divisor in two parts, so that a multiple of it is rounded once.
struct Fraction {
  float high = 0, low = 0;

  Fraction() = default;
  explicit Fraction(double divisor) : high(1 / divisor), low(1 / divisor - high) {}
  __device__ float times(float k) const { return fmaf(k, high, k * low); }
};

// For any length: decimation in frequency, in place in shared memory, which leaves the result in
// digit-reversed order. The teams' rows lie end to end, and the block shares each pass among all
// its threads. The radices are high, so that lengths such as 400 and 480 take two passes.
class SharedTransform {
 public:
  static constexpr int kThreads = 512;
  static constexpr int kMostPoints = kLongestTransform / 2;  // in a real transform
  static constexpr bool kFixed = false;

  static constexpr std::array kRadices{24, 20, 16, 15, 10, 8, 5, 4, 3, 2};
  static constexpr int kMostPasses = 9;  // for 2 · 3^8

  struct Pass {
    SmallDivisor radix;
    SmallDivisor span;    // between the points of a butterfly
    int pitch = 0;        // the same in shared memory
    Fraction half_turns;  // of the pass's first root
  };

  struct Plan {
    int points;
    int count = 0;
    Fraction pair_half_turns;
    Pass passes[kMostPasses];
    // Neighbouring threads are a whole butterfly apart in the last pass, and a span of the first
    // apart when they read results. A spare point after each makes both strides odd, where they are
    // not, and so spreads them over the banks.
    SmallDivisor spares[2];

    explicit Plan(int n) : points(n), pair_half_turns(n) {
      std::array<int, kMostPasses> radices{};
      for (int rest = n; const int radix : kRadices) {
        for (; rest % radix == 0; rest /= radix) radices[count++] = radix;
      }
      if (count == 0) return;
      // The last pass has no twiddles, and needs no spares if its radix is odd.
      const auto end = radices.begin() + count;
      const auto odd = std::find_if(radices.begin(), end, [](int radix) { return radix % 2 != 0; });
      std::iter_swap(odd != end ? odd : radices.begin(), end - 1);
      if (odd == end) spares[0] = SmallDivisor(end[-1]);
      if (room_for(n / radices[0]) % 2 == 0) spares[1] = SmallDivisor(n / radices[0]);
      for (int index = 0; index < count; n /= radices[index++]) {
        const int span = n / radices[index];
        passes[index] = {SmallDivisor(radices[index]), SmallDivisor(span), room_for(span),
                         Fraction(n / 2.0)};
      }
    }

    [[nodiscard]] int room_for(int length) const {
      const auto added = [&](SmallDivisor every) {
        return every.value > 1 ? length / every.value : 0;
      };
      return length + added(spares[0]) + added(spares[1]);
    }

    [[nodiscard]] Teams teams(Size rows) const {
      constexpr int kLeastThreads = 128;
      int lanes = 1;
      while (lanes * kPointsPerLane < points && lanes < kThreads) lanes *= 2;
      const auto wanted = static_cast<int>(std::min<Size>(kLeastThreads / lanes, rows));
      return {lanes, std::max(wanted, 1), room_for(points)};
    }
  };

  __device__ explicit SharedTransform(const Plan& plan)
      : plan_(plan), row_(shared_points() + position(threadIdx.y * plan.points)) {}

  __device__ int points() const { return plan_.points; }
  __device__ int lanes() const { return blockDim.x; }
  __device__ int teams() const { return blockDim.y; }

  template <class Point>
  __device__ void load(Point point) {
    in_batches<kPointsPerLane / 2>(points(), point,
                                   [&](int k, Complex z) { row_[position(k)] = z; });
  }

  template <class Pair>
  __device__ void load_pairs(Pair pair) {
    in_batches<kPointsPerLane / 4>(
        points() / 2 + 1, [&](int k) { return pair(k, pair_root(k)); },
        [&](int k, const Points<2>& both) {
          if (k > 0) row_[position(points() - k)] = both[1];
          row_[position(k)] = both[0];
        });
  }

  __device__ void run() {
    __syncthreads();
#pragma unroll 1
    for (int index = 0; index < plan_.count; ++index) {
      const Pass& pass = plan_.passes[index];
      unrolled<kRadixCount>([&]<int I>() {
        if (pass.radix.value == kRadix<I>) run_pass<kRadix<I>>(pass);
      });
      __syncthreads();
    }
  }

  template <class Take>
  __device__ void store(Take take) const {
    constexpr int kBatch = 4;
#pragma unroll 1
    for (int first = threadIdx.x; first < points(); first += kBatch * lanes()) {
      const auto k = generate<kBatch>([&](int j) { return first + j * lanes(); });
      const Points<kBatch> z = results(k);
#pragma unroll
      for (int j = 0; j < kBatch; ++j) {
        if (k[j] < points()) take(k[j], z[j]);
      }
    }
  }

  template <class Take>
  __device__ void store_pairs(Take take) const {
#pragma unroll 1
    for (int k = threadIdx.x; 2 * k <= points(); k += lanes()) {
      const Points<2> both = results<2>({{k, k == 0 ? 0 : points() - k}});
      take(k, pair_root(k), both[0], both[1]);
    }
  }

  // Puts the result in order, for the whole block to read. It takes at most kMostPoints.
  __device__ void publish() const {
    const auto k = generate<kPointsPerLane>(
        [&](int j) { return static_cast<int>(threadIdx.x) + j * lanes(); });
    const Points<kPointsPerLane> z = results(k);
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kPointsPerLane; ++j) {
      if (k[j] < points()) published(threadIdx.y)[k[j]] = z[j];
    }
    __syncthreads();
  }
  __device__ Complex* published(int team) const { return shared_points() + team * points(); }

 private:
  static constexpr int kRadixCount = kRadices.size();
  template <int I>
  static constexpr int kRadix = kRadices[I];

  __device__ int position(int index) const {
    return index + plan_.spares[0].into(index) + plan_.spares[1].into(index);
  }

  __device__ Complex pair_root(int k) const { return root(plan_.pair_half_turns.times(k), 0.5F); }

  // put(k, get(k)) for the lane's k below `end`, with a batch of gets in flight. A lane that runs
  // out gets the last again, which costs less than a branch.
  template <int Batch, class Get, class Put>
  __device__ void in_batches(int end, Get get, Put put) const {
#pragma unroll 1
    for (int first = threadIdx.x; first < end; first += Batch * lanes()) {
      const auto values =
          generate<Batch>([&](int j) { return get(min(first + j * lanes(), end - 1)); });
#pragma unroll
      for (int j = 0; j < Batch; ++j) {
        if (first + j * lanes() < end) put(first + j * lanes(), values[j]);
      }
    }
  }

  // Each digit of k, from the lowest, counts the spans of one pass. A k past the end gives 0.
  template <int Count>
  __device__ Points<Count> results(const Array<int, Count>& k) const {
    Array<int, Count> rest = k;
    Array<int, Count> offset{};
#pragma unroll 1
    for (int index = 0; index + 1 < plan_.count; ++index) {
      const Pass& pass = plan_.passes[index];
#pragma unroll
      for (int j = 0; j < Count; ++j) {
        const int higher = pass.radix.into(rest[j]);
        offset[j] += (rest[j] - higher * pass.radix.value) * pass.pitch;
        rest[j] = higher;
      }
    }
    return generate<Count>(
        [&](int j) { return k[j] < points() ? row_[offset[j] + rest[j]] : Complex{}; });
  }

  template <int R>
  __device__ void run_pass(const Pass& pass) const {
    const int span = pass.span.value;
    const int pitch = pass.pitch;
    const int butterflies = teams() * points() / R;
#pragma unroll 1
    for (int b = threadIdx.y * lanes() + threadIdx.x; b < butterflies; b += teams() * lanes()) {
      const int group = pass.span.into(b);
      const int k = b - group * span;
      Complex* first = shared_points() + position(group * span * R + k);
      Points<R> x = dft(generate<R>([&](int r) { return first[r * pitch]; }));
      if (span > 1) x = twiddled(x, powers_of_root<R>(pass.half_turns.times(k)));
#pragma unroll
      for (int r = 0; r < R; ++r) first[r * pitch] = x[r];
    }
  }

  const Plan& plan_;
  Complex* row_;
};

}  // namespace kassay::cuda
