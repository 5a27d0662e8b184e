#include "compare/values/assemble.hpp"

#include <fmt/format.h>

#include <cmath>

#include "compare/case/infer.hpp"
#include "contracts/types/error.hpp"

namespace kassay {
namespace {

Tensor converted(const Operand& operand, const Tensor& given, const CaseSpec& spec) {
  const DType type = spec.slots.at(operand.name).type;
  const std::optional<double> extra = spec.contract->extra_index(operand, spec.settings);
  Tensor tensor(spec.shape(operand.name));
  for (Size index = 0; index < tensor.size(); ++index) {
    const double value = given.values[index];
    const double rounded = tensor.values[index] = round_to(type, value);
    if (!operand.holds_integers() || (rounded == value && value >= operand.least_integer()))
      continue;
    if (value == extra) {
      // An unsigned operand gets the bits of a label such as -100.
      tensor.values[index] =
          rounded > value ? round_to(type, value + info(type).largest + 1) : rounded;
      continue;
    }
    throw InputError(
        fmt::format("{}{} is {}, and must be {}a whole number from {} that {} can hold",
                    operand.name, position(given.shape, index), value,
                    operand.or_setting.empty() ? "" : operand.or_setting + " or ",
                    operand.least_integer(), name_of(type)));
  }
  return tensor;
}

}  // namespace

DType storage_type_of(const Contract& contract, const ByName<DType>& types) {
  for (const Operand& operand : contract.operands) {
    const auto given = types.find(operand.name);
    if (operand.type || operand.second_type || !operand.typed_by.empty() || given == types.end())
      continue;
    return contains(contract.dtypes, given->second) ? given->second : contract.dtypes.front();
  }
  return contract.dtypes.front();
}

CaseSpec assemble_spec(const Candidate& candidate, DType dtype, const ByName<Shape>& shapes,
                       const ByName<DType>& types, const Scope& settings) {
  const Contract& contract = *candidate.contract;
  DType second = dtype;
  Scope known = settings;
  for (const auto& [name, type] : types) {
    const Operand* operand = find_named(contract.case_operands, name);
    if (operand == nullptr) throw InputError(unknown("operand", name, names_of(contract.operands)));
    if (operand->second_type && contains(kUsualTypes, type)) second = type;
    if (operand->typed_by.empty()) continue;
    if (const auto choice = contract.choice_of_type(*operand, type))
      known.try_emplace(operand->typed_by, *choice);
  }
  for (const Operand& operand : contract.operands) {
    if (!operand.is_output() && !operand.optional && !shapes.contains(operand.name))
      throw InputError(fmt::format("{} needs {}, which is not given", contract.name, operand.name));
  }
  known.insert(candidate.fixed.begin(), candidate.fixed.end());
  CaseSpec spec{&contract, dtype, infer_settings(contract, shapes, known)};
  for (const Operand& operand : contract.case_operands) {
    bool present = shapes.contains(operand.name);
    if (!operand.is_input() || (operand.is_output() && !operand.optional)) {
      const auto wanted = candidate.presence.find(operand.name);
      const Parameter* flag = contract.presence_flag(operand.name);
      present = wanted != candidate.presence.end() ? wanted->second
                : flag != nullptr                  ? spec.integer(flag->name) != 0
                                  : present || !operand.optional || !spec.accumulates();
    }
    if (present) spec.slots[operand.name] = {candidate.type_of(operand, spec, second)};
  }
  for (const auto& [output, input] : candidate.inplace.value_or(ByName<std::string>())) {
    if (spec.has(output)) spec.slots.at(output).over = input;
  }
  if (const auto flaw = spec.flaw()) throw InputError(*flaw);
  for (const Operand* operand : spec.present()) {
    if (spec.has_values(*operand) && !shapes.contains(operand->name))
      throw InputError(fmt::format("{} reads the old values of {}, which are not given",
                                   contract.name, operand->name));
  }
  return spec;
}

Case assemble_case(const Candidate& candidate, DType dtype, const ByName<GivenTensor>& given,
                   const Scope& settings) {
  ByName<Shape> shapes;
  ByName<DType> types;
  for (const auto& [name, one] : given) {
    shapes[name] = one.tensor.shape;
    types[name] = one.type;
  }
  Case subject{assemble_spec(candidate, dtype, shapes, types, settings)};
  // Bytes of one quantised type mean nothing as another.
  for (const auto& [name, type] : types) {
    if (find_named(subject.contract->case_operands, name)->typed_by.empty() || !subject.has(name))
      continue;
    const DType wanted = subject.slots.at(name).type;
    if (is_integer(type) ? is_integer(wanted) : info(type).bytes > 1 || type == wanted) continue;
    throw InputError(fmt::format("{} holds {}, and must hold {}: save it in its true type", name,
                                 is_integer(type) ? "integers" : name_of(type), name_of(wanted)));
  }
  for (const Operand& operand : subject.contract->case_operands) {
    if (subject.has_values(operand))
      subject.tensors[operand.name] = converted(operand, given.at(operand.name).tensor, subject);
  }
  return subject;
}

}  // namespace kassay
