// Floating-point arithmetic that is exactly specified.
#include "isa/floats.hpp"

#include <cfenv>

namespace kassay::emulator {
namespace {

void with_rounding(const Instruction& instruction, Warp& warp, Mask lanes) {
  const u32 rounding = instruction.mode & kRoundingBits;
#ifdef __AVX2__
  // Several times faster than fesetround, and expf runs an fma.rm for every element.
  constexpr std::array kModes{_MM_ROUND_NEAREST, _MM_ROUND_TOWARD_ZERO, _MM_ROUND_DOWN,
                              _MM_ROUND_UP};
  const unsigned control = _mm_getcsr();
  _mm_setcsr(control | kModes[rounding]);
  instruction.inner(instruction, warp, lanes);
  _mm_setcsr(control);
#else
  constexpr std::array kModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[rounding]);
  instruction.inner(instruction, warp, lanes);
  std::fesetround(FE_TONEAREST);
#endif
}

template <class T>
struct Exact {
  static T add(T a, T b) { return a + b; }
  static T subtract(T a, T b) { return a - b; }
  static T multiply(T a, T b) { return a * b; }
  static T divide(T a, T b) { return a / b; }
  static T reciprocal(T a) { return 1 / a; }
  static T root(T a) { return std::sqrt(a); }
  static T negate(T a) { return -a; }
  static T absolute(T a) { return std::abs(a); }
  template <int Product = 1, int Addend = 1>
  static T fused(T a, T b, T c) {
    return std::fma(Product < 0 ? -a : a, b, Addend < 0 ? -c : c);
  }
  // A NaN loses to a number, and -0 is below +0.
  static T minimum(T a, T b) {
    return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
  }
  static T maximum(T a, T b) {
    return std::isnan(b) || a > b || (a == b && !std::signbit(a)) ? a : b;
  }
  template <T (*Pick)(T, T)>
  static T keeping_nan(T a, T b) {
    return std::isnan(a) || std::isnan(b) ? a + b : Pick(a, b);
  }
};
using F32 = Exact<float>;

// .ftz flushes a result that would be below 2^-126 if the exponent had no lower limit, even one
// that rounds up to it among the subnormals. Twice the result is normal, and tells which.
template <auto Function>
struct FlushedEarly {
  static float two(float a, float b) { return unless_tiny(Function(a, b), Function(2 * a, b)); }
  static float three(float a, float b, float c) {
    return unless_tiny(Function(a, b, c), Function(2 * a, b, 2 * c));
  }
  static float unless_tiny(float result, float twice) {
    return std::abs(result) == 0x1p-126F && std::abs(twice) < 0x1p-125F
               ? std::copysign(0.0F, result)
               : result;
  }
};

// f64 arithmetic passes on a NaN operand, made quiet: the second, or else the third or the first.
template <auto Function>
struct Double {
  static double one(double a) { return std::isnan(a) ? quiet(a) : Function(a); }
  static double two(double a, double b) {
    return std::isnan(b) ? quiet(b) : std::isnan(a) ? quiet(a) : Function(a, b);
  }
  static double three(double a, double b, double c) {
    return std::isnan(b)   ? quiet(b)
           : std::isnan(c) ? quiet(c)
           : std::isnan(a) ? quiet(a)
                           : Function(a, b, c);
  }
  static double extreme(double a, double b) {
    return std::isnan(a) && std::isnan(b) ? quiet(b) : Function(a, b);
  }
  static double quiet(double nan) {
    return std::bit_cast<double>(std::bit_cast<u64>(nan) | u64{1} << 51);
  }
};
using F64 = Exact<double>;

float half_multiply(float a, float b) { return round_to_odd(double{a} * b); }
template <int Product = 1, int Addend = 1>
float half_fused(float a, float b, float c) {
  return half_fma(Product < 0 ? -a : a, b, Addend < 0 ? -c : c);
}

// div.approx multiplies by a reciprocal that is flushed, so a divisor past 2^126 gives 0.
float divide_roughly(float a, float b) {
  const float scale = std::abs(b) < 0x1p-126F ? 0x1p24F : 1;
  return a * scale * flush(1 / (b * scale));
}
float divide_in_full_range(float a, float b) {
  const float scale = std::abs(b) > 0x1p126F ? 0.25F : 1;
  return divide_roughly(a * scale, b * scale);
}

// These forms see only the upper word of an f64, and give only an upper word.
double reciprocal_of_upper_word(double a) {
  constexpr u64 kUpper = 0xffffffff00000000;
  a = std::bit_cast<double>(std::bit_cast<u64>(a) & kUpper);
  if (std::isnan(a)) return std::bit_cast<double>(u64{kCanonicalNan} << 32);
  const auto flushed = [](double x) { return std::isnormal(x) || std::isinf(x) ? x : x * 0; };
  const double result = 1 / flushed(a);
  return std::bit_cast<double>(std::bit_cast<u64>(flushed(result)) & kUpper);
}

u32 copy_sign(u32 sign, u32 magnitude) { return (sign & kSign) | (magnitude & ~kSign); }
Halves copy_sign64(Halves sign, Halves magnitude) {
  return {magnitude.low, copy_sign(sign.high, magnitude.high)};
}

u32 sign_as_product(u32 value, u32 a, u32 b) {
  return value == kCanonicalNan ? value : value | ((a ^ b) & kSign);
}
u32 sign_halves_as_product(u32 value, u32 a, u32 b) {
  const auto sign = [&](unsigned shift) {
    return (value >> shift & 0xffff) == kCanonicalHalfNan ? 0 : (a ^ b) & 0x8000U << shift;
  };
  return value | sign(0) | sign(16);
}

// Zero, for each half in which a factor is the NaN that a tensor copy fills with.
u32 unless_filled(u32 value, u32 a, u32 b) {
  const auto kept = [&](unsigned shift) {
    return (a >> shift & 0x7fff) == kFillNan || (b >> shift & 0x7fff) == kFillNan
               ? 0
               : 0xffffU << shift;
  };
  return value & (kept(0) | kept(16));
}

Type take_float_type(Form& form) {
  return form.take_type({Type::f16, Type::f16x2, Type::bf16, Type::bf16x2, Type::f32, Type::f64});
}

// One operation in each precision. `OfHalves` takes and gives f32, which is then narrowed.
template <auto OfSingles, auto OfDoubles, auto OfHalves, auto WhenFlushed = OfSingles>
Step step_for(u32 mode) {
  const auto type = static_cast<Type>(mode >> kTypeShift);
  if (type == Type::f64) return kStep<OfDoubles>;
  if (type != Type::f32) return half_arithmetic_step<OfHalves>(mode);
  return (mode & kFlush) != 0 ? kStep<Single<WhenFlushed, true>::run>
                              : kStep<Single<OfSingles, false>::run>;
}

void emit(Form& form, Step step, unsigned sources, u32 mode, Role role = Role::other) {
  const auto type = static_cast<Type>(mode >> kTypeShift);
  if (is_half(type) && (mode & kRoundingBits) != 0) form.unsupported();
  form.simple(step, type, sources, is_half(type) ? Flow::halves : Flow::whole, mode);
  form.last().role = role;
  round_last_step(form, mode & kRoundingBits);
  if (type != Type::f32 || (mode & kSaturate) == 0) return;
  const Value value{form.last().out[0]};
  form.assign(value, form.apply(kStep<saturate<float>>, {value}));
}

u32 take_flags(Form& form, Type type) {
  if (type == Type::f64) return mode_for(type);
  return mode_for(type) | (form.take("ftz") ? kFlush : 0) | (form.take("sat") ? kSaturate : 0);
}

template <auto OfSingles, auto OfDoubles, auto OfHalves, Role Plain, auto WhenFlushed = OfSingles>
void decode_binary(Form& form) {
  const std::optional<unsigned> rounding = take_rounding(form);
  const u32 mode = take_flags(form, take_float_type(form)) | rounding.value_or(0);
  const bool may_fuse = !rounding && (Plain != Role::product || (mode & kSaturate) == 0);
  emit(form, step_for<OfSingles, Double<OfDoubles>::two, OfHalves, WhenFlushed>(mode), 2, mode,
       may_fuse ? Plain : Role::other);
}

template <int Product, int Addend>
Step fused_step(u32 mode) {
  return step_for<F32::fused<Product, Addend>, Double<F64::fused<Product, Addend>>::three,
                  half_fused<Product, Addend>, FlushedEarly<F32::fused<Product, Addend>>::three>(
      mode);
}

void decode_fma(Form& form) {
  const Type type = take_float_type(form);
  u32 mode = take_flags(form, type) | take_rounding(form).value_or(0);
  if (is_half(type) && form.take("relu")) mode |= kRelu;
  if (!is_half(type) || !form.take("oob")) return emit(form, fused_step<1, 1>(mode), 3, mode);
  const Value a = form.read(1, type);
  const Value b = form.read(2, type);
  const Value value =
      form.apply(fused_step<1, 1>(mode), {a, b, form.read(3, type)}, Flow::halves, mode);
  form.result(type, form.apply(kStep<unless_filled>, {value, a, b}, Flow::halves));
}

template <auto OfSingles, auto OfDoubles, unsigned Sources>
void decode_rounded(Form& form) {
  const Type type = form.take_type({Type::f32, Type::f64});
  const bool flushes = form.take("ftz");
  const bool rough = form.take("approx");
  Step step = type == Type::f64 ? kStep<OfDoubles> : single_step<OfSingles>(flushes);
  if (type == Type::f64 && (rough || flushes)) {
    if (form.opcode() != "rcp" || !rough || !flushes) form.unsupported();
    step = kScalarStep<reciprocal_of_upper_word>;
  } else if (form.opcode() == "div" && type == Type::f32) {
    if (flushes) step = kStep<Single<FlushedEarly<F32::divide>::two, true>::run>;
    if (rough) step = single_step<divide_roughly>(flushes);
    if (form.take("full")) step = single_step<divide_in_full_range>(flushes);
  }
  emit(form, step, Sources, mode_for(type) | (rough ? 0 : take_rounding(form).value_or(0)));
}

template <auto OfSingles, auto OfDoubles, Role Plain>
void decode_sign(Form& form) {
  const Type type = take_float_type(form);
  const u32 mode = mode_for(type) | (type != Type::f64 && form.take("ftz") ? kFlush : 0);
  // ptxas does not fuse a product and a sum across the negation of a bf16 pair.
  emit(form, step_for<OfSingles, Double<OfDoubles>::one, OfSingles>(mode), 1, mode,
       type == Type::bf16x2 ? Role::other : Plain);
}

template <auto OfSingles, auto OfDoubles>
void decode_extreme(Form& form) {
  const Type type = take_float_type(form);
  const u32 mode = mode_for(type) | (type != Type::f64 && form.take("ftz") ? kFlush : 0);
  constexpr auto kKeepingNan = F32::keeping_nan<OfSingles>;
  const bool keeps_nan = type != Type::f64 && form.take("NaN");
  const Step step = keeps_nan ? step_for<kKeepingNan, OfDoubles, kKeepingNan>(mode)
                              : step_for<OfSingles, OfDoubles, OfSingles>(mode);
  const bool is_absolute = type != Type::f64 && form.take("abs");
  const bool has_three = type == Type::f32 && form.operand_count() > 3;
  if (!is_absolute && !has_three) return emit(form, step, 2, mode);
  const Flow flow = is_half(type) ? Flow::halves : Flow::whole;
  const auto source = [&](std::size_t index) {
    const Value value = form.read(index, type);
    return is_absolute ? form.apply(kStep<both>,
                                    {value, form.constant(is_half(type) ? 0x7fff7fff : ~kSign)},
                                    Flow::bitwise)
                       : value;
  };
  Value value = form.apply(step, {source(1), source(2)}, flow, mode);
  if (has_three) value = form.apply(step, {value, source(3)}, flow, mode);
  if (form.take("xorsign"))
    value = form.apply(is_half(type) ? kStep<sign_halves_as_product> : kStep<sign_as_product>,
                       {value, form.read(1, type), form.read(2, type)}, flow);
  form.result(type, value);
}

void decode_copysign(Form& form) {
  const Type type = form.take_type({Type::f32, Type::f64});
  form.simple(type == Type::f64 ? kStep<copy_sign64> : kStep<copy_sign>, type, 2, Flow::logic);
}

}  // namespace

void round_last_step(Form& form, unsigned rounding) {
  if (rounding == 0) return;
  form.last().mode |= rounding;
  form.last().inner = std::exchange(form.last().execute, with_rounding);
}

Handler fused_handler(u32 mode, bool negate_product, bool negate_addend) {
  constexpr std::array kSteps{fused_step<1, 1>, fused_step<1, -1>, fused_step<-1, 1>,
                              fused_step<-1, -1>};
  return kSteps[(negate_product ? 2 : 0) + (negate_addend ? 1 : 0)](mode).handler;
}

bool decode_float_pair(Form& form) {
  if (!form.take("f32x2")) return false;
  const u32 mode =
      mode_for(Type::f32) | (form.take("ftz") ? kFlush : 0) | take_rounding(form).value_or(0);
  const std::string_view opcode = form.opcode();
  if (opcode != "add" && opcode != "sub" && opcode != "mul" && opcode != "fma") form.unsupported();
  const Step step =
      opcode == "add"   ? step_for<F32::add, Double<F64::add>::two, F32::add>(mode)
      : opcode == "sub" ? step_for<F32::subtract, Double<F64::subtract>::two, F32::subtract>(mode)
      : opcode == "mul" ? step_for<F32::multiply, Double<F64::multiply>::two, half_multiply,
                                   FlushedEarly<F32::multiply>::two>(mode)
                        : fused_step<1, 1>(mode);
  std::vector<Value> sources;
  for (std::size_t i = 1; i <= (opcode == "fma" ? 3 : 2); ++i)
    sources.push_back(form.read(i, Type::b64));
  std::array<Value, 2> halves;
  for (unsigned half = 0; half < 2; ++half) {
    halves[half] = form.apply(step, {}, Flow::whole, mode);
    for (const Value source : sources)
      add_input(form.last(), half == 0 ? source.low_half() : source.high_half());
    round_last_step(form, mode & kRoundingBits);
  }
  form.result(Type::b64, {halves[0].low, halves[1].low, true});
  return true;
}

Opcodes float_opcodes() {
  return {
      {"add", decode_binary<F32::add, F64::add, F32::add, Role::sum>},
      {"sub", decode_binary<F32::subtract, F64::subtract, F32::subtract, Role::difference>},
      {"mul", decode_binary<F32::multiply, F64::multiply, half_multiply, Role::product,
                            FlushedEarly<F32::multiply>::two>},
      {"fma", decode_fma},
      {"mad", decode_fma},
      {"div", decode_rounded<F32::divide, F64::divide, 2>},
      {"rcp", decode_rounded<F32::reciprocal, F64::reciprocal, 1>},
      {"sqrt", decode_rounded<F32::root, F64::root, 1>},
      {"neg", decode_sign<F32::negate, F64::negate, Role::negation>},
      {"abs", decode_sign<F32::absolute, F64::absolute, Role::other>},
      {"min", decode_extreme<F32::minimum, Double<F64::minimum>::extreme>},
      {"max", decode_extreme<F32::maximum, Double<F64::maximum>::extreme>},
      {"copysign", decode_copysign},
  };
}

}  // namespace kassay::emulator
