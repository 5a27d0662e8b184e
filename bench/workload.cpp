#include "bench/workload.hpp"

#include <fmt/format.h>

#include "compare/values/values.hpp"
#include "contracts/types/error.hpp"
#include "fuzz/generate/workload_words.hpp"

namespace kassay {
namespace {

CaseSpec spec_of(const WorkloadWords& words, const Candidate& candidate, DType dtype) {
  const Contract& contract = *candidate.contract;
  CaseSpec spec{.contract = &contract, .dtype = dtype, .settings = words.settings};
  spec.settings.insert(candidate.fixed.begin(), candidate.fixed.end());
  for (const Dimension& dimension : contract.dimensions) {
    if (!spec.settings.contains(dimension.name))
      throw InputError(fmt::format("{}=SIZE is missing", dimension.name));
  }
  for (const Parameter& parameter : contract.case_parameters) {
    spec.settings.try_emplace(parameter.name, parameter.fallback.evaluate(spec.settings));
  }
  // A backward op that is asked for no gradient in particular gives them all.
  const bool names_output = std::ranges::any_of(contract.operands, [&](const Operand& operand) {
    return operand.is_output() && (!operand.optional || contains(words.operands, operand.name));
  });
  for (const Operand& operand : contract.case_operands) {
    bool present = !operand.optional || contains(words.operands, operand.name) ||
                   (operand.is_output() && !names_output);
    if (candidate.presence.contains(operand.name)) present = candidate.presence.at(operand.name);
    if (present)
      spec.slots[operand.name] = {
          candidate.type_of(operand, spec, words.second_type.value_or(dtype)), words.offset};
  }
  for (const auto& [output, input] : candidate.inplace.value_or(ByName<std::string>())) {
    if (spec.has(output)) spec.slots.at(output).over = input;
  }
  if (const auto flaw = spec.flaw()) throw InputError(*flaw);
  return spec;
}

}  // namespace

CaseSpec workload_spec(const std::string& workload, const Candidate& candidate, DType dtype,
                       std::uint64_t seed) {
  try {
    CaseSpec spec = spec_of(parse_workload(workload, *candidate.contract), candidate, dtype);
    spec.seed = seed;
    return spec;
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("workload '{}' of {}: {}", workload, candidate.contract->name, error.what()));
  }
}

std::optional<std::string> lacking_operand(const std::string& workload, const CaseSpec& spec) {
  for (const std::string& name : parse_workload(workload, *spec.contract).operands) {
    if (!spec.has(name)) return "it does not take " + name;
  }
  return std::nullopt;
}

Case workload_case(const CaseSpec& spec, const Candidate& candidate) {
  Case subject = draw_values(spec, candidate);
  for (const Operand* operand : spec.present()) {
    if (operand->content != Operand::Content::lengths || !operand->optional) continue;
    std::ranges::fill(subject.tensors.at(operand->name).values,
                      as_real(operand->longest.value().evaluate(spec.settings)));
    derive_inputs(subject);
  }
  return subject;
}

double least_bytes(const CaseSpec& spec) {
  double bytes = 0;
  for (const Operand* operand : spec.present()) {
    const bool matters = operand->needed_for.empty() ||
                         std::ranges::any_of(operand->needed_for, [&](const std::string& output) {
                           return spec.has(output);
                         });
    const int passes = operand->is_output() && spec.has_values(*operand) ? 2 : matters ? 1 : 0;
    const Size elements = operand->traffic && passes > 0
                              ? operand->traffic->integer(spec.settings)
                              : passes * element_count(spec.shape(operand->name));
    bytes += static_cast<double>(elements * info(spec.slots.at(operand->name).type).bytes);
  }
  return bytes;
}

}  // namespace kassay
