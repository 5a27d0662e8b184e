#include "tools/runner/own_budgets.hpp"

#include "contracts/contract/budget.hpp"
#include "contracts/contract/estimate.hpp"
#include "contracts/contract/probes.hpp"

namespace kassay {
namespace {

using OperandFilter = std::function<bool(const Operand&)>;

oracle::Call call_on(const Contract& contract, const Values<double>& values,
                     const OperandFilter& wanted = {}) {
  std::map<std::string, oracle::Tensor> tensors;
  std::map<std::string, double> settings;
  for (const Operand& operand : contract.operands) {
    const Parameter* flag = contract.presence_flag(operand.name);
    if ((wanted && !wanted(operand)) || (flag != nullptr && values.integer(flag->name) == 0))
      continue;
    Tensor& tensor = values.tensor(operand.name);
    tensors[operand.name] = {tensor.values.data(), tensor.shape};
  }
  for (const Dimension& dimension : contract.dimensions)
    settings[dimension.name] = static_cast<double>(values.integer(dimension.name));
  for (const Parameter& parameter : contract.parameters) {
    settings[parameter.name] = parameter.kind == Parameter::Kind::real
                                   ? values.real(parameter.name)
                                   : static_cast<double>(values.integer(parameter.name));
  }
  // A probe of the reference is no case, and has no type.
  const DType dtype = values.scope().contains("dtype") ? static_cast<DType>(values.integer("dtype"))
                                                       : contract.dtypes.front();
  return {std::move(tensors), std::move(settings), name_of(dtype)};
}

void judge_by(const Contract& contract, OutputTest test, Budget& b) {
  b.judge_together({}, [&contract, test = std::move(test)](Criteria& criteria) {
    const auto is_there = [&](const Operand& operand) { return criteria.has(operand.name); };
    if (std::string complaint = test(call_on(contract, criteria.got, is_there)); !complaint.empty())
      criteria.fail(std::move(complaint));
  });
}

void apply_traced(const Contract& contract, const TracedBudget& traced, Budget& b) {
  constexpr Size kManyToAverage = 32;
  OutputTest test =
      traced(call_on(contract, b.truth), call_on(contract, b.bounds, &Operand::is_output),
             {b.u, b.fast, b.stores_steps(), b.allows_tensor_cores(), b.is_light_tailed(),
              b.thorough, b.chain()});
  if (test) judge_by(contract, std::move(test), b);
  for (const Dimension& dimension : contract.dimensions) {
    if (b.truth.integer(dimension.name) < kManyToAverage) b.shares_steps();
  }
}

void apply_validity(const Contract& contract, const oracle::ValidityTest& valid,
                    const std::vector<std::string>& outputs, Budget& b) {
  const auto truth = std::make_shared<Values<double>>(b.truth.scope());
  for (const Operand& operand : contract.operands)
    truth->own(operand.name, b.truth.tensor(operand.name));
  for (const std::string& output : outputs)
    std::ranges::fill(b.bounds.tensor(output).values, Budget::kAnyNumber);
  judge_by(
      contract,
      [&contract, valid, truth](const oracle::Call& got) {
        return valid(call_on(contract, *truth), got);
      },
      b);
}

}  // namespace

// A contract's functions need the contract, which exists only once it has been declared with them.
const Contract& declare_judged(Contract contract, const oracle::Function& function,
                               const oracle::BudgetFunction& budget, const TracedBudget& traced,
                               const oracle::ValidityTest& valid,
                               const std::vector<std::string>& several_right) {
  const auto declared = std::make_shared<const Contract*>();
  contract.reference = [declared, function](std::same_as<Values<double>> auto& values) {
    for (const Operand& operand : (*declared)->operands) {
      if (operand.is_output()) std::ranges::fill(values.tensor(operand.name).values, 0);
    }
    function(call_on(**declared, values));
  };
  if (budget) {
    contract.budget = {"The op's own.", [declared, budget](Budget& b) {
                         budget(call_on(**declared, b.truth),
                                call_on(**declared, b.bounds, &Operand::is_output), b.u);
                       }};
  } else if (traced) {
    contract.budget = {"From replays of the reference, with the noise of rounding in each step.",
                       [declared, traced](Budget& b) { apply_traced(**declared, traced, b); }};
  } else {
    estimate_budget(contract, [declared]() -> const Contract& { return **declared; });
  }
  contract.budget.apply = [declared, valid, several_right, follows_ties = traced && !budget,
                           bound = contract.budget.apply](Budget& b) {
    bound(b);
    // A whole number is right or wrong, whatever a budget says.
    for (const Operand& operand : (*declared)->operands) {
      if (operand.is_output() && !holds_reals(operand) && !follows_ties)
        std::ranges::fill(b.bounds.tensor(operand.name).values, 0);
    }
    if (valid) apply_validity(**declared, valid, several_right, b);
  };
  contract.is_traced = static_cast<bool>(traced);
  contract.has_kernel = false;
  return *(*declared = &declare(std::move(contract)));
}

}  // namespace kassay
