// Complex arithmetic, and the forward DFTs that one thread does in its registers.
#pragma once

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
  return second ? -1.0F * w : first ? times_minus_i(w) : w;
}

// cos(2πk/32), for k from −8 to 16.
__device__ constexpr double cosine32(int k) {
  constexpr double kQuarter[]{1.0,
                              0.98078528040323043,
                              0.92387953251128674,
                              0.83146961230254524,
                              0.70710678118654752,
                              0.55557023301960222,
                              0.38268343236508977,
                              0.19509032201612827,
                              0.0};
  return k > 8 ? -kQuarter[16 - k] : kQuarter[k < 0 ? -k : k];
}
__device__ constexpr double sine32(int k) { return cosine32(8 - k); }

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
    constexpr float kCosine = cosine32(K);
    constexpr float kTangent = sine32(K) / cosine32(K);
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

__device__ inline Points<5> dft(const Points<5>& x) {
  // Of 2π/5 and 4π/5.
  constexpr float kCosine1 = 0.30901699437494742;
  constexpr float kCosine2 = -0.80901699437494742;
  constexpr float kSine1 = 0.95105651629515357;
  constexpr float kSine2 = 0.58778525229247313;
  const Complex sum1 = x[1] + x[4];
  const Complex sum2 = x[2] + x[3];
  const Complex gap1 = times_minus_i(x[1] - x[4]);
  const Complex gap2 = times_minus_i(x[2] - x[3]);
  const Complex along1 = scaled_sum(kCosine2, sum2, scaled_sum(kCosine1, sum1, x[0]));
  const Complex along2 = scaled_sum(kCosine1, sum2, scaled_sum(kCosine2, sum1, x[0]));
  const Complex across1 = scaled_sum(kSine2, gap2, kSine1 * gap1);
  const Complex across2 = scaled_sum(-kSine1, gap2, kSine2 * gap1);
  return {{x[0] + (sum1 + sum2), along1 + across1, along2 + across2, along2 - across2,
           along1 - across1}};
}

// R is a power of two, or has two coprime factors. Indices taken by their remainders then need no
// twiddles between the two.
template <int R>
__device__ Points<R> dft(const Points<R>& x) {
  if constexpr (R == 1) {
    return x;
  } else if constexpr (R % 3 == 0 || R % 5 == 0) {
    constexpr int P = R % 5 == 0 ? 5 : 3;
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
