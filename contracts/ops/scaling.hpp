// Words for quantised operands and their scales.
#pragma once

#include "contracts/contract/vocabulary.hpp"
#include "contracts/types/random.hpp"
#include "reference/quantize/quantize.hpp"

namespace kassay::ops {

inline Parameter scaling(const char* name) {
  return choice(name, {"per_row", "per_tensor", "per_group", "per_block"});
}

// Where that choice gives no two rows the same scale.
inline Expression rows_have_own_scales(const std::string& scaling) {
  return scaling + " == 0 || " + scaling + " == 2";
}

// The scales of a matrix, shaped by a scaling() and `group_size`.
inline OperandWords scales_of(const char* name, Operand::Role role, const char* scaling,
                              const std::string& rows, const std::string& cols) {
  const std::string groups = ", ceil_div(" + cols + ", group_size)";
  const std::string blocks = "ceil_div(" + rows + ", group_size)" + groups;
  return OperandWords(name, role, rows.c_str())
      .shaped_by(scaling, {"1", (rows + groups).c_str(), blocks.c_str()})
      .f32()
      .scales();
}

template <class Real>
reference::Tiles tiles_of(const Values<Real>& v, const char* matrix, const char* scaling) {
  const Size rows = std::max<Size>(v[matrix].rows(), 1);
  const Size cols = std::max<Size>(v[matrix].cols(), 1);
  const Size group = v.integer("group_size");
  const Size groups = (cols + group - 1) / group;
  return std::to_array<reference::Tiles>(
             {{1, cols, 1}, {rows, cols, 1}, {1, group, groups}, {group, group, groups}})
      .at(v.integer(scaling));
}

// To nearest, ties to even, with the infinities too going to the ends of the range.
inline double saturated(DType type, double value) {
  return round_to(type, std::clamp(value, -2 * info(type).largest, 2 * info(type).largest));
}

// Halfway between two neighbours of the type; one in eight lies at or past its largest.
inline double draw_tie(DType format, Random& random) {
  const double largest = info(format).largest;
  const double size = random.chance(0.125) ? largest : largest * std::exp2(-18 * random.uniform());
  const double low = round_to(format, is_integer(format) ? largest * random.uniform() : size);
  const double step = is_integer(format) ? 1 : spacing(format, low);
  return (random.chance(0.5) ? 1 : -1) * (low + step / 2);
}

inline bool is_power_of_two(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5;
}

// How far x / scale may be off before it is rounded. A power of two rounds nothing, so there a tie
// is a tie. Otherwise the scale and its reciprocal may each be a quotient of 2 ulp, and the unfused
// form stores the result.
class QuotientError {
 public:
  explicit QuotientError(const Budget& b)
      : u_(b.u), storage_(b.storage()), stores_steps_(b.stores_steps()) {}

  double operator()(double quotient, double scale) const {
    if (is_power_of_two(scale) && u_ == Precision().u) return 0;
    const double size = std::abs(quotient);
    return 12 * u_ * size + (stores_steps_ ? spacing(storage_, size) / 2 : 0);
  }

 private:
  double u_;
  DType storage_;
  bool stores_steps_;
};

}  // namespace kassay::ops
