// What the fast paths of the matrix products share: eight sums side by side.
#pragma once

#include <cstring>

#include "isa/formats.hpp"

namespace kassay::emulator {

using Reals = float __attribute__((vector_size(32)));
using Integers = s32 __attribute__((vector_size(32)));
using Doubles = double __attribute__((vector_size(64)));

// Exponents that keep their meaning in a sum of two.
inline constexpr s32 kOfZero = -1000;
inline constexpr s32 kNotFinite = 4000;
// With a sum's largest term within 2^±100, every product that counts is exact in f32.
inline constexpr s32 kOrdinary = 100;
// A term is cut off this many bits below the largest.
inline constexpr s32 kKeptBits = 25;

// A subnormal counts as having the `least` exponent of its type.
inline s32 exponent_of(float value, s32 least) {
  const u32 magnitude = bits_of(value) & ~kSign;
  const s32 exponent = std::max(static_cast<s32>(magnitude >> 23) - 127, least);
  return magnitude == 0 ? kOfZero : exponent > 127 ? kNotFinite : exponent;
}

template <class Vector, class Element>
Vector vector_at(const Element& first) {
  Vector vector;
  std::memcpy(&vector, &first, sizeof vector);
  return vector;
}

inline Reals power_of_two(Integers exponent) {
  return std::bit_cast<Reals>((exponent + 127) << 23);
}

inline Integers larger_of(Integers a, Integers b) {
#ifdef __AVX2__
  // GCC would compare and blend.
  return reinterpret_cast<Integers>(
      _mm256_max_epi32(reinterpret_cast<__m256i>(a), reinterpret_cast<__m256i>(b)));
#else
  return a > b ? a : b;
#endif
}

inline bool any_of(Integers flags) {
  const auto words = std::bit_cast<std::array<u64, 4>>(flags);
  return (words[0] | words[1] | words[2] | words[3]) != 0;
}

}  // namespace kassay::emulator
