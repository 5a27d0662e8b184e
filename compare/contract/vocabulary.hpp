// The words that contracts are written in. docs/adding-an-op.md shows them in use.
#pragma once

#include <limits>

#include "compare/contract/budget.hpp"
#include "compare/contract/contract.hpp"
#include "compare/contract/values.hpp"

namespace kassay::ops {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class OperandWords {
 public:
  OperandWords(const char* name, Operand::Role role, const char* shape);
  operator Operand() const { return operand_; }

  OperandWords& f32();
  OperandWords& optional();
  // An optional input, which acts as if filled with `value` when it is absent.
  OperandWords& absent_means(const char* value);
  // Entries may be −∞.
  OperandWords& logits();
  // Entries are u32 lengths up to `longest`; the reference decides what a larger one means.
  OperandWords& lengths(const char* longest);
  // The choice parameter picks among the shape given first and these.
  OperandWords& shaped_by(const char* parameter, std::initializer_list<const char*> other_shapes);
  // An output that may be written in place of one of these inputs.
  OperandWords& over(std::initializer_list<const char*> inputs);
  // An input that a binding may leave out along with this output.
  OperandWords& needed_for(const char* output);

 private:
  Operand operand_;
};

inline OperandWords in(const char* name, const char* shape) {
  return {name, Operand::Role::input, shape};
}
inline OperandWords out(const char* name, const char* shape) {
  return {name, Operand::Role::output, shape};
}
// An output of the forward op. When it is optional and absent, the candidate recomputes it.
inline OperandWords saved(const char* name, const char* shape) {
  return {name, Operand::Role::saved, shape};
}
// An output of a backward op; each is optional.
inline OperandWords gradient(const char* name, const char* shape) {
  return out(name, shape).optional();
}

Parameter real(const char* name, const char* fallback, const char* domain,
               std::initializer_list<double> tried);
Parameter choice(const char* name, std::initializer_list<const char*> words);
// `seg`: positions of `dimension` to an item, the last item possibly short. By default, all.
Parameter segments_of(const char* dimension);
// `accumulate`: outputs get += instead of =. The reference need not know.
Parameter accumulate();

}  // namespace kassay::ops
