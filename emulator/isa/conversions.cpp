// cvt. The source is first made 32 or 64 bits wide, which is exact, so few steps cover all pairs.
#include <limits>

#include "isa/floats.hpp"
#include "isa/small_floats.hpp"

namespace kassay::emulator {
namespace {

template <class To, class From>
To convert(From value) {
  return static_cast<To>(value);
}

template <class From>
float integer_to_odd(From value) {
  const auto upper = static_cast<double>(value & ~From{0xffff});
  const auto lower = static_cast<double>(value & 0xffff);
  const double sum = upper + lower;
  return round_to_odd(sum, (upper - sum) + lower);
}

// The bounds come as operands, since they depend on both types.
template <class T>
T clamp_between(T value, T low, T high) {
  return std::clamp(value, low, high);
}

template <class T, Rounding Towards>
T round_to_integral(T value) {
  if (Towards == Rounding::nearest) return std::nearbyint(value);
  if (Towards == Rounding::zero) return std::trunc(value);
  return Towards == Rounding::down ? std::floor(value) : std::ceil(value);
}

// A NaN gives 0 from f32 to 32 bits, and the top bit alone wherever 64 bits are involved.
template <class To, class From>
To to_integer(From value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value)) return sizeof(To) + sizeof(From) == 8 ? 0 : To{1} << (8 * sizeof(To) - 1);
  if (value >= static_cast<From>(Limits::max())) return Limits::max();
  return value <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(value);
}

template <class To, class From>
u32 to_small_integer(From value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value)) return sizeof(From) == 8 ? static_cast<To>(1U << (8 * sizeof(To) - 1)) : 0;
  return static_cast<s32>(std::clamp<From>(value, Limits::min(), Limits::max()));
}

template <class Format>
u32 narrow(float value, Mode mode) {
  if (mode.has(kRelu) && value <= 0) value = 0;
  const u32 bits = Format::narrow(value, rounding_of(mode));
  return mode.has(kFinite) && (bits & 0x7fff) == Format::kInfinityBits ? bits - 1 : bits;
}
// From f64, a NaN keeps its sign and the top of its payload.
template <class Format>
u32 narrow_double(double value, Mode mode) {
  if (!std::isnan(value)) return narrow<Format>(round_to_odd(value), mode);
  const auto bits = std::bit_cast<u64>(value);
  const u32 payload =
      (bits & ((u64{1} << 52) - 1)) >> (52 - std::countr_zero(Format::kLeastNormalBits));
  return (bits >> 63 << 15) | Format::kInfinityBits | Format::kLeastNormalBits / 2 | payload;
}
template <class Format>
u32 narrow_plainly(float value) {
  return Format::narrow(value);
}
template <class Format>
u32 narrow_pair(float high, float low, Mode mode) {
  return narrow<Format>(high, mode) << 16 | narrow<Format>(low, mode);
}
template <class Format>
u32 narrow_pair_plainly(float high, float low) {
  return Format::narrow(high) << 16 | Format::narrow(low);
}
float widen_float16(u32 bits) { return canonical(Float16::widen(bits)); }

u32 to_tf32(u32 bits, Mode mode) {
  const auto is_finite = [](u32 value) { return (value & kInfinity) != kInfinity; };
  const u32 rounded = (is_finite(bits) ? bits + 0x1000 : bits) & ~0x1fffU;
  return mode.has(kFinite) && !is_finite(rounded) ? rounded - 0x2000 : rounded;
}

u32 to_tf32_evenly(float value, Mode mode) {
  const u32 bits = mode.has(kRelu) && value <= 0 ? 0 : bits_of(value);
  const u32 rounded = nearest_tf32(
      rounding_of(mode) == Rounding::zero && !std::isnan(value) ? bits & ~0x1fffU : bits);
  return mode.has(kFinite) && (rounded & ~kSign) == kInfinity ? rounded - 0x2000 : rounded;
}

// cvt.pack: two saturated integers side by side, above which come the low bits of a third.
u32 pack_saturated(s32 high, s32 low, u32 rest, Mode mode) {
  const u32 bits = mode.bits / 2;
  const s32 least = mode.has(1) ? -(1 << (bits - 1)) : 0;
  const auto field = [&](s32 value) {
    return static_cast<u32>(std::clamp(value, least, least + (1 << bits) - 1)) & ((1U << bits) - 1);
  };
  return (rest << bits | field(high)) << bits | field(low);
}

template <class Pick>
Step for_integer(Type type, Pick pick) {
  if (size_of(type) == 8) return is_signed(type) ? pick(s64{}) : pick(u64{});
  return is_signed(type) ? pick(s32{}) : pick(u32{});
}

// As for arithmetic, .ftz flushes what would be below 2^-126 if the exponent had no lower limit.
float narrow_and_flush(double value) {
  const auto narrowed = convert<float, double>(value);
  return std::abs(static_cast<float>(2 * value)) < 0x1p-125F ? std::copysign(0.0F, narrowed)
                                                             : narrowed;
}

class Conversion {
 public:
  explicit Conversion(Form& form) : form_(form), to_(form.take_type()), from_(form.take_type()) {
    if (to_ == Type::pred || from_ == Type::pred || from_ == Type::tf32 || is_packed(from_) ||
        std::max(to_, from_) > Type::f64) {
      form.unsupported();
    }
  }

  void decode() {
    const Value target = form_.target(form_.operand(0), to_, Fit::wider);
    Value value = form_.read(form_.operand(1), from_, Fit::wider);
    if (is_integer(from_) && is_integer(to_))
      return form_.assign(target, between_integers(value, target.wide));
    flushes_ = form_.take("ftz");
    value = is_integer(from_) ? from_integer(value) : from_float(value);
    if (!is_integer(to_)) return form_.assign(target, to_float(value));
    form_.take("sat");  // it always does
    value =
        form_.apply(from_ == Type::f64 ? integer_step<double>() : integer_step<float>(), {value});
    if (target.wide && !value.wide) value = form_.extend(value, to_, true);
    form_.assign(target, value);
  }

 private:
  Value between_integers(Value value, bool wide) {
    if (form_.take("sat")) {
      const auto top = [](Type type) {
        return ~u64{0} >> (64 - 8 * size_of(type) + is_signed(type));
      };
      const u64 high = std::min(top(to_), top(from_));
      const u64 low = is_signed(to_) && is_signed(from_) ? ~high : 0;
      value = form_.apply(is_signed(from_) ? kStep<clamp_between<s64>> : kStep<clamp_between<u64>>,
                          {form_.extend(value, from_, true), form_.symbols.constant(low, true),
                           form_.symbols.constant(high, true)});
    } else if (size_of(to_) > size_of(from_)) {
      value = form_.extend(value, from_, size_of(to_) == 8);
    }
    return form_.extend(value, to_, wide);
  }

  // Leaves `from_` as the floating-point type that the value now has.
  Value from_integer(Value value) {
    value = form_.extend(value, from_, false);
    if (is_half(to_)) {
      value = form_.apply(kScalarStep<integer_to_odd<s64>>, {form_.extend(value, from_, true)});
      if (from_ == Type::u64) form_.last().execute = kScalarStep<integer_to_odd<u64>>.handler;
      from_ = Type::f32;
      return value;
    }
    if (to_ == Type::tf32) form_.unsupported();
    value = form_.apply(for_integer(from_,
                                    [&]<class From>(From) {
                                      return to_ == Type::f64 ? kStep<convert<double, From>>
                                                              : kStep<convert<float, From>>;
                                    }),
                        {value});
    round_last_step(form_, take_rounding(form_).value_or(0));
    from_ = to_;
    return value;
  }

  Value from_float(Value value) {
    if (is_half(from_)) {
      // Only on the way to f64 does an f16 NaN keep its payload.
      const Step widen = to_ == Type::f64 ? kStep<Float16::widen> : kStep<widen_float16>;
      value = form_.apply(is_bfloat(from_) ? kStep<BFloat16::widen> : widen, {value}, Flow::logic);
      from_ = Type::f32;
    }
    if (flushes_ && from_ == Type::f32 && !is_half(to_))
      value = form_.apply(single_step<convert<float, float>>(true), {value});
    const std::optional<unsigned> rounding = form_.take_one({"rni", "rzi", "rmi", "rpi"});
    if (!rounding && is_integer(to_)) form_.malformed("needs an integer rounding, such as .rzi");
    if (!rounding) return value;
    using enum Rounding;
    const std::array of_doubles{
        kStep<round_to_integral<double, nearest>>, kStep<round_to_integral<double, zero>>,
        kStep<round_to_integral<double, down>>, kStep<round_to_integral<double, up>>};
    const std::array of_singles{kStep<Single<round_to_integral<float, nearest>, false>::run>,
                                kStep<Single<round_to_integral<float, zero>, false>::run>,
                                kStep<Single<round_to_integral<float, down>, false>::run>,
                                kStep<Single<round_to_integral<float, up>, false>::run>};
    return form_.apply((value.wide ? of_doubles : of_singles)[*rounding], {value});
  }

  template <class From>
  [[nodiscard]] Step integer_step() const {
    if (size_of(to_) == 1) {
      return is_signed(to_) ? kScalarStep<to_small_integer<s8, From>>
                            : kScalarStep<to_small_integer<u8, From>>;
    }
    if (size_of(to_) == 2) {
      return is_signed(to_) ? kScalarStep<to_small_integer<s16, From>>
                            : kScalarStep<to_small_integer<u16, From>>;
    }
    return for_integer(to_, []<class To>(To) { return kScalarStep<to_integer<To, From>>; });
  }

  Value to_float(Value value) {
    if (form_.take("sat")) {
      value = form_.apply(value.wide ? kStep<saturate<double>> : kStep<saturate<float>>, {value});
    }
    if (to_ == Type::f64)
      return value.wide ? value : form_.apply(kStep<convert<double, float>>, {value});
    if (to_ == Type::f32) {
      if (!value.wide) return value;
      value =
          form_.apply(flushes_ ? kStep<narrow_and_flush> : kStep<convert<float, double>>, {value});
      round_last_step(form_, take_rounding(form_).value_or(0));
      return value;
    }
    if (value.wide && size_of(to_) != 2) form_.unsupported();
    const u32 finite = form_.take("satfinite") ? kFinite : 0;
    if (to_ == Type::tf32) {
      if (form_.take("rna")) return form_.apply(kStep<to_tf32>, {value}, Flow::whole, finite);
      const u32 mode = form_.require_one({"rn", "rz"}) | finite | (form_.take("relu") ? kRelu : 0);
      return form_.apply(kStep<to_tf32_evenly>, {value}, Flow::whole, mode);
    }
    const u32 mode = take_rounding(form_).value_or(0) | finite | (form_.take("relu") ? kRelu : 0);
    return is_bfloat(to_) ? to_half<BFloat16>(value, mode) : to_half<Float16>(value, mode);
  }

  template <class Format>
  Value to_half(Value value, u32 mode) {
    if (value.wide)
      return form_.apply(kScalarStep<narrow_double<Format>>, {value}, Flow::whole, mode);
    if (!is_packed(to_)) {
      return form_.apply(mode == 0 ? kStep<narrow_plainly<Format>> : kScalarStep<narrow<Format>>,
                         {value}, Flow::whole, mode);
    }
    return form_.apply(
        mode == 0 ? kStep<narrow_pair_plainly<Format>> : kScalarStep<narrow_pair<Format>>,
        {value, form_.read(2, Type::f32)}, Flow::packs, mode);
  }

  Form& form_;
  Type to_;
  Type from_;
  bool flushes_ = false;
};

void decode_pack(Form& form) {
  form.require_one({"sat"});
  const unsigned kind = form.require_one({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  const u32 bits = 2U << kind / 2;
  form.take_type({Type::s32});
  const Value rest = bits < 16 ? form.read(3, form.take_type({Type::b32})) : Value{};
  form.result(Type::b32, form.apply(kScalarStep<pack_saturated>,
                                    {form.read(1, Type::s32), form.read(2, Type::s32), rest},
                                    Flow::bitwise, 2 * bits + kind % 2));
}

void decode_cvt(Form& form) {
  if (form.take("pack")) return decode_pack(form);
  if (!decode_small_float_conversion(form)) Conversion(form).decode();
}

}  // namespace

Opcodes conversion_opcodes() { return {{"cvt", decode_cvt}}; }

}  // namespace kassay::emulator
