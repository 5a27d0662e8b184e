// Logic, shifts and bit fields.
#include <algorithm>

#include "isa/form.hpp"

namespace kassay::emulator {
namespace {

template <u32 (*Combine)(u32, u32)>
Halves on_halves(Halves a, Halves b) {
  return {Combine(a.low, b.low), Combine(a.high, b.high)};
}
template <class T>
T is_zero(T a) {
  return a == 0;
}

u32 look_up(u32 a, u32 b, u32 c, Mode table) {
  u32 result = 0;
  for (unsigned row = 0; row < 8; ++row) {
    const u32 matches =
        ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    result |= table.has(1U << row) ? matches : 0;
  }
  return result;
}

template <class T>
constexpr u32 kBits = 8 * sizeof(T);

template <class T>
T shift_left(T a, u32 count) {
  return count < kBits<T> ? a << (count % kBits<T>) : 0;
}
template <class T>
T shift_right(T a, u32 count) {
  if (std::is_signed_v<T>) return a >> std::min(count, kBits<T> - 1);
  return count < kBits<T> ? a >> (count % kBits<T>) : 0;
}
// By a constant from 1 to 31, as in nearly every address.
Halves shift_left_short(Halves a, Mode count) {
  return {a.low << count.bits, a.high << count.bits | a.low >> (32 - count.bits)};
}

template <bool Left>
u32 funnel(u32 low, u32 high, u32 count, Mode clamps) {
  const u32 shift = clamps.has(1) ? std::min(count, 32U) : count % 32;
  const u64 joined = u64{high} << 32 | low;
  return Left ? joined << shift >> 32 : joined >> shift;
}

template <class T>
T low_bits(u32 count) {
  return count >= kBits<T> ? ~T{0} : (T{1} << count) - 1;
}

template <class T>
T extract(T a, u32 start, u32 length) {
  using Unsigned = std::make_unsigned_t<T>;
  start &= 0xff;
  length &= 0xff;
  const auto mask = low_bits<Unsigned>(length);
  const Unsigned field = shift_right(a, start) & mask;
  const bool negative = std::is_signed_v<T> && (field & ~(mask >> 1)) != 0;
  return negative ? field | ~mask : field;
}

template <class T>
T insert(T field, T base, u32 start, u32 length) {
  const T mask = shift_left(low_bits<T>(length & 0xff), start & 0xff);
  return (base & ~mask) | (shift_left(field, start & 0xff) & mask);
}

template <class T>
u32 population(T a) {
  return std::popcount(a);
}
template <class T>
u32 leading_zeros(T a) {
  return std::countl_zero(a);
}
template <class T>
T reverse(T a) {
  T reversed = 0;
  for (u32 bit = 0; bit < kBits<T>; ++bit) reversed |= (a >> bit & 1) << (kBits<T> - 1 - bit);
  return reversed;
}
template <class T>
u32 find_leading(T a, Mode as_shift) {
  const std::make_unsigned_t<T> magnitude = a < T{0} ? ~a : a;
  if (magnitude == 0) return ~0U;
  return as_shift.has(1) ? std::countl_zero(magnitude) : std::bit_width(magnitude) - 1;
}

u32 find_nth(u32 mask, u32 base, s32 offset) {
  if (offset == 0) return base < 32 && has_lane(mask, base) ? base : ~0U;
  s64 remaining = std::abs(s64{offset});
  for (u32 position = base; position < 32; position += offset > 0 ? 1 : -1) {
    if (has_lane(mask, position) && --remaining == 0) return position;
  }
  return ~0U;
}

u32 permute(u32 a, u32 b, u32 selectors) {
  u32 result = 0;
  for (unsigned byte = 0; byte < 4; ++byte) {
    const u32 selector = selectors >> 4 * byte;
    const u32 chosen = ((selector & 4) != 0 ? b : a) >> 8 * (selector & 3) & 0xff;
    result |= ((selector & 8) != 0 ? (chosen >> 7) * 0xff : chosen) << 8 * byte;
  }
  return result;
}
// The named modes, each as the four general selectors that it can stand for.
u32 permute_named(u32 a, u32 b, u32 choice, Mode mode) {
  static constexpr std::array<std::array<u16, 4>, 6> kSelectors{{
      {0x3210, 0x4321, 0x5432, 0x6543},  // f4e
      {0x5670, 0x6701, 0x7012, 0x0123},  // b4e
      {0x0000, 0x1111, 0x2222, 0x3333},  // rc8
      {0x3210, 0x3211, 0x3222, 0x3333},  // ecl
      {0x0000, 0x1110, 0x2210, 0x3210},  // ecr
      {0x1010, 0x3232, 0x1010, 0x3232},  // rc16
  }};
  return permute(a, b, kSelectors[mode.bits][choice & 3]);
}

u32 bit_mask(u32 start, u32 length, Mode clamps) {
  if (!clamps.has(1)) return low_bits<u32>(length % 32) << start % 32;
  return shift_left(low_bits<u32>(length), start);
}
template <class T>
T extend_from(T a, u32 length, Mode clamps) {
  return extract(a, 0, clamps.has(1) ? std::min(length, 32U) : length % 32);
}

Type take_bit_type(Form& form) {
  return form.take_type({Type::pred, Type::b16, Type::b32, Type::b64});
}

// Repacking clears whole bytes with `and`, and joins registers with `or`.
bool may_repack(Form& form) {
  const auto repacks_with = [&](const ptx::Operand& operand) {
    if (operand.kind != ptx::Operand::Kind::literal) return true;
    const u64 bits = operand.literal.bits;
    return form.opcode() == "and" && bits == (bits & 0x0101010101010101) * 0xff;
  };
  return form.opcode() != "xor" && repacks_with(form.operand(1)) && repacks_with(form.operand(2));
}

template <u32 (*Combine)(u32, u32)>
void decode_logic(Form& form) {
  const Type type = take_bit_type(form);
  form.simple(type == Type::b64 ? kStep<on_halves<Combine>> : kStep<Combine>, type, 2,
              may_repack(form) ? Flow::bitwise : Flow::logic);
}

void decode_not(Form& form) {
  const Type type = take_bit_type(form);
  const Value a = form.read(1, type);
  form.result(type, form.apply(a.wide ? kStep<on_halves<differ>> : kStep<differ>,
                               {a, form.symbols.constant(~u64{0}, a.wide)}, Flow::logic));
}

void decode_cnot(Form& form) {
  const Type type = form.take_type({Type::b16, Type::b32, Type::b64});
  const std::array steps{kStep<is_zero<u16>>, kStep<is_zero<u32>>, kStep<is_zero<u64>>};
  form.simple(steps[size_of(type) / 4], type, 1);
}

void decode_lop3(Form& form) {
  const ptx::Operand& table = form.operand(4);
  if (table.kind != ptx::Operand::Kind::literal) form.malformed("needs a constant table");
  form.simple(kStep<look_up>, form.take_type({Type::b32}), 3, Flow::logic, table.literal.bits);
}

void decode_shift(Form& form) {
  const Type type = form.take_type();
  if (!is_integer(type) || size_of(type) == 1) form.unsupported();
  const Value a = form.read(1, type);
  const ptx::Operand& count = form.operand(2);
  const bool left = form.opcode() == "shl";
  if (left && a.wide && count.kind == ptx::Operand::Kind::literal && count.literal.bits - 1 < 31) {
    return form.simple(kStep<shift_left_short>, type, 1, Flow::bitwise, count.literal.bits);
  }
  std::array steps{kStep<shift_right<u16>>, kStep<shift_right<u32>>, kStep<shift_right<u64>>};
  if (left) {
    steps = {kStep<shift_left<u16>>, kStep<shift_left<u32>>, kStep<shift_left<u64>>};
  } else if (is_signed(type)) {
    steps = {kStep<shift_right<s16>>, kStep<shift_right<s32>>, kStep<shift_right<s64>>};
  }
  form.result(type,
              form.apply(steps[size_of(type) / 4], {a, form.read(2, Type::u32)}, Flow::bitwise));
}

void decode_funnel(Form& form) {
  const Step step = form.require_one({"r", "l"}) == 1 ? kStep<funnel<true>> : kStep<funnel<false>>;
  const u32 clamps = form.require_one({"wrap", "clamp"});
  form.simple(step, form.take_type({Type::b32}), 3, Flow::bitwise, clamps);
}

// The steps are for u32, s32, u64 and s64.
Step pick_by_type(Type type, const std::array<Step, 4>& steps) {
  return steps[(size_of(type) == 8 ? 2 : 0) + (is_signed(type) ? 1 : 0)];
}

void decode_bfe(Form& form) {
  const Type type = form.take_type({Type::u32, Type::s32, Type::u64, Type::s64});
  const Step step = pick_by_type(type, {kStep<extract<u32>>, kStep<extract<s32>>,
                                        kScalarStep<extract<u64>>, kScalarStep<extract<s64>>});
  form.result(
      type, form.apply(step, {form.read(1, type), form.read(2, Type::u32), form.read(3, Type::u32)},
                       Flow::bitwise));
}

void decode_bfi(Form& form) {
  const Type type = form.take_type({Type::b32, Type::b64});
  form.result(type, form.apply(type == Type::b64 ? kStep<insert<u64>> : kStep<insert<u32>>,
                               {form.read(1, type), form.read(2, type), form.read(3, Type::u32),
                                form.read(4, Type::u32)},
                               Flow::bitwise));
}

template <auto Narrow, auto Wide>
void decode_count(Form& form) {
  const Type type = form.take_type({Type::b32, Type::b64});
  const Step step = type == Type::b64 ? kScalarStep<Wide> : kScalarStep<Narrow>;
  form.result(Type::u32, form.apply(step, {form.read(1, type)}));
}

void decode_brev(Form& form) {
  const Type type = form.take_type({Type::b32, Type::b64});
  form.simple(type == Type::b64 ? kScalarStep<reverse<u64>> : kStep<reverse<u32>>, type, 1,
              Flow::logic);
}

void decode_bfind(Form& form) {
  const Type type = form.take_type({Type::u32, Type::s32, Type::u64, Type::s64});
  const Step step =
      pick_by_type(type, {kScalarStep<find_leading<u32>>, kScalarStep<find_leading<s32>>,
                          kScalarStep<find_leading<u64>>, kScalarStep<find_leading<s64>>});
  form.result(Type::u32,
              form.apply(step, {form.read(1, type)}, Flow::whole, form.take("shiftamt")));
}

void decode_fns(Form& form) { form.simple(kScalarStep<find_nth>, form.take_type({Type::b32}), 3); }

void decode_prmt(Form& form) {
  const std::optional<unsigned> mode = form.take_one({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  form.simple(mode ? kScalarStep<permute_named> : kStep<permute>, form.take_type({Type::b32}), 3,
              Flow::bitwise, mode.value_or(0));
}

void decode_bmsk(Form& form) {
  const u32 clamps = form.require_one({"wrap", "clamp"});
  form.simple(kScalarStep<bit_mask>, form.take_type({Type::b32}), 2, Flow::whole, clamps);
}

void decode_szext(Form& form) {
  const u32 clamps = form.require_one({"wrap", "clamp"});
  const Type type = form.take_type({Type::u32, Type::s32});
  form.simple(is_signed(type) ? kScalarStep<extend_from<s32>> : kScalarStep<extend_from<u32>>, type,
              2, Flow::bitwise, clamps);
}

}  // namespace

Opcodes bit_opcodes() {
  return {
      {"and", decode_logic<both>},
      {"or", decode_logic<either>},
      {"xor", decode_logic<differ>},
      {"not", decode_not},
      {"cnot", decode_cnot},
      {"lop3", decode_lop3},
      {"shl", decode_shift},
      {"shr", decode_shift},
      {"shf", decode_funnel},
      {"bfe", decode_bfe},
      {"bfi", decode_bfi},
      {"popc", decode_count<population<u32>, population<u64>>},
      {"clz", decode_count<leading_zeros<u32>, leading_zeros<u64>>},
      {"brev", decode_brev},
      {"bfind", decode_bfind},
      {"fns", decode_fns},
      {"prmt", decode_prmt},
      {"bmsk", decode_bmsk},
      {"szext", decode_szext},
  };
}

}  // namespace kassay::emulator
