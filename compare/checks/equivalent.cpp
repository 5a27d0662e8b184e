// `equivalent`: the ops that the contract names, run one after another on the candidate's partners,
// give the candidate's bits.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compare/checks/further_checks.hpp"
#include "contracts/contract/unfused.hpp"
#include "contracts/types/error.hpp"

namespace kassay {
namespace {

// Ends a chain that the partners cannot carry through.
struct Broken : std::runtime_error {
  using std::runtime_error::runtime_error;
};

Tensor stored_as(DType type, const Shape& shape, const Tensor& values) {
  Tensor result(shape);
  for_each_index(result.size(), [&](Size index) {
    result.values[index] = round_to(type, values.values.at(index));
  });
  return result;
}

// NaN's payload is no part of a result.
bool same_bits(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

// The step, packed and aligned, with its operands as the partner wants them.
Case case_for(const Candidate& partner, const Step& step, const Case& subject) {
  const Contract& contract = *partner.contract;
  Case result{{.contract = &contract,
               .dtype = subject.dtype,
               .settings = step.settings,
               .data = subject.data,
               .seed = subject.seed}};
  for (const Parameter& parameter : contract.case_parameters) {
    if (!result.settings.contains(parameter.name))
      result.settings[parameter.name] = parameter.fallback.evaluate(result.settings);
  }
  for (const Operand& operand : contract.operands) {
    const std::string& name = operand.name;
    const auto constraints = partner.presence.find(name);
    const bool has_choice = constraints != partner.presence.end();
    const DType type =
        partner.type_of(operand, result, step.second_type.value_or(subject.second_type()));
    const auto given = step.inputs.find(name);
    if (given != step.inputs.end() && given->second) {
      result.tensors[name] = stored_as(type, result.shape(name), *given->second);
    } else if (operand.when_absent && has_choice && constraints->second) {
      result.tensors[name] =
          Tensor(result.shape(name), as_real(operand.when_absent->evaluate(result.settings)));
    } else if (operand.is_input() || (has_choice && !constraints->second)) {
      continue;
    }
    result.slots[name] = {type};
    if (partner.inplace && partner.inplace->contains(name))
      result.slots[name].over = partner.inplace->at(name);
  }
  return result;
}

class PartnerCalls final : public UnfusedCalls {
 public:
  explicit PartnerCalls(CaseRun& case_run) : case_run_(case_run) {}

  [[nodiscard]] const Scope& settings() const override { return case_run_.subject.settings; }

  [[nodiscard]] std::optional<Tensor> given(const std::string& operand) const override {
    const ByName<Tensor>& tensors = case_run_.subject.tensors;
    if (!tensors.contains(operand)) return std::nullopt;
    return tensors.at(operand);
  }

  ByName<Tensor> call(const Step& step) override {
    std::string obstacle;
    for (const Candidate* partner : case_run_.loaded.candidate.partners_for(step.op)) {
      const Case part = case_for(*partner, step, case_run_.subject);
      auto unsupported_reason = part.flaw();
      if (!unsupported_reason) unsupported_reason = partner->unsupported_reason(part);
      if (!unsupported_reason) return run(*partner, part);
      obstacle =
          fmt::format("{} does not take its {}: {}", partner->name, step.op, *unsupported_reason);
    }
    throw Broken(obstacle);
  }

  void expect(const std::string& output, const Tensor& values) override {
    if (!case_run_.first.outputs.contains(output)) return;
    const Stored& stored = case_run_.first.outputs.at(output);
    const Tensor wanted = stored_as(stored.type, stored.shape, values);
    const Wanted& contracted = case_run_.expectation().of(output);
    bool compared = false;
    for (Size index = 0; index < wanted.size(); ++index) {
      if (!contracted.is_specified(index)) continue;
      compared = true;
      if (same_bits(stored.value(index), wanted.values[index])) continue;
      case_run_.verdict.fail(Check::equivalent,
                             fmt::format("{}{} is {:.9g}, and {:.9g} through {}", output,
                                         position(stored.shape, index), stored.value(index),
                                         wanted.values[index], fmt::join(called_, ", ")));
      return;
    }
    if (compared && !called_.empty()) case_run_.verdict.pass(Check::equivalent);
  }

 private:
  // A partner's own faults are findings of its own checks, and none of this candidate's.
  ByName<Tensor> run(const Candidate& partner, const Case& part) {
    const std::string name = fmt::format("{}'s {}", partner.name, part.contract->name);
    Run result;
    try {
      result = DeviceBuffers(case_run_.loaded.context.load(partner), part).run();
    } catch (const InputError& error) {
      throw Broken(error.what());
    }
    if (!result.execution.succeeded() || !case_run_.loaded.device.usable())
      throw Broken(name + " did not complete");
    if (!contains(called_, name)) called_.push_back(name);

    ByName<Tensor> outputs;
    for (const auto& [output, stored] : result.outputs) {
      Tensor& tensor = outputs[output] = Tensor(stored.shape);
      decode(stored.type, stored.bytes.data(), tensor.values);
    }
    return outputs;
  }

  CaseRun& case_run_;
  std::vector<std::string> called_;
};

}  // namespace

void check_equivalent(CaseRun& case_run) {
  if (!case_run.claims(Check::equivalent) || !case_run.loaded.device.usable()) return;
  PartnerCalls chain(case_run);
  try {
    case_run.subject.contract->equivalent->run(chain);
  } catch (const Broken& broken) {
    case_run.verdict.skip(Check::equivalent, broken.what());
  }
}

}  // namespace kassay
