// Integer arithmetic.
#include <algorithm>
#include <limits>

#include "isa/form.hpp"

namespace kassay::emulator {
namespace {

__extension__ using s128 = __int128;
__extension__ using u128 = unsigned __int128;

// Twice as wide as T, with its sign.
template <class T>
using Doubled = std::conditional_t<
    sizeof(T) == 2, std::conditional_t<std::is_signed_v<T>, s32, u32>,
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, s64, u64>,
                       std::conditional_t<std::is_signed_v<T>, s128, u128>>>;

// The low 16 bits of these depend only on the operands' low 16 bits, so one form serves both.
u32 subtract(u32 a, u32 b) { return a - b; }
u32 multiply(u32 a, u32 b) { return a * b; }
u32 multiply_add(u32 a, u32 b, u32 c) { return a * b + c; }

Halves add64(Halves a, Halves b) {
  const u32 low = a.low + b.low;
  return {low, a.high + b.high + (low < a.low)};
}
Halves subtract64(Halves a, Halves b) { return {a.low - b.low, a.high - b.high - (a.low < b.low)}; }
Halves multiply64(Halves a, Halves b) {
  const auto carried = static_cast<u32>(u64{a.low} * b.low >> 32);
  return {a.low * b.low, carried + a.low * b.high + a.high * b.low};
}

s32 saturate(s64 value) {
  return std::clamp<s64>(value, std::numeric_limits<s32>::min(), std::numeric_limits<s32>::max());
}
s32 add_saturated(s32 a, s32 b) { return saturate(s64{a} + b); }
s32 subtract_saturated(s32 a, s32 b) { return saturate(s64{a} - b); }

template <class T>
struct Arithmetic {
  using Unsigned = std::make_unsigned_t<T>;
  static T negate(T a) { return static_cast<T>(Unsigned{0} - static_cast<Unsigned>(a)); }

  static T high(T a, T b) { return static_cast<Doubled<T>>(a) * b >> 8 * sizeof(T); }
  static T minimum(T a, T b) { return std::min(a, b); }
  static T maximum(T a, T b) { return std::max(a, b); }
  static T absolute(T a) { return a < T{0} ? negate(a) : a; }
  static T distance(T a, T b) {
    return static_cast<Unsigned>(std::max(a, b)) - static_cast<Unsigned>(std::min(a, b));
  }
  // PTX leaves division by zero to the machine, and NVIDIA's gives all ones.
  static T quotient(T a, T b) {
    if (b == 0) return static_cast<T>(-1);
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? negate(a) : a / b;
  }
  static T remainder(T a, T b) {
    if (b == 0) return static_cast<T>(-1);
    return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
  }
};

template <class T>
Doubled<T> product(T a, T b) {
  return static_cast<Doubled<T>>(a) * b;
}
template <class T>
Halves product_halves(T a, T b) {
  return {static_cast<u32>(a) * static_cast<u32>(b), static_cast<u32>(Arithmetic<T>::high(a, b))};
}

template <class T, unsigned Shift>
u32 product24(u32 a, u32 b) {
  return static_cast<s64>(static_cast<T>(a << 8) >> 8) * (static_cast<T>(b << 8) >> 8) >> Shift;
}

constexpr u32 kSignedA = 1;
constexpr u32 kSignedB = 2;
constexpr u32 kUpperBytes = 4;

template <unsigned Count>
u32 dot(u32 a, u32 b, u32 c, Mode mode) {
  constexpr unsigned kBits = 32 / Count;
  const auto field = [](u32 word, unsigned start, unsigned bits, bool is_signed) -> u32 {
    const u32 top = word << (32 - start - bits);
    return is_signed ? static_cast<s32>(top) >> (32 - bits) : top >> (32 - bits);
  };
  for (unsigned i = 0; i < Count; ++i) {
    c += field(a, i * kBits, kBits, mode.has(kSignedA)) *
         field(b, 8 * i + (mode.has(kUpperBytes) ? 16 : 0), 8, mode.has(kSignedB));
  }
  return c;
}

// A subtraction adds the complement, and the flag holds that sum's carry: the opposite of a borrow.
template <class T, bool Subtracts>
Doubled<T> sum_with_carry(T a, T b, u32 carry) {
  return Doubled<T>{a} + (Subtracts ? static_cast<T>(~b) : b) + carry;
}
template <class T, bool Subtracts>
T carried_sum(T a, T b, u32 carry) {
  return sum_with_carry<T, Subtracts>(a, b, carry);
}
template <class T, bool Subtracts>
u32 carry_out(T a, T b, u32 carry) {
  return sum_with_carry<T, Subtracts>(a, b, carry) >> 8 * sizeof(T);
}

Type take_integer_type(Form& form) {
  return form.take_type({Type::u16, Type::u32, Type::u64, Type::s16, Type::s32, Type::s64});
}

// `pick` is given an Arithmetic<T> for the type.
template <class Pick>
Step step_for(Type type, Pick pick) {
  switch (type) {
    case Type::u16: return pick(Arithmetic<u16>{});
    case Type::s16: return pick(Arithmetic<s16>{});
    case Type::u32: return pick(Arithmetic<u32>{});
    case Type::s32: return pick(Arithmetic<s32>{});
    case Type::u64: return pick(Arithmetic<u64>{});
    default: return pick(Arithmetic<s64>{});
  }
}

Value sum_of(Form& form, Value a, Value b) {
  return form.apply(a.wide ? kStep<add64> : kStep<sum>, {a, b});
}

template <class T, bool Subtracts>
Value chained_sum_of(Form& form, Value a, Value b, bool takes_carry, bool gives_carry) {
  const Value carry = takes_carry ? Value{kCarryRow} : form.constant(Subtracts);
  const Value sum = form.apply(kScalarStep<carried_sum<T, Subtracts>>, {a, b, carry});
  if (gives_carry) {
    form.assign({kCarryRow}, form.apply(kScalarStep<carry_out<T, Subtracts>>, {a, b, carry}));
  }
  return sum;
}

// Finishes an add, sub or mad, with whichever of .sat, .cc and a carry in it has.
template <bool Subtracts>
void finish_sum(Form& form, Type type, Value a, Value b) {
  const bool takes_carry = form.opcode().ends_with('c');
  const bool gives_carry = form.take("cc");
  if (takes_carry || gives_carry) {
    if (size_of(type) == 2) form.unsupported();
    const auto chain = a.wide ? chained_sum_of<u64, Subtracts> : chained_sum_of<u32, Subtracts>;
    form.result(type, chain(form, a, b, takes_carry, gives_carry));
  } else if (type == Type::s32 && form.take("sat")) {
    form.result(type,
                form.apply(Subtracts ? kStep<subtract_saturated> : kStep<add_saturated>, {a, b}));
  } else if (Subtracts) {
    form.result(type, form.apply(a.wide ? kStep<subtract64> : kStep<subtract>, {a, b}));
  } else {
    form.result(type, sum_of(form, a, b));
  }
}

template <bool Subtracts>
void decode_sum(Form& form) {
  const Type type = take_integer_type(form);
  const Value a = form.read(1, type);
  finish_sum<Subtracts>(form, type, a, form.read(2, type));
}

Step widening_step(Form& form, Type type) {
  if (size_of(type) == 8) form.unsupported();
  if (size_of(type) == 2) return is_signed(type) ? kStep<product<s16>> : kStep<product<u16>>;
  return is_signed(type) ? kStep<product_halves<s32>> : kStep<product_halves<u32>>;
}

void decode_multiply(Form& form) {
  enum Part : unsigned { kLow, kHigh, kWide };
  const unsigned part = form.require_one({"lo", "hi", "wide"});
  const Type type = take_integer_type(form);
  const Value a = form.read(1, type);
  const Value b = form.read(2, type);
  const bool adds = form.opcode().starts_with("mad");
  const Type result = part == kWide ? static_cast<Type>(static_cast<u8>(type) + 1) : type;

  Step step = a.wide ? kStep<multiply64> : kStep<multiply>;
  if (form.opcode().ends_with("24")) {
    if (size_of(type) != 4 || part == kWide) form.unsupported();
    step = is_signed(type) ? (part == kLow ? kStep<product24<s32, 0>> : kStep<product24<s32, 16>>)
                           : (part == kLow ? kStep<product24<u32, 0>> : kStep<product24<u32, 16>>);
  } else if (part == kWide) {
    step = widening_step(form, type);
  } else if (part == kHigh) {
    step = step_for(type, []<class Of>(Of) { return kStep<Of::high>; });
  } else if (form.opcode() == "mad" && !a.wide && form.modifiers_left() == 0) {
    return form.simple(kStep<multiply_add>, type, 3);
  }
  const Value value = form.apply(step, {a, b});
  if (!adds) return form.result(result, value);
  finish_sum<false>(form, result, value, form.read(3, result));
}

template <auto Pick, unsigned Sources>
void decode_typed(Form& form) {
  const Type type = take_integer_type(form);
  if (Sources == 1 || type != Type::s32 || !form.take("relu"))
    return form.simple(step_for(type, Pick), type, Sources);
  const Value value = form.apply(step_for(type, Pick), {form.read(1, type), form.read(2, type)});
  form.result(type, form.apply(kStep<Arithmetic<s32>::maximum>, {value, {}}));
}

void decode_negate(Form& form) {
  const Type type = form.take_type({Type::s16, Type::s32, Type::s64});
  const Value a = form.read(1, type);
  form.result(type,
              form.apply(a.wide ? kStep<subtract64> : kStep<subtract>, {{.wide = a.wide}, a}));
}

void decode_sad(Form& form) {
  const Type type = take_integer_type(form);
  const Step step = step_for(type, []<class Of>(Of) { return kScalarStep<Of::distance>; });
  const Value distance = form.apply(step, {form.read(1, type), form.read(2, type)});
  form.result(type, sum_of(form, distance, form.read(3, type)));
}

template <unsigned Count>
void decode_dot(Form& form) {
  u32 mode = Count == 2 && form.require_one({"lo", "hi"}) == 1 ? kUpperBytes : 0;
  if (is_signed(form.take_type({Type::u32, Type::s32}))) mode |= kSignedA;
  if (is_signed(form.take_type({Type::u32, Type::s32}))) mode |= kSignedB;
  form.simple(kStep<dot<Count>>, Type::b32, 3, Flow::whole, mode);
}

template <class T, T (*Function)(T, T)>
u32 on_halves(u32 a, u32 b) {
  return static_cast<u16>(Function(static_cast<T>(a), static_cast<T>(b))) |
         static_cast<u32>(Function(static_cast<T>(a >> 16), static_cast<T>(b >> 16))) << 16;
}
u16 add_short(u16 a, u16 b) { return a + b; }

template <class T>
Step pair_step(Form& form) {
  if (form.opcode() == "min") return kStep<on_halves<T, Arithmetic<T>::minimum>>;
  if (form.opcode() == "max") return kStep<on_halves<T, Arithmetic<T>::maximum>>;
  if (form.opcode() != "add") form.unsupported();
  return kStep<on_halves<u16, add_short>>;
}

constexpr auto kMinimum = []<class Of>(Of) { return kStep<Of::minimum>; };
constexpr auto kMaximum = []<class Of>(Of) { return kStep<Of::maximum>; };
constexpr auto kAbsolute = []<class Of>(Of) { return kStep<Of::absolute>; };
constexpr auto kQuotient = []<class Of>(Of) { return kScalarStep<Of::quotient>; };
constexpr auto kRemainder = []<class Of>(Of) { return kScalarStep<Of::remainder>; };

}  // namespace

bool decode_integer_pair(Form& form) {
  const std::optional<unsigned> has_sign = form.take_one({"u16x2", "s16x2"});
  if (!has_sign) return false;
  Value value = form.apply(*has_sign != 0 ? pair_step<s16>(form) : pair_step<u16>(form),
                           {form.read(1, Type::b32), form.read(2, Type::b32)}, Flow::halves);
  if (form.take("relu"))
    value = form.apply(kStep<on_halves<s16, Arithmetic<s16>::maximum>>, {value, {}}, Flow::halves);
  form.result(Type::b32, value);
  return true;
}

Opcodes integer_opcodes() {
  return {
      {"add", decode_sum<false>},
      {"addc", decode_sum<false>},
      {"sub", decode_sum<true>},
      {"subc", decode_sum<true>},
      {"mul", decode_multiply},
      {"mad", decode_multiply},
      {"madc", decode_multiply},
      {"mul24", decode_multiply},
      {"mad24", decode_multiply},
      {"min", decode_typed<kMinimum, 2>},
      {"max", decode_typed<kMaximum, 2>},
      {"abs", decode_typed<kAbsolute, 1>},
      {"div", decode_typed<kQuotient, 2>},
      {"rem", decode_typed<kRemainder, 2>},
      {"neg", decode_negate},
      {"sad", decode_sad},
      {"dp4a", decode_dot<4>},
      {"dp2a", decode_dot<2>},
  };
}

}  // namespace kassay::emulator
