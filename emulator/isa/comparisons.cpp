// Comparison and selection.
#include "isa/floats.hpp"

namespace kassay::emulator {
namespace {

// A comparison is the set of outcomes for which it holds.
constexpr u32 kLess = 1;
constexpr u32 kEqual = 2;
constexpr u32 kGreater = 4;
constexpr u32 kUnordered = 8;

u32 all_if(bool condition) { return condition ? ~0U : 0U; }

template <class T>
u32 compare(T a, T b, Mode holds) {
  const u32 less = all_if(a < b);
  const u32 equal = all_if(a == b);
  const u32 greater = all_if(a > b);
  const u32 ordered = (less & all_if(holds.has(kLess))) | (equal & all_if(holds.has(kEqual))) |
                      (greater & all_if(holds.has(kGreater)));
  if constexpr (std::is_integral_v<T>) return ordered;
  return ordered | (~(less | equal | greater) & all_if(holds.has(kUnordered)));
}

template <class High>
u32 compare64(Halves a, Halves b, Mode holds) {
  const u32 tied = all_if(a.high == b.high);
  return (tied & compare(a.low, b.low, holds)) | (~tied & compare<High>(a.high, b.high, holds));
}

Halves select64(Halves a, Halves b, u32 predicate) {
  return {select(a.low, b.low, predicate), select(a.high, b.high, predicate)};
}

template <class Format>
float widen_half(u32 pair, Mode mode) {
  const u32 bits = mode.has(1) ? pair >> 16 : pair & 0xffff;
  return Format::widen(mode.has(kFlush) ? flush_half<Format>(bits) : bits);
}

template <class T>
bool is_in_classes(T value, Mode classes) {
  const int kind = std::fpclassify(value);
  // testp counts zero as normal.
  return classes.has(kind == FP_NAN ? 1 : kind == FP_INFINITE ? 2 : kind == FP_SUBNORMAL ? 4 : 8);
}

u32 take_comparison(Form& form, Type type) {
  constexpr std::array kOrdered{kEqual,         kLess | kGreater, kLess,
                                kLess | kEqual, kGreater,         kGreater | kEqual};
  if (const auto which = form.take_one({"eq", "ne", "lt", "le", "gt", "ge"}))
    return kOrdered[*which];
  if (!is_float(type)) return kOrdered[2 + form.require_one({"lo", "ls", "hi", "hs"})];
  if (form.take("nan")) return kUnordered;
  if (form.take("num")) return kLess | kEqual | kGreater;
  return kUnordered | kOrdered[form.require_one({"equ", "neu", "ltu", "leu", "gtu", "geu"})];
}

Step comparison_step(Form& form, Type type) {
  if (type == Type::pred || type == Type::tf32 || size_of(type) == 1) form.unsupported();
  if (is_float(type)) return type == Type::f64 ? kStep<compare<double>> : kStep<compare<float>>;
  const std::array with_sign{kStep<compare<s16>>, kStep<compare<s32>>, kStep<compare64<s32>>};
  const std::array without{kStep<compare<u16>>, kStep<compare<u32>>, kStep<compare64<u32>>};
  return (is_signed(type) ? with_sign : without)[size_of(type) / 4];
}

// The part that setp and set share: operands 1 and 2 compared, and combined with operand 3.
class Test {
 public:
  Test(Form& form, Type type)
      : form_(form),
        type_(type),
        holds_(take_comparison(form, type)),
        flushes_(is_float(type) && form.take("ftz")),
        combination_(form.take_one({"and", "or", "xor"})) {}

  Value outcome(unsigned half, bool inverted) {
    const Value value =
        form_.apply(comparison_step(form_, type_), {operand(1, half), operand(2, half)},
                    Flow::whole, inverted ? ~holds_ : holds_);
    if (!combination_) return value;
    const std::array steps{kStep<both>, kStep<either>, kStep<differ>};
    return form_.apply(steps[*combination_], {value, form_.read(3, Type::pred)}, Flow::bitwise);
  }

 private:
  Value operand(std::size_t index, unsigned half) {
    const Value value = form_.read(index, type_);
    if (is_half(type_)) {
      return form_.apply(
          is_bfloat(type_) ? kStep<widen_half<BFloat16>> : kStep<widen_half<Float16>>, {value},
          Flow::bitwise, half | (flushes_ ? kFlush : 0));
    }
    return flushes_ && type_ == Type::f32 ? form_.apply(kStep<flush>, {value}) : value;
  }

  Form& form_;
  Type type_;
  u32 holds_;
  bool flushes_;
  std::optional<unsigned> combination_;
};

void decode_setp(Form& form) {
  const Type type = form.take_type();
  Test test(form, type);
  const std::vector<ptx::Operand> results = form.parts(0);
  const Value first = test.outcome(0, false);
  if (results.size() == 1) return form.result(Type::pred, first);
  const Value second = is_packed(type) ? test.outcome(1, false) : test.outcome(0, true);
  form.copy({form.target(results[0], Type::pred), form.target(results[1], Type::pred)},
            {first, second});
}

void decode_set(Form& form) {
  const Type result = form.take_type();
  const Type type = form.take_type();
  if (size_of(result) != 2 && size_of(result) != 4) form.unsupported();
  Test test(form, type);
  Value outcome = test.outcome(0, false);
  if (is_packed(type)) {
    outcome = form.apply(kStep<select>, {outcome, test.outcome(1, false), form.constant(0xffff)},
                         Flow::bitwise);
  }
  u32 truth = ~0U;
  if (is_half(result)) truth = is_bfloat(result) ? 0x3f803f80 : 0x3c003c00;
  if (result == Type::f32) truth = bits_of(1);
  form.result(result, form.apply(kStep<both>, {outcome, form.constant(truth)}, Flow::bitwise));
}

void emit_selection(Form& form, Type type, Value predicate) {
  form.result(type, form.apply(size_of(type) == 8 ? kStep<select64> : kStep<select>,
                               {form.read(1, type), form.read(2, type), predicate}, Flow::bitwise));
}

void decode_selp(Form& form) {
  const Type type = form.take_type();
  emit_selection(form, type, form.read(3, Type::pred));
}

void decode_slct(Form& form) {
  const Type type = form.take_type();
  const Type tested = form.take_type({Type::s32, Type::f32});
  Value value = form.read(3, tested);
  if (tested == Type::f32 && form.take("ftz")) value = form.apply(kStep<flush>, {value});
  emit_selection(
      form, type,
      form.apply(comparison_step(form, tested), {value, {}}, Flow::whole, kGreater | kEqual));
}

void decode_testp(Form& form) {
  constexpr std::array<u32, 6> kClasses{1, 2, 4, 8, 4 | 8, 2 | 4 | 8};
  const u32 classes = kClasses[form.require_one(
      {"notanumber", "infinite", "subnormal", "normal", "finite", "number"})];
  const Type type = form.take_type({Type::f32, Type::f64});
  const Step step =
      type == Type::f64 ? kScalarStep<is_in_classes<double>> : kScalarStep<is_in_classes<float>>;
  form.result(Type::pred, form.apply(step, {form.read(1, type)}, Flow::whole, classes));
}

}  // namespace

Opcodes comparison_opcodes() {
  return {{"setp", decode_setp},
          {"set", decode_set},
          {"selp", decode_selp},
          {"slct", decode_slct},
          {"testp", decode_testp}};
}

}  // namespace kassay::emulator
