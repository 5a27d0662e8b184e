// The special-function unit. Its tables are not public, so each function is computed closely and
// then loses precision in the way that the hardware does: a kernel that needs more than PTX
// promises should fail here too.
#include <numbers>

#include "isa/floats.hpp"

namespace kassay::emulator {
namespace {

// Not libm's, which does not vectorise and may differ from one system to the next.
float exponential(float x) {
  const float limited = x < -160 ? -160 : (x > 130 ? 130 : x);
  const float whole = std::nearbyint(limited);
  // Taylor's series to the eighth power, in pairs of terms so that they do not wait for each other.
  const double t = (limited - whole) * std::numbers::ln2;
  const double square = t * t;
  const double low = std::fma(std::fma(t, 1.0 / 6, 0.5), square, 1 + t);
  const double high = std::fma(std::fma(square, 1.0 / 40320, std::fma(t, 1.0 / 5040, 1.0 / 720)),
                               square, std::fma(t, 1.0 / 120, 1.0 / 24));
  // The sum leaves whole + 1023 in the low bits of its significand.
  const auto scale = std::bit_cast<double>(std::bit_cast<u64>(whole + (0x1p52 + 1023)) << 52);
  return static_cast<float>(std::fma(high, square * square, low) * scale);
}

float reciprocal_root(float x) { return static_cast<float>(1 / std::sqrt(double{x})); }
double reciprocal_root64(double x) { return 1 / std::sqrt(x); }

double reciprocal_root_of_upper_word(double x) {
  constexpr u64 kUpper = 0xffffffff00000000;
  const auto upper = std::bit_cast<double>(std::bit_cast<u64>(x) & kUpper);
  const double result =
      reciprocal_root64(std::fpclassify(upper) == FP_SUBNORMAL ? upper * 0 : upper);
  if (std::isnan(x) || std::isnan(result)) return std::bit_cast<double>(u64{kCanonicalNan} << 32);
  return std::bit_cast<double>(std::bit_cast<u64>(result) & kUpper);
}

// The unit works in fixed point, so its error does not shrink with the result.
float to_fixed_point(double value, double unit) {
  return static_cast<float>(std::nearbyint(value / unit) * unit);
}

float logarithm(float x) { return to_fixed_point(std::log2(double{x}), 0x1p-23); }

// The angle becomes turns in f32, which is why large arguments lose accuracy.
double reduced_angle(float x) {
  const double exact = double{x} * static_cast<float>(0.5 * std::numbers::inv_pi);
  auto turns = static_cast<float>(exact);
  if (std::abs(turns) > std::abs(exact)) turns = std::nextafter(turns, 0.0F);
  return 2 * std::numbers::pi * std::fmod(turns, 1.0F);
}
float sine(float x) { return to_fixed_point(std::sin(reduced_angle(x)), 0x1p-23); }
float cosine(float x) { return to_fixed_point(std::cos(reduced_angle(x)), 0x1p-23); }

float close_tanh(float x) { return static_cast<float>(std::tanh(double{x})); }

// PTX allows a relative error of 2^-11, and an H100 reaches 2^-16.5. This keeps 17 significant
// bits.
float rough_tanh(float x) {
  if (!std::isnormal(x)) return close_tanh(x);
  return float_from((bits_of(close_tanh(x)) + 0x40) & ~0x7fU);
}

template <auto Function>
void decode_single(Form& form) {
  form.require_one({"approx"});
  const Type type = form.take_type({Type::f32});
  form.simple(single_step<Function, Sweep::active>(form.take("ftz")), type, 1);
}

template <auto OfSingles, auto OfHalves, Sweep Over>
void decode_with_halves(Form& form) {
  form.require_one({"approx"});
  const Type type = form.take_type({Type::f32, Type::f16, Type::f16x2, Type::bf16, Type::bf16x2});
  const bool flushes = form.take("ftz");
  if (type == Type::f32) return form.simple(single_step<OfSingles, Over>(flushes), type, 1);
  form.simple(half_step<OfHalves>(type), type, 1, Flow::halves,
              mode_for(type) | (flushes ? kFlush : 0));
}

void decode_rsqrt(Form& form) {
  form.require_one({"approx"});
  const Type type = form.take_type({Type::f32, Type::f64});
  const bool flushes = form.take("ftz");
  const Step of_doubles =
      flushes ? kScalarStep<reciprocal_root_of_upper_word> : kStep<reciprocal_root64>;
  form.simple(type == Type::f64 ? of_doubles : single_step<reciprocal_root>(flushes), type, 1);
}

}  // namespace

Opcodes approximate_opcodes() {
  return {
      {"ex2", decode_with_halves<exponential, exponential, Sweep::all>},
      {"tanh", decode_with_halves<rough_tanh, close_tanh, Sweep::active>},
      {"lg2", decode_single<logarithm>},
      {"sin", decode_single<sine>},
      {"cos", decode_single<cosine>},
      {"rsqrt", decode_rsqrt},
  };
}

}  // namespace kassay::emulator
