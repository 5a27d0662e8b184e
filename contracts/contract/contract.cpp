#include "contracts/contract/contract.hpp"

#include <list>
#include <tuple>

#include "contracts/types/error.hpp"

namespace kassay {
namespace {

constexpr std::string_view kStorageWord = "storage";

std::list<Contract>& declared() {
  static std::list<Contract> contracts;
  return contracts;
}

void inherit(Contract& contract, const Contract& forward) {
  contract.family = forward.family;
  contract.dimensions = forward.dimensions;
  contract.independent = forward.independent;
  contract.dtypes = forward.dtypes;
  contract.needs.insert(contract.needs.end(), forward.needs.begin(), forward.needs.end());
  for (const Operand& operand : forward.operands) {
    if (operand.is_output() || contains(contract.without, operand.name)) continue;
    const auto own = std::ranges::find(contract.case_operands, operand.name, &Operand::name);
    if (own == contract.case_operands.end()) {
      contract.case_operands.push_back(operand);
    } else if (!own->range) {
      own->range = operand.range;
    }
  }
  for (const Parameter& parameter : forward.parameters) {
    if (contract.parameter(parameter.name) == nullptr)
      contract.case_parameters.push_back(parameter);
  }
}

}  // namespace

bool Dimension::is_other_size(Size size) const {
  return only && size >= least && size <= only->others_up_to &&
         !std::ranges::binary_search(only->sizes, size);
}

Size Dimension::at_least(Size size) const {
  if (only) return *std::lower_bound(only->sizes.begin(), only->sizes.end() - 1, size);
  return (std::max(size, least) + multiple_of - 1) / multiple_of * multiple_of;
}

Size Dimension::at_most(Size size) const {
  if (only) return *(std::upper_bound(only->sizes.begin() + 1, only->sizes.end(), size) - 1);
  return at_least(size / multiple_of * multiple_of);
}

const std::vector<Expression>& Operand::axes(const Scope& scope) const {
  return shapes.at(shaped_by.empty() ? 0 : std::get<Size>(scope.at(shaped_by)));
}

Shape Operand::shape(const Scope& scope) const {
  const std::vector<Expression>& all = axes(scope);
  Shape shape;
  shape.reserve(all.size());
  for (const Expression& axis : all) shape.push_back(axis.integer(scope));
  return shape;
}

const Operand* Contract::operand(std::string_view name) const { return find_named(operands, name); }

const Parameter* Contract::parameter(std::string_view name) const {
  return find_named(parameters, name);
}

const Parameter* Contract::presence_flag(const std::string& operand) const {
  const auto found = std::ranges::find_if(case_parameters, [&](const Parameter& parameter) {
    return contains(parameter.presence_of, operand);
  });
  return found == case_parameters.end() ? nullptr : &*found;
}

std::optional<DType> Contract::own_type(const Operand& operand, const Scope& settings) const {
  if (operand.typed_by.empty()) return operand.type;
  const std::string& word = find_named(case_parameters, operand.typed_by)
                                ->choices.at(std::get<Size>(settings.at(operand.typed_by)));
  return word == kStorageWord ? std::nullopt : std::optional(parse_dtype(word));
}

std::optional<Size> Contract::choice_of_type(const Operand& operand, DType type) const {
  const std::vector<std::string>& words = find_named(case_parameters, operand.typed_by)->choices;
  const auto found =
      std::ranges::find(words, contains(dtypes, type) ? kStorageWord : info(type).name);
  return found == words.end() ? std::nullopt : std::optional(found - words.begin());
}

std::optional<double> Contract::extra_index(const Operand& operand, const Scope& settings) const {
  const Parameter* setting = find_named(case_parameters, operand.or_setting);
  if (setting == nullptr) return std::nullopt;
  const double value = as_real(settings.at(setting->name));
  if (!setting->fallback.names().empty() && value == as_real(setting->fallback.evaluate(settings)))
    return std::nullopt;
  return value;
}

std::vector<std::string> Contract::fields() const {
  std::vector<std::string> names = names_of(operands);
  for (const Dimension& dimension : dimensions) {
    if (dimension.passed) names.push_back(dimension.name);
  }
  for (const Parameter& parameter : parameters) {
    if (parameter.kind != Parameter::Kind::derived && parameter.presence_of.empty() &&
        !parameter.is_extent && !parameter.is_type)
      names.push_back(parameter.name);
  }
  std::erase_if(names, [&](const std::string& field) { return contains(gained, field); });
  names.insert(names.end(), gained.begin(), gained.end());
  return names;
}

bool Contract::admits(Check check) const {
  switch (info(check).needs_op) {
    case CheckInfo::Op::backward: return forward != nullptr;
    case CheckInfo::Op::has_items: return !independent.empty();
    case CheckInfo::Op::has_items_or_ignored_inputs: return !independent.empty() || poison_ignored;
    case CheckInfo::Op::has_unfused_form: return equivalent.has_value();
    case CheckInfo::Op::takes_integers:
      return std::ranges::any_of(operands, [](const Operand& operand) {
        return operand.is_input() && operand.holds_integers();
      });
    default: return true;
  }
}

std::vector<Check> Contract::claims() const {
  std::vector<Check> claims;
  for (const CheckInfo& row : kChecks) {
    if (row.is_claim && admits(row.check)) claims.push_back(row.check);
  }
  return claims;
}

Scope Contract::constants() const {
  Scope constants{{"false", Size{0}}, {"true", Size{1}}};
  for (const DType type : storage_types()) {
    constants[name_of(type)] = static_cast<Size>(type);
  }
  for (const Parameter& parameter : parameters) {
    for (Size index = 0; const std::string& word : parameter.choices) constants[word] = index++;
  }
  return constants;
}

const Contract& declare(Contract contract) {
  contract.case_operands = contract.operands;
  contract.case_parameters = contract.parameters;
  if (contract.forward != nullptr) inherit(contract, *contract.forward);
  return declared().emplace_back(std::move(contract));
}

std::vector<const Contract*> catalogue() {
  std::vector<const Contract*> contracts;
  std::map<std::string_view, const Contract*> latest;
  for (const Contract& contract : declared()) latest[contract.name] = &contract;
  contracts.reserve(latest.size());
  for (const auto& [name, contract] : latest) contracts.push_back(contract);
  std::ranges::sort(contracts, {}, [](const Contract* contract) {
    return std::tie(contract->family, contract->name);
  });
  return contracts;
}

const Contract& find_contract(std::string_view name) {
  const auto found =
      std::ranges::find(declared().rbegin(), declared().rend(), name, &Contract::name);
  if (found != declared().rend()) return *found;
  std::vector<std::string> names;
  for (const Contract* contract : catalogue()) names.push_back(contract->name);
  throw InputError(unknown("op", name, names) + " (`kassay list` shows them all)");
}

}  // namespace kassay
