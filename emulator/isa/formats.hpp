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

// What a tensor copy fills each 16 bits with, when its map asks for NaN.
inline constexpr u32 kFillNan = 0x7ff7;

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

// Floats of 8 bits or fewer, which saturate. `Largest` is the bits of the largest number. Above it
// come an infinity if there is room, and NaN. A format with neither takes NaN to its largest
// number.
template <unsigned ExponentBits, unsigned FractionBits, u32 Largest>
struct SmallFloat {
  static constexpr u32 kSignBit = 1U << (ExponentBits + FractionBits);
  static constexpr u32 kBias = (1U << (ExponentBits - 1)) - 1;
  static constexpr u32 kRebias = (127 - kBias) << 23;
  static constexpr unsigned kDropped = 23 - FractionBits;
  static constexpr auto kSubnormals =
      static_cast<float>(1U << (kBias - 1 + FractionBits));  // in one

  static float widen(u32 bits) {
    const u32 magnitude = bits & (kSignBit - 1);
    const u32 subnormal = bits_of(static_cast<float>(static_cast<s32>(magnitude)) / kSubnormals);
    const u32 finite =
        magnitude >> FractionBits == 0 ? subnormal : (magnitude << kDropped) + kRebias;
    const u32 other = magnitude % (1U << FractionBits) == 0 ? kInfinity : kCanonicalNan;
    return float_from(((bits & kSignBit) != 0 ? kSign : 0) |
                      (magnitude <= Largest ? finite : other));
  }
  static u32 narrow(float value) {
    const u32 magnitude = bits_of(value) & ~kSign;
    const u32 source = magnitude - kRebias;
    const u32 normal =
        (source + rounding_increment(source, kDropped, false, Rounding::nearest)) >> kDropped;
    const u32 subnormal = bits_of(float_from(magnitude) * kSubnormals + 0x1p23F) & 0xff;
    const u32 rounded = std::min(magnitude < kRebias + (1U << 23) ? subnormal : normal, Largest);
    return magnitude > kInfinity ? kSignBit - 1
                                 : rounded | (bits_of(value) >= kSign ? kSignBit : 0);
  }
};
using E4m3 = SmallFloat<4, 3, 0x7e>;
using E5m2 = SmallFloat<5, 2, 0x7b>;
using E2m3 = SmallFloat<2, 3, 0x1f>;
using E3m2 = SmallFloat<3, 2, 0x1f>;
using E2m1 = SmallFloat<2, 1, 0x7>;

inline u32 nearest_tf32(u32 bits) {
  if ((bits & ~kSign) > kInfinity) return kCanonicalNan & ~0x1fffU;
  return (bits + rounding_increment(bits, 13, false, Rounding::nearest)) & ~0x1fffU;
}

template <class Format>
u32 flush_half(u32 bits) {
  return (bits & Format::kInfinityBits) == 0 ? bits & 0x8000 : bits;
}

// Rounds `value` + `error` (which is below its last place) to odd. A second rounding, to a format
// with at least two bits fewer, then gives what a single rounding would have.
inline float round_to_odd(double value, double error = 0) {
  const auto nearest = static_cast<float>(value);
  const double rest = value != nearest ? value - nearest : error;
  const double outward = std::isfinite(value) ? (value < 0 ? -rest : rest) : 0;
  // Only its sign matters, and a vector of f32 is as wide as the result's.
  const auto side = static_cast<float>(outward < 0 ? -1.0 : outward > 0 ? 1.0 : 0.0);
  return float_from((bits_of(nearest) - u32{side < 0}) | u32{side != 0});
}

// As a tensor core rounds its sum, which has no negative zero.
inline u32 half_of_sum(double sum) {
  const u32 bits = Float16::narrow(round_to_odd(sum));
  return bits == 0x8000 ? 0 : bits;
}

// a·b + c for values of a 16-bit format, ready to be narrowed.
inline float half_fma(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double part = sum - product;
  return round_to_odd(sum, (product - (sum - part)) + (c - part));
}

}  // namespace kassay::emulator
