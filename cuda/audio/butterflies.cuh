// Complex arithmetic, and the forward DFTs that one thread does in its registers.
#pragma once

#include <numbers>

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

struct alignas(8) Complex {
  float re, im;
};

__device__ inline Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
__device__ inline Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
__device__ inline Complex operator*(float s, Complex a) { return {s * a.re, s * a.im}; }
__device__ inline Complex operator*(Complex a, Complex b) {
  return {fmaf(a.re, b.re, -a.im * b.im), fmaf(a.re, b.im, a.im * b.re)};
}
// s·a + b
__device__ inline Complex scaled_sum(float s, Complex a, Complex b) {
  return {fmaf(s, a.re, b.re), fmaf(s, a.im, b.im)};
}
__device__ inline Complex conjugate(Complex a) { return {a.re, -a.im}; }
__device__ inline Complex times_minus_i(Complex a) { return {a.im, -a.re}; }

// e^(−iπx) for |x| ≤ 1/4, by Taylor's series to 2^-29: about one unit in the last place.
__device__ inline Complex small_root(float x) {
  const float xx = x * x;
  const float cosine =
      fmaf(fmaf(fmaf(fmaf(-0.0258068914F, xx, 0.235330630F), xx, -1.33526277F), xx, 4.05871213F),
           xx, -4.93480220F);
  // The last term is what f32 lacks of π.
  const float sine =
      fmaf(fmaf(fmaf(fmaf(0.0821458866F, xx, -0.599264529F), xx, 2.55016404F), xx, -5.16771278F),
           xx, -8.74227766e-8F);
  return {fmaf(cosine, xx, 1.0F), fmaf(-3.14159274F, x, -sine * x)};
}

// The same for x from 0 to `most`, a constant of at most 1. The reductions are exact.
__device__ inline Complex root(float x, float most) {
  if (most <= 0.25F) return small_root(x);
  const bool second = most > 0.75F && x > 0.75F;
  const bool first = x > 0.25F;
  const Complex w = small_root(x - (second ? 1.0F : first ? 0.5F : 0.0F));
  const Complex turned{first ? w.im : w.re, first ? -w.re : w.im};
  return {second ? -w.re : turned.re, second ? -w.im : turned.im};
}

// 1 / divisor in two parts, so that a multiple of it is rounded once.
struct Fraction {
  float high = 0, low = 0;

  Fraction() = default;
  constexpr explicit Fraction(double divisor) : high(1 / divisor), low(1 / divisor - high) {}
  __device__ float times(float k) const { return fmaf(k, high, k * low); }
};

// cos(2πk/n) by Taylor's series, for the compiler to evaluate.
__device__ constexpr double cosine(int k, int n) {
  const double angle = 2 * std::numbers::pi * (k % n) / n;
  double sum = 1;
  for (int order = 48; order > 0; order -= 2) sum = 1 - sum * angle * angle / (order * (order - 1));
  return sum;
}
__device__ constexpr double sine(int k, int n) { return cosine(n - 4 * k, 4 * n); }

// e^(−2πiK/N)
template <int K, int N>
__device__ Complex constant_root() {
  constexpr Complex kRoot{static_cast<float>(cosine(K, N)), static_cast<float>(-sine(K, N))};
  return kRoot;
}

template <int R>
using Points = Array<Complex, R>;

template <int Count, class Body>
__device__ void unrolled(Body body) {
  [&]<int... I>(std::integer_sequence<int, I...>) {
    (body.template operator()<I>(), ...);
  }(std::make_integer_sequence<int, Count>{});
}

// a ± b·e^(−2πiK/32). With the root as cos·(1 − i·tan), both results take six instructions.
template <int K>
__device__ Points<2> butterfly(Complex a, Complex b) {
  if constexpr (K % 8 == 0) {
    const Complex turned = K == 0 ? b : times_minus_i(b);
    return {{a + turned, a - turned}};
  } else {
    constexpr float kCosine = cosine(K, 32);
    constexpr float kTangent = sine(K, 32) / cosine(K, 32);
    const Complex sheared = scaled_sum(kTangent, times_minus_i(b), b);
    return {{scaled_sum(kCosine, sheared, a), scaled_sum(-kCosine, sheared, a)}};
  }
}

__device__ inline Points<3> dft(const Points<3>& x) {
  constexpr float kSine = 0.86602540378443865;  // of 2π/3
  const Complex sum = x[1] + x[2];
  const Complex along = scaled_sum(-0.5F, sum, x[0]);
  const Complex across = times_minus_i(x[1] - x[2]);
  return {{x[0] + sum, scaled_sum(kSine, across, along), scaled_sum(-kSine, across, along)}};
}

// Points j and R − j meet conjugate roots, so their sum and their difference meet real factors.
template <int R>
__device__ Points<R> prime_dft(const Points<R>& x) {
  constexpr int kPairs = R / 2;
  const auto sums = generate<kPairs>([&](int j) { return x[j + 1] + x[R - 1 - j]; });
  const auto gaps = generate<kPairs>([&](int j) { return times_minus_i(x[j + 1] - x[R - 1 - j]); });
  Points<R> y;
  Complex total = sums[0];
  unrolled<kPairs>([&]<int K>() {
    Complex along = x[0];
    Complex across{};
    unrolled<kPairs>([&]<int J>() {
      const Complex w = constant_root<(J + 1) * (K + 1) % R, R>();
      along = scaled_sum(w.re, sums[J], along);
      across = J == 0 ? -w.im * gaps[J] : scaled_sum(-w.im, gaps[J], across);
    });
    y[K + 1] = along + across;
    y[R - 1 - K] = along - across;
    if (K > 0) total = total + sums[K];
  });
  y[0] = x[0] + total;
  return y;
}

// The least odd prime that divides n, or 1.
__device__ constexpr int odd_prime_in(int n) {
  for (int prime = 3; prime <= n; prime += 2) {
    if (n % prime == 0) return prime;
  }
  return 1;
}

// The highest power of `prime` that divides n.
__device__ constexpr int power_in(int n, int prime) {
  return prime > 1 && n % prime == 0 ? prime * power_in(n / prime, prime) : 1;
}

// Unless R is the power of a prime, it has two coprime factors. Indices taken by their remainders
// then need no twiddles between the two.
template <int R>
__device__ Points<R> dft(const Points<R>& x) {
  constexpr int kPrime = odd_prime_in(R);
  if constexpr (R == 1) {
    return x;
  } else if constexpr (R == kPrime) {
    return prime_dft(x);
  } else if constexpr (kPrime > 1 && R == power_in(R, kPrime)) {
    constexpr int P = kPrime;
    constexpr int Q = R / P;
    auto columns =
        generate<Q>([&](int q) { return dft(generate<P>([&](int p) { return x[Q * p + q]; })); });
    unrolled<R>([&]<int I>() {
      constexpr int kTurns = (I / P) * (I % P);
      Complex& point = columns[I / P][I % P];
      if (kTurns > 0) point = point * constant_root<kTurns, R>();
    });
    const auto rows =
        generate<P>([&](int p) { return dft(generate<Q>([&](int q) { return columns[q][p]; })); });
    return generate<R>([&](int k) { return rows[k % P][k / P]; });
  } else if constexpr (kPrime > 1) {
    constexpr int P = power_in(R, kPrime);
    constexpr int Q = R / P;
    const auto columns = generate<Q>(
        [&](int q) { return dft(generate<P>([&](int p) { return x[(Q * p + P * q) % R]; })); });
    const auto rows =
        generate<P>([&](int p) { return dft(generate<Q>([&](int q) { return columns[q][p]; })); });
    return generate<R>([&](int k) { return rows[k % P][k % Q]; });
  } else {
    const Points<R / 2> even = dft(generate<R / 2>([&](int i) { return x[2 * i]; }));
    const Points<R / 2> odd = dft(generate<R / 2>([&](int i) { return x[2 * i + 1]; }));
    Points<R> y;
    unrolled<R / 2>([&]<int K>() {
      const Points<2> pair = butterfly<K * 32 / R>(even[K], odd[K]);
      y[K] = pair[0];
      y[K + R / 2] = pair[1];
    });
    return y;
  }
}

// w^r for w = e^(−iπx), x < 2/R and r < R. Those at powers of two up to R/2 are evaluated afresh
// and the others are products of them, so errors do not grow with r, and no table is read.
template <int R>
__device__ Points<R> powers_of_root(float half_turns) {
  Points<R> w;
  w[0] = {1, 0};
#pragma unroll
  for (int power = 1; power < R; power *= 2) {
    w[power] =
        2 * power <= R ? root(half_turns * power, 2.0F * power / R) : w[power / 2] * w[power / 2];
#pragma unroll
    for (int r = 1; r < power && power + r < R; ++r) w[power + r] = w[power] * w[r];
  }
  return w;
}

template <int R>
__device__ Points<R> twiddled(const Points<R>& x, const Points<R>& w) {
  return generate<R>([&](int r) { return r == 0 ? x[0] : x[r] * w[r]; });
}

}  // namespace kassay::cuda
