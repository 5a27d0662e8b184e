// Floating-point formats and roundings. Free of branches where it matters, so that loops vectorise.
#pragma once

#include <algorithm>
#include <cmath>

#include "machine/lanes.hpp"

namespace kassay::emulator {

// In the order of rn, rz, rm, rp.
enum class Rounding : u8 { nearest, zero, down, up };

inline u32 bits_of(float value) { return std::bit_cast<u32>(value); }
inline float float_from(u32 bits) { return std::bit_cast<float>(bits); }

inline constexpr u32 kSign = 0x80000000;
inline constexpr u32 kInfinity = 0x7f800000;
inline constexpr u32 kCanonicalNan = 0x7fffffff;
inline constexpr u32 kCanonicalHalfNan = 0x7fff;

// The device has one f32 NaN as a result of arithmetic.
inline float canonical(float value) {
  return std::isnan(value) ? float_from(kCanonicalNan) : value;
}

inline float flush(float value) {
  const u32 bits = bits_of(value);
  return float_from((bits & kInfinity) == 0 ? bits & kSign : bits);
}

template <class T>
T saturate(T value) {
  return value > 0 ? std::min<T>(value, 1) : 0;
}

// What to add to a magnitude before its low `dropped` bits are cut off.
inline u32 rounding_increment(u32 magnitude, unsigned dropped, bool negative, Rounding rounding) {
  const u32 all_dropped = (1U << dropped) - 1;
  if (rounding == Rounding::nearest) return all_dropped / 2 + (magnitude >> dropped & 1);
  return rounding == (negative ? Rounding::down : Rounding::up) ? all_dropped : 0;
}

struct BFloat16 {
  static constexpr u32 kInfinityBits = 0x7f80;
  static constexpr u32 kLeastNormalBits = 0x80;

  static float widen(u32 bits) { return float_from(bits << 16); }
  static u32 narrow(float value, Rounding rounding = Rounding::nearest) {
    const u32 bits = bits_of(value);
    const u32 rounded = (bits + rounding_increment(bits, 16, bits >= kSign, rounding)) >> 16;
    return std::isnan(value) ? kCanonicalHalfNan : rounded;
  }
};

struct Float16 {
  static constexpr u32 kInfinityBits = 0x7c00;
  static constexpr u32 kLeastNormalBits = 0x400;
  static constexpr u32 kRebias = (127 - 15) << 23;

  static float widen(u32 bits) {
    const u32 magnitude = bits & 0x7fff;
    const u32 subnormal = bits_of(static_cast<float>(static_cast<s32>(magnitude)) * 0x1p-24F);
    const u32 normal = (magnitude << 13) + (magnitude >= kInfinityBits ? 2 * kRebias : kRebias);
    return float_from((bits & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal));
  }
  static u32 narrow(float value, Rounding rounding = Rounding::nearest) {
    const u32 magnitude = bits_of(value) & ~kSign;
    const bool negative = bits_of(value) >= kSign;
    const u32 exponent = magnitude >> 23;
    // Below 2^-14 the result is subnormal, and more of the significand is dropped.
    const bool small = exponent < 113;
    const u32 significand = (magnitude & 0x7fffff) | (exponent != 0 ? 0x800000 : 0);
    const u32 source = small ? significand : magnitude - kRebias;
    const u32 dropped = small ? std::min(126 - exponent, 30U) : 13;
    const u32 rounded =
        (source + rounding_increment(source, dropped, negative, rounding)) >> dropped;
    const bool may_overflow =
        magnitude == kInfinity || rounding_increment(0, 13, negative, rounding) != 0;
    const u32 limited = std::min(rounded, may_overflow ? kInfinityBits : kInfinityBits - 1);
    return magnitude > kInfinity ? kCanonicalHalfNan : limited | (negative ? 0x8000 : 0);
  }
};

template <class Format>
u32 flush_half(u32 bits) {
  return (bits & Format::kInfinityBits) == 0 ? bits & 0x8000 : bits;
}

// Rounds `value` + `error` (which is below its last place) to odd. A second rounding, to a format
// with at least two bits fewer, then gives what a single rounding would have.
inline float round_to_odd(double value, double error = 0) {
  const auto nearest = static_cast<float>(value);
  const double rest = value != nearest ? value - nearest : error;
  if (!std::isfinite(value) || rest == 0) return nearest;
  const bool overshot = (rest < 0) != (value < 0);
  return float_from((bits_of(nearest) - (overshot ? 1 : 0)) | 1);
}

// a·b + c for values of a 16-bit format, ready to be narrowed.
inline float half_fma(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double part = sum - product;
  return round_to_odd(sum, (product - (sum - part)) + (c - part));
}

}  // namespace kassay::emulator
