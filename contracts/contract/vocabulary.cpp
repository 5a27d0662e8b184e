#include "contracts/contract/vocabulary.hpp"

namespace kassay::ops {

OperandWords::OperandWords(const char* name, Operand::Role role, const char* shape)
    : operand_{.name = name, .role = role, .shapes = {Expression::list(shape)}} {}

OperandWords& OperandWords::f32() { return stored_as(DType::f32); }

OperandWords& OperandWords::stored_as(DType type) {
  operand_.type = type;
  return *this;
}

OperandWords& OperandWords::second_type() {
  operand_.second_type = true;
  return *this;
}

OperandWords& OperandWords::typed_by(const char* parameter) {
  operand_.typed_by = parameter;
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

OperandWords& OperandWords::scales() {
  operand_.content = Operand::Content::scales;
  return *this;
}

OperandWords& OperandWords::lengths(const char* longest) {
  operand_.content = Operand::Content::lengths;
  operand_.type = DType::u32;
  operand_.longest = longest;
  return *this;
}

OperandWords& OperandWords::offsets(const char* dimension) {
  lengths(dimension);
  operand_.content = Operand::Content::offsets;
  return *this;
}

OperandWords& OperandWords::indices(const char* count) {
  lengths((std::string(count) + " - 1").c_str());
  operand_.content = Operand::Content::indices;
  return *this;
}

OperandWords& OperandWords::distinct_indices(const char* count) {
  indices(count);
  operand_.content = Operand::Content::distinct_indices;
  return *this;
}

OperandWords& OperandWords::signed_indices(const char* count) {
  return indices(count).stored_as(DType::i32);
}

OperandWords& OperandWords::indices_or_none(const char* count) {
  operand_.may_be_none = true;
  return signed_indices(count);
}

OperandWords& OperandWords::or_setting(const char* parameter) {
  operand_.or_setting = parameter;
  return *this;
}

OperandWords& OperandWords::within(double low, double high) {
  operand_.range = {low, high};
  return *this;
}

OperandWords& OperandWords::any_value() {
  operand_.any_value = true;
  return *this;
}

OperandWords& OperandWords::zero_rows() {
  operand_.zero_rows = true;
  return *this;
}

OperandWords& OperandWords::read_when(const char* condition) {
  operand_.read_when = condition;
  return *this;
}

OperandWords& OperandWords::traffic(const char* elements) {
  operand_.traffic = elements;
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

Parameter integer(const char* name, const char* fallback, const char* domain,
                  std::initializer_list<const char*> tried) {
  return {.name = name,
          .kind = Parameter::Kind::integer,
          .fallback = fallback,
          .domain = domain,
          .tried_integers = {tried.begin(), tried.end()}};
}

Parameter extent(const char* name, const char* fallback, std::initializer_list<const char*> tried) {
  Parameter parameter = integer(name, fallback, (std::string(name) + " >= 0").c_str(), tried);
  parameter.is_extent = true;
  return parameter;
}

Parameter derived(const char* name, const char* value, const char* domain) {
  return {.name = name, .kind = Parameter::Kind::derived, .fallback = value, .domain = domain};
}

Parameter flag(const char* name) {
  const std::string own = name;
  return {.name = own, .kind = Parameter::Kind::flag, .domain = own + " == 0 || " + own + " == 1"};
}

Parameter presence_of(const char* name, std::initializer_list<const char*> operands) {
  Parameter parameter = flag(name);
  parameter.presence_of.assign(operands.begin(), operands.end());
  return parameter;
}

Parameter choice(const char* name, std::initializer_list<const char*> words) {
  const std::string own = name;
  return {.name = own,
          .kind = Parameter::Kind::choice,
          .domain = own + " >= 0 && " + own + " < " + std::to_string(words.size()),
          .choices = {words.begin(), words.end()}};
}

Parameter type_choice(const char* name, std::initializer_list<const char*> words) {
  Parameter parameter = choice(name, words);
  parameter.is_type = true;
  return parameter;
}

Parameter segments_of(const char* dimension) {
  return {.name = "seg",
          .kind = Parameter::Kind::segment,
          .fallback = "max(" + std::string(dimension) + ", 1)",
          .domain = "seg >= 1",
          .divides = dimension};
}

Parameter accumulate() { return flag("accumulate"); }

Sums sums(std::vector<Sum> list, decltype(Sums::recount) recount) {
  return {[list = std::move(list)](const Scope&) { return list; }, std::move(recount)};
}

}  // namespace kassay::ops
