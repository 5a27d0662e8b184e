// cvt for fp8, fp6, fp4 and the scales of block formats. Each of a pair has steps of its own, so
// that one may be unwritten without the other.
#include "isa/small_floats.hpp"

#include "isa/floats.hpp"

namespace kassay::emulator {
namespace {

u32 bits_at(u32 word, Mode field) { return word >> (field.bits & 0xff) & field.bits >> 8; }
u32 side_by_side(u32 low, u32 high, Mode bits) { return low | high << bits.bits; }

template <class Format>
u32 narrow_small(float value, Mode mode) {
  return Format::narrow(mode.has(kRelu) && value <= 0 ? 0 : value);
}
template <class Format>
u32 small_to_half(u32 bits) {
  return Float16::narrow(Format::widen(bits));
}

// A power of two, with no sign and no zero.
u32 narrow_scale(float value, Mode mode) {
  const u32 magnitude = bits_of(value) & ~kSign;
  if (magnitude > kInfinity) return 0xff;
  const bool goes_up =
      rounding_of(mode) == Rounding::up && magnitude % (1U << 23) != 0 && magnitude > 1U << 22;
  return std::min((magnitude >> 23) + (goes_up ? 1 : 0), mode.has(kFinite) ? 0xfeU : 0xffU);
}
u32 scale_to_bfloat(u32 bits) {
  return bits == 0xff ? kCanonicalHalfNan : std::max(bits << 7, 0x40U);
}

struct SmallFormat {
  std::string_view name;
  u32 bits;  // that one takes in a pair
  Step narrow;
  Step widen;
};
template <class Format>
constexpr SmallFormat small_format(std::string_view name, u32 bits = 8) {
  return {name, bits, kStep<narrow_small<Format>>, kStep<small_to_half<Format>>};
}
constexpr std::array kSmallFormats{
    small_format<E4m3>("e4m3x2"),
    small_format<E5m2>("e5m2x2"),
    small_format<E2m3>("e2m3x2"),
    small_format<E3m2>("e3m2x2"),
    small_format<E2m1>("e2m1x2", 4),
    SmallFormat{"ue8m0x2", 8, kStep<narrow_scale>, kStep<scale_to_bfloat>}};

Value field_of(Form& form, Value word, u32 start, u32 bits) {
  return form.apply(kStep<bits_at>, {word}, Flow::bitwise, start | ((1U << bits) - 1) << 8);
}

Value widen_pair(Form& form, const SmallFormat& format, Value word, u32 start) {
  const Value low = form.apply(format.widen, {field_of(form, word, start, format.bits)});
  const Value high =
      form.apply(format.widen, {field_of(form, word, start + format.bits, format.bits)});
  return form.apply(kStep<side_by_side>, {low, high}, Flow::bitwise, 16);
}

u32 relu_of_half(u32 bits) { return Float16::widen(bits) <= 0 ? 0 : bits & 0xffff; }
u32 relu_of_halves(u32 pair) { return relu_of_half(pair) | relu_of_half(pair >> 16) << 16; }

void decode_narrowing(Form& form, const SmallFormat& format, Type packed, bool is_scale) {
  u32 mode = form.take("satfinite") ? kFinite : 0;
  if (form.take("relu")) mode |= kRelu;
  const unsigned rounding = form.require_one({"rn", "rz", "rm", "rp"});
  if (is_scale ? rounding % 2 == 0 : rounding != 0 || (mode & kFinite) == 0) form.unsupported();
  const Type from = form.take_type({Type::f32, Type::f16x2, Type::bf16x2});
  std::array<Value, 2> parts;
  for (unsigned half = 0; half < 2; ++half) {
    const Value value =
        from == Type::f32
            ? form.read(2 - half, from)
            : form.apply(is_bfloat(from) ? kStep<BFloat16::widen> : kStep<Float16::widen>,
                         {field_of(form, form.read(1, from), 16 * half, 16)});
    parts[half] = form.apply(format.narrow, {value}, Flow::whole, mode | rounding);
  }
  const Value target = form.target(form.operand(0), packed, Fit::wider);
  form.assign(target,
              form.apply(kStep<side_by_side>, {parts[0], parts[1]}, Flow::bitwise, format.bits));
}

}  // namespace

bool decode_small_float_conversion(Form& form) {
  const bool widens = form.has_before("f16x2", "e") || form.has_before("bf16x2", "ue8");
  const auto* const format = std::ranges::find_if(
      kSmallFormats, [&](const SmallFormat& each) { return form.take(each.name); });
  if (format == kSmallFormats.end()) return false;
  const Type packed = format->bits == 4 ? Type::b8 : Type::b16;
  const bool is_scale = format == &kSmallFormats.back();
  if (!widens) {
    decode_narrowing(form, *format, packed, is_scale);
    return true;
  }
  form.require_one({"rn"});
  const Type type = form.take_type();
  Value pair = widen_pair(form, *format, form.read(form.operand(1), packed, Fit::wider), 0);
  if (!is_scale && form.take("relu"))
    pair = form.apply(kStep<relu_of_halves>, {pair}, Flow::halves);
  form.result(type, pair);
  return true;
}

Value widen_fp8_pair(Form& form, Type type, Value word, unsigned first) {
  return widen_pair(form, kSmallFormats[type == Type::e4m3 ? 0 : 1], word, 8 * first);
}

}  // namespace kassay::emulator
