#include "compare/contract/vocabulary.hpp"

namespace kassay::ops {

OperandWords::OperandWords(const char* name, Operand::Role role, const char* shape)
    : operand_{.name = name, .role = role, .shapes = {Expression::list(shape)}} {}

OperandWords& OperandWords::f32() {
  operand_.type = DType::f32;
  return *this;
}

OperandWords& OperandWords::optional() {
  operand_.optional = true;
  return *this;
}

OperandWords& OperandWords::absent_means(const char* value) {
  operand_.when_absent = value;
  return optional();
}

OperandWords& OperandWords::logits() {
  operand_.content = Operand::Content::logits;
  return *this;
}

OperandWords& OperandWords::lengths(const char* longest) {
  operand_.content = Operand::Content::lengths;
  operand_.type = DType::u32;
  operand_.longest = longest;
  return *this;
}

OperandWords& OperandWords::shaped_by(const char* parameter,
                                      std::initializer_list<const char*> other_shapes) {
  operand_.shaped_by = parameter;
  for (const char* shape : other_shapes) operand_.shapes.push_back(Expression::list(shape));
  return *this;
}

OperandWords& OperandWords::over(std::initializer_list<const char*> inputs) {
  operand_.over.assign(inputs.begin(), inputs.end());
  return *this;
}

OperandWords& OperandWords::needed_for(const char* output) {
  operand_.needed_for.emplace_back(output);
  return *this;
}

Parameter real(const char* name, const char* fallback, const char* domain,
               std::initializer_list<double> tried) {
  return {.name = name, .fallback = fallback, .domain = domain, .tried = tried};
}

Parameter choice(const char* name, std::initializer_list<const char*> words) {
  const std::string own = name;
  return {.name = own,
          .kind = Parameter::Kind::choice,
          .domain = own + " >= 0 && " + own + " < " + std::to_string(words.size()),
          .choices = {words.begin(), words.end()}};
}

Parameter segments_of(const char* dimension) {
  return {.name = "seg",
          .kind = Parameter::Kind::segment,
          .fallback = "max(" + std::string(dimension) + ", 1)",
          .domain = "seg >= 1",
          .divides = dimension};
}

Parameter accumulate() {
  return {.name = "accumulate",
          .kind = Parameter::Kind::flag,
          .domain = "accumulate == 0 || accumulate == 1"};
}

}  // namespace kassay::ops
