// The forward FFT of n complex points by a team of threads: threadIdx.x is the lane, and
// threadIdx.y the team. A kernel loads the points, runs the transform, and stores them. All threads
// of the block make each call, whether or not their team has a row.
//
// A real transform of 2n samples ties point k to point n − k, through the root e^(−iπk/n). So both
// kinds of transform also load and store such pairs, for k from 0 to n/2.
#pragma once

#include <algorithm>
#include <cinttypes>

#include "cuda/audio/butterflies.cuh"
#include "cuda/common/large_shared.hpp"

namespace kassay::cuda {

inline constexpr int kLongestTransform = 16384;
inline constexpr int kPointsPerLane = 16;

// One spare point after every 16 keeps strides that are powers of two off a single bank.
__host__ __device__ constexpr int padded(int index) { return index + (index >> 4); }

__device__ inline Complex* shared_points() {
  extern __shared__ float4 memory[];
  return reinterpret_cast<Complex*>(memory);
}

template <int Width>
__device__ Floats<Width> load_floats(const float* from) {
  using Vector = std::conditional_t<Width == 4, float4, float>;
  return __builtin_bit_cast(Floats<Width>, *reinterpret_cast<const Vector*>(from));
}

struct Teams {
  int lanes, count;
  int points;  // of each

  [[nodiscard]] Launch launch(Size blocks) const {
    return {blocks, static_cast<unsigned>(lanes), static_cast<unsigned>(count),
            (padded(count * points) + 1) * sizeof(Complex)};
  }
};

// For a power of two, in Stockham's order. Lane t holds the points t + j·lanes in registers before
// and after each pass, so both ends are coalesced and shared memory only exchanges between passes.
template <int N, int LeastThreads>
class RegisterTransform {
 public:
  static constexpr int kLanes = N / kPointsPerLane;
  static constexpr int kThreads = std::max(kLanes, LeastThreads);
  static constexpr int kMostPoints = N;
  static constexpr bool kFixed = true;

  struct Plan {
    explicit Plan(int /*n*/) {}
    [[nodiscard]] Teams teams(Size /*rows*/) const { return {kLanes, kThreads / kLanes, N}; }
  };

  __device__ explicit RegisterTransform(const Plan& /*plan*/)
      : lane_(threadIdx.x), exchange_(shared_points() + threadIdx.y * padded(N)) {
    __builtin_assume(lane_ >= 0 && lane_ < kLanes);
  }

  __device__ int points() const { return N; }
  __device__ int lanes() const { return kLanes; }
  __device__ int teams() const { return kThreads / kLanes; }

  template <class Point>
  __device__ void load(Point point) {
#pragma unroll
    for (int j = 0; j < kPointsPerLane; ++j) held_[j] = point(lane_ + j * kLanes);
  }

  // pair(k, root) gives the points k and n − k. The second goes to the lane that holds it.
  template <class Pair>
  __device__ void load_pairs(Pair pair) {
    for_each_root([&](int j, Complex w) {
      const Points<2> both = pair(lane_ + j * kLanes, w);
      held_[j] = both[0];
      exchange_[N - lane_ - j * kLanes] = both[1];
    });
    if (lane_ == 0) exchange_[N / 2] = pair(N / 2, Complex{0, -1})[0];
    meet();
#pragma unroll
    for (int j = kHalf; j < kPointsPerLane; ++j) held_[j] = exchange_[lane_ + j * kLanes];
    meet();
  }

  __device__ void run() { passes_from<1>(); }

  template <class Take>
  __device__ void store(Take take) const {
#pragma unroll
    for (int j = 0; j < kPointsPerLane; ++j) take(lane_ + j * kLanes, held_[j]);
  }

  // take(k, root, point k, point n − k)
  template <class Take>
  __device__ void store_pairs(Take take) const {
    meet();
#pragma unroll
    for (int j = kHalf; j < kPointsPerLane; ++j) exchange_[lane_ + j * kLanes] = held_[j];
    if (lane_ == 0) exchange_[N] = held_[0];
    meet();
    for_each_root([&](int j, Complex w) {
      take(lane_ + j * kLanes, w, held_[j], exchange_[N - lane_ - j * kLanes]);
    });
    if (lane_ == 0) take(N / 2, Complex{0, -1}, held_[kHalf], held_[kHalf]);
  }

  // Lets the whole block read every team's result through reals().
  __device__ void publish() const {
    meet();
    store([&](int k, Complex z) { exchange_[k] = z; });
    __syncthreads();
  }
  // `Width` of the result's 2n floats, from a multiple of that on.
  template <int Width>
  __device__ Floats<Width> reals(int team, int index) const {
    return load_floats<Width>(&shared_points()[team * padded(N)].re + index);
  }

 private:
  static constexpr int kHalf = kPointsPerLane / 2;

  // The radix that is left over goes second, where all butterflies of a lane have the same roots.
  __device__ static constexpr int radix_after(int done) {
    int rest = N;
    while (rest > 16) rest /= 16;
    return done == 16 ? rest : 16;
  }

  __device__ static void meet() {
    if constexpr (kLanes <= kWarp) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  template <class Body>
  __device__ void for_each_root(Body body) const {
    const Complex first = small_root(lane_ * (1.0F / N));
    unrolled<kHalf>([&]<int J>() {
      constexpr Complex kStep{static_cast<float>(cosine32(J)), static_cast<float>(-sine32(J))};
      body(J, J == 0 ? first : first * kStep);
    });
  }

  // `Done` is the length of the transforms that the passes so far have completed.
  template <int Done>
  __device__ void passes_from() {
    constexpr int R = radix_after(Done);
    constexpr int kEach = kPointsPerLane / R;
    Points<R> w;
#pragma unroll
    for (int q = 0; q < kEach; ++q) {
      Points<R> x = generate<R>([&](int r) { return held_[q + r * kEach]; });
      if constexpr (Done > 1) {
        if (q == 0 || kLanes % Done != 0)
          w = powers_of_root<R>(((lane_ + q * kLanes) & (Done - 1)) * (2.0F / (Done * R)));
        x = twiddled(x, w);
      }
      x = dft(x);
#pragma unroll
      for (int r = 0; r < R; ++r) held_[q + r * kEach] = x[r];
    }
    if constexpr (Done * R < N) {
      if constexpr (Done > 1) meet();
      // Butterfly q is q·lanes further on, and Done divides that.
      Complex* to = exchange_ + padded((lane_ & -Done) * R + (lane_ & (Done - 1)));
#pragma unroll
      for (int j = 0; j < kPointsPerLane; ++j)
        to[padded(j % kEach * kLanes * R + j / kEach * Done)] = held_[j];
      meet();
      const Complex* from = exchange_ + padded(lane_);
#pragma unroll
      for (int j = 0; j < kPointsPerLane; ++j) held_[j] = from[padded(j * kLanes)];
      passes_from<Done * R>();
    }
  }

  int lane_;
  Complex* exchange_;
  Points<kPointsPerLane> held_;
};

// Exact for dividends and divisors up to 2^15.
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
// its threads, so that short rows keep them busy.
class SharedTransform {
 public:
  static constexpr int kThreads = 512;
  static constexpr int kMostPoints = kLongestTransform / 2;  // in a real transform
  static constexpr bool kFixed = false;

  struct Pass {
    SmallDivisor radix, span;  // span: between the points of a butterfly
    Fraction half_turns;       // of the pass's first root
  };

  struct Plan {
    int points;
    int count = 0;
    Fraction pair_half_turns;
    Pass passes[9];  // 2 · 3^8 takes the most

    explicit Plan(int n) : points(n), pair_half_turns(n) {
      for (const int radix : {16, 8, 4, 2, 5, 3}) {
        for (; n % radix == 0; n /= radix)
          passes[count++] = {SmallDivisor(radix), SmallDivisor(n / radix), Fraction(n / 2.0)};
      }
    }
    [[nodiscard]] Teams teams(Size rows) const {
      int lanes = 1;
      while (lanes * kPointsPerLane < points && lanes < kThreads) lanes *= 2;
      const auto count = static_cast<int>(std::min<Size>(kThreads / 2 / lanes, rows));
      return {lanes, std::max(count, 1), points};
    }
  };

  __device__ explicit SharedTransform(const Plan& plan)
      : plan_(plan), first_(threadIdx.y * plan.points) {}

  __device__ int points() const { return plan_.points; }
  __device__ int lanes() const { return blockDim.x; }
  __device__ int teams() const { return blockDim.y; }

  template <class Point>
  __device__ void load(Point point) {
#pragma unroll 4
    for (int k = threadIdx.x; k < points(); k += lanes()) at(first_ + k) = point(k);
  }

  template <class Pair>
  __device__ void load_pairs(Pair pair) {
#pragma unroll 2
    for (int k = threadIdx.x; 2 * k <= points(); k += lanes()) {
      const Points<2> both = pair(k, root(plan_.pair_half_turns.times(k), 0.5F));
      if (k > 0) at(first_ + points() - k) = both[1];
      at(first_ + k) = both[0];
    }
  }

  __device__ void run() {
    __syncthreads();
    for (int index = 0; index < plan_.count; ++index) {
      const Pass& pass = plan_.passes[index];
      switch (pass.radix.value) {
        case 16: run_pass<16>(pass); break;
        case 8: run_pass<8>(pass); break;
        case 5: run_pass<5>(pass); break;
        case 4: run_pass<4>(pass); break;
        case 3: run_pass<3>(pass); break;
        default: run_pass<2>(pass);
      }
      __syncthreads();
    }
  }

  template <class Take>
  __device__ void store(Take take) const {
#pragma unroll 1
    for (int k = threadIdx.x; k < points(); k += lanes()) take(k, result(first_, k));
  }

  template <class Take>
  __device__ void store_pairs(Take take) const {
#pragma unroll 1
    for (int k = threadIdx.x; 2 * k <= points(); k += lanes()) {
      take(k, root(plan_.pair_half_turns.times(k), 0.5F), result(first_, k),
           result(first_, k == 0 ? 0 : points() - k));
    }
  }

  __device__ void publish() const {}
  template <int Width>
  __device__ Floats<1> reals(int team, int index) const {
    return {{(&result(team * points(), index >> 1).re)[index & 1]}};
  }

 private:
  __device__ static Complex& at(int position) { return shared_points()[padded(position)]; }

  __device__ const Complex& result(int position, int k) const {
#pragma unroll 1
    for (int index = 0; index < plan_.count; ++index) {
      const Pass& pass = plan_.passes[index];
      const int rest = pass.radix.into(k);
      position += (k - rest * pass.radix.value) * pass.span.value;
      k = rest;
    }
    return at(position);
  }

  template <int R>
  __device__ void run_pass(const Pass& pass) const {
    const int span = pass.span.value;
    const int butterflies = teams() * points() / R;
#pragma unroll 1
    for (int b = threadIdx.y * lanes() + threadIdx.x; b < butterflies; b += teams() * lanes()) {
      const int group = pass.span.into(b);
      const int k = b - group * span;
      const int first = group * span * R + k;
      Points<R> x = dft(generate<R>([&](int r) { return at(first + r * span); }));
      if (span > 1) x = twiddled(x, powers_of_root<R>(pass.half_turns.times(k)));
#pragma unroll
      for (int r = 0; r < R; ++r) at(first + r * span) = x[r];
    }
  }

  const Plan& plan_;
  int first_;
};

// Calls body.operator()<Transform>() for `n` points: in registers if that is a power of two from
// Least to Most.
template <int Least, int Most, int LeastThreads, class Body>
void with_transform(Size n, Body body) {
  if constexpr (Least > Most) {
    body.template operator()<SharedTransform>();
  } else if (n == Least) {
    body.template operator()<RegisterTransform<Least, LeastThreads>>();
  } else {
    with_transform<2 * Least, Most, LeastThreads>(n, body);
  }
}

inline bool is_transform_length(Size n) {
  if (n < 1 || n > kLongestTransform) return false;
  for (const int factor : {2, 3, 5}) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

}  // namespace kassay::cuda
