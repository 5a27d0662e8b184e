// The words that contracts are written in. docs/adding-an-op.md shows them in use.
#pragma once

#include <limits>

#include "contracts/contract/budget.hpp"
#include "contracts/contract/contract.hpp"
#include "contracts/contract/spikes.hpp"
#include "contracts/contract/values.hpp"

namespace kassay::ops {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

class OperandWords {
 public:
  OperandWords(const char* name, Operand::Role role, const char* shape);
  operator Operand() const { return operand_; }

  OperandWords& f32();
  // Stored as that type whatever the case's is.
  OperandWords& stored_as(DType type);
  // Stored as any of f32, f16 and bf16, the same for all such operands of a call.
  OperandWords& second_type();
  // Stored as the type that a type_choice() names.
  OperandWords& typed_by(const char* parameter);
  OperandWords& optional();
  // An optional input, which acts as if filled with `value` when it is absent.
  OperandWords& absent_means(const char* value);
  // Entries may be −∞.
  OperandWords& logits();
  // Entries are factors of quantised values: near 1 whatever the kind of data, and powers of two
  // in some cases.
  OperandWords& scales();
  // Entries are u32 lengths up to `longest`; the reference decides what a larger one means.
  OperandWords& lengths(const char* longest);
  // Entries are u32 cumulative lengths, from 0 to `dimension`, which they cut into ragged and
  // empty items. Our interface also gets some that decrease, overrun or leave positions out.
  OperandWords& offsets(const char* dimension);
  // Entries are u32 positions below `count`, with duplicates. Our interface also gets larger ones.
  OperandWords& indices(const char* count);
  // The same with no duplicates; there must be no more entries than `count`.
  OperandWords& distinct_indices(const char* count);
  // Entries are i32 positions below `count`. −1 is one more way to be out of range.
  OperandWords& signed_indices(const char* count);
  // The same, where every kernel must take −1 for none.
  OperandWords& indices_or_none(const char* count);
  // Some entries are the value of this parameter, where their type can hold it.
  OperandWords& or_setting(const char* parameter);
  // Entries lie in [low, high].
  OperandWords& within(double low, double high);
  // Entries may be NaN or infinite. The reference says what they give, and the budget is infinite
  // wherever sound implementations differ.
  OperandWords& any_value();
  // Sparse data has whole rows of zeros, as an operand that is normalised needs.
  OperandWords& zero_rows();
  // An updated operand that is only written, and may hold anything, unless `condition` holds.
  OperandWords& read_when(const char* condition);
  // For the floor: the elements that must be read and written, where that is not each once.
  OperandWords& traffic(const char* elements);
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
// Read and written. The reference changes it in place, and Values::old() has what it held.
inline OperandWords updated(const char* name, const char* shape) {
  return {name, Operand::Role::updated, shape};
}
// An output of the forward op. When it is optional and absent, the candidate recomputes it.
inline OperandWords saved(const char* name, const char* shape) {
  return {name, Operand::Role::saved, shape};
}
// An output of a backward op; each is optional.
inline OperandWords gradient(const char* name, const char* shape) {
  return out(name, shape).optional();
}

// If `fallback` names other settings, -1 stands for it in the C struct. So too for integer().
Parameter real(const char* name, const char* fallback, const char* domain,
               std::initializer_list<double> tried);
Parameter integer(const char* name, const char* fallback, const char* domain,
                  std::initializer_list<const char*> tried);
// A size that follows the settings before it loosely, as a signal's length does its frames. Shapes
// tell it, so it is never passed.
Parameter extent(const char* name, const char* fallback, std::initializer_list<const char*> tried);
// A name for `value`, which shapes and bindings can use. Outside `domain` there is no case.
Parameter derived(const char* name, const char* value, const char* domain = "1");
// False by default.
Parameter flag(const char* name);
// A flag that says whether these optional operands, which come together, are present. It is never
// passed.
Parameter presence_of(const char* name, std::initializer_list<const char*> operands);
Parameter choice(const char* name, std::initializer_list<const char*> words);
// A choice among dtypes, or `storage`, for operands that are typed_by() it. It is never passed.
Parameter type_choice(const char* name, std::initializer_list<const char*> words);
// `seg`: positions of `dimension` to an item, the last item possibly short. By default, all.
Parameter segments_of(const char* dimension);
// `accumulate`: outputs get += instead of =. The reference need not know.
Parameter accumulate();

Sums sums(std::vector<Sum> list, decltype(Sums::recount) recount = {});

}  // namespace kassay::ops
