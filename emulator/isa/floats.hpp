// What the floating-point families share.
#pragma once

#include "isa/form.hpp"
#include "isa/formats.hpp"

namespace kassay::emulator {

// Bits of a floating-point instruction's `mode`.
inline constexpr u32 kRoundingBits = 3;
inline constexpr u32 kFlush = 1 << 2;
inline constexpr u32 kSaturate = 1 << 3;
inline constexpr u32 kRelu = 1 << 4;
inline constexpr u32 kFinite = 1 << 6;
inline constexpr unsigned kTypeShift = 8;

inline Rounding rounding_of(Mode mode) { return static_cast<Rounding>(mode.bits & kRoundingBits); }
inline bool is_half(Type type) { return type >= Type::f16 && type <= Type::bf16x2; }
inline bool is_packed(Type type) { return type == Type::f16x2 || type == Type::bf16x2; }
inline bool is_bfloat(Type type) { return type == Type::bf16 || type == Type::bf16x2; }

inline std::optional<unsigned> take_rounding(Form& form) {
  return form.take_one({"rn", "rz", "rm", "rp"});
}
// Has the last step run under the host's rounding mode of that number.
void round_last_step(Form& form, unsigned rounding);

// An fma for the type in `mode`, with the signs that a fused sum or difference needs.
Handler fused_handler(u32 mode, bool negate_product, bool negate_addend);

// An f32 function as the device has it: one NaN, and subnormals flushed under .ftz.
template <auto Function, bool Flushes, class Signature = decltype(Function)>
struct Single;
template <auto Function, bool Flushes, class... Arguments>
struct Single<Function, Flushes, float (*)(Arguments...)> {
  static float run(Arguments... arguments) {
    if constexpr (Flushes) return canonical(flush(Function(flush(arguments)...)));
    return canonical(Function(arguments...));
  }
};
template <auto Function, Sweep Over = Sweep::all>
Step single_step(bool flushes) {
  return flushes ? kStep<Single<Function, true>::run, Over>
                 : kStep<Single<Function, false>::run, Over>;
}

// A function of f32 values, applied to one or both halves of each word and rounded once.
template <auto Function, class Format, class Signature = decltype(Function)>
struct Half;
template <auto Function, class Format, class... Arguments>
struct Half<Function, Format, float (*)(Arguments...)> {
  template <class>
  using Bits = u32;

  static u32 one(Bits<Arguments>... arguments, Mode mode) {
    const auto flushed = [&](u32 bits) {
      return mode.has(kFlush) ? flush_half<Format>(bits) : bits;
    };
    float value = Function(Format::widen(flushed(arguments))...);
    if (mode.has(kSaturate)) value = saturate(value);
    if (mode.has(kRelu) && value <= 0) value = 0;
    // Twice the value shows whether it is tiny before it is rounded among the subnormals.
    const bool tiny =
        mode.has(kFlush) && (Format::narrow(2 * value) & 0x7fff) < 2 * Format::kLeastNormalBits;
    return Format::narrow(value) & (tiny ? 0x8000 : 0xffff);
  }
  static u32 both(Bits<Arguments>... arguments, Mode mode) {
    u32 result = 0;
    for (unsigned shift = 0; shift < (is_packed(Type(mode.bits >> kTypeShift)) ? 32 : 16);
         shift += 16) {
      result |= one((arguments >> shift & 0xffff)..., mode) << shift;
    }
    return result;
  }
  // The same with no modifier, which vectorises.
  static u32 plainly(Bits<Arguments>... arguments, Mode mode) {
    const u32 low = Format::narrow(Function(Format::widen(arguments)...));
    const u32 high = Format::narrow(Function(Format::widen(arguments >> 16)...));
    return low | (high << 16 & (is_packed(Type(mode.bits >> kTypeShift)) ? ~0U : 0));
  }
};
template <auto Function>
Step half_step(Type type) {
  return is_bfloat(type) ? kScalarStep<Half<Function, BFloat16>::both>
                         : kScalarStep<Half<Function, Float16>::both>;
}
template <auto Function>
Step half_arithmetic_step(u32 mode) {
  const auto type = static_cast<Type>(mode >> kTypeShift);
  if ((mode & (kFlush | kSaturate | kRelu)) != 0) return half_step<Function>(type);
  return is_bfloat(type) ? kStep<Half<Function, BFloat16>::plainly>
                         : kStep<Half<Function, Float16>::plainly>;
}
inline u32 mode_for(Type type) { return static_cast<u32>(type) << kTypeShift; }

}  // namespace kassay::emulator
