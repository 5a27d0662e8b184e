#include "compare/case/case.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "contracts/types/error.hpp"

namespace kassay {
namespace {

// Bounds what a damaged or hostile case can make the harness allocate.
constexpr double kMostElements = 0x1p32;
constexpr Size kMostDisplacement = 1 << 20;

const Operand& operand_of(const CaseSpec& spec, const std::string& name) {
  return *find_named(spec.contract->case_operands, name);
}

std::optional<std::string> flaw_in_settings(const CaseSpec& spec) {
  const Contract& contract = *spec.contract;
  const auto is_whole = [&](const std::string& name) {
    return spec.settings.contains(name) && std::holds_alternative<Size>(spec.settings.at(name));
  };
  for (const Dimension& dimension : contract.dimensions) {
    if (!is_whole(dimension.name) || spec.integer(dimension.name) < dimension.least ||
        spec.integer(dimension.name) > kMostElements) {
      return fmt::format("{} must be an integer from {} to 2^32", dimension.name, dimension.least);
    }
    if (spec.integer(dimension.name) % dimension.multiple_of != 0)
      return fmt::format("{} must be a multiple of {}", dimension.name, dimension.multiple_of);
    const Size size = spec.integer(dimension.name);
    if (!dimension.only || contains(dimension.only->sizes, size) || dimension.is_other_size(size))
      continue;
    if (dimension.only->others_up_to > 0)
      return fmt::format("{} must be at most {}", dimension.name, dimension.only->others_up_to);
    return fmt::format("{} must be {}", dimension.name, dimension.only->words);
  }
  for (const Parameter& parameter : contract.case_parameters) {
    if (!spec.settings.contains(parameter.name)) return parameter.name + " has no value";
    if (parameter.kind != Parameter::Kind::real && !is_whole(parameter.name)) {
      return parameter.name + " must be an integer";
    }
    if (!parameter.domain.holds(spec.settings)) return "the op needs " + parameter.domain.text();
    if (parameter.kind == Parameter::Kind::derived &&
        spec.settings.at(parameter.name) != parameter.fallback.evaluate(spec.settings)) {
      return fmt::format("{} must be {}", parameter.name, parameter.fallback.text());
    }
  }
  for (const Expression& condition : contract.needs) {
    if (!condition.holds(spec.settings)) return "the op needs " + condition.text();
  }
  return std::nullopt;
}

std::optional<std::string> flaw_in_slot(const CaseSpec& spec, const std::string& name,
                                        const Slot& slot) {
  const Operand* operand = find_named(spec.contract->case_operands, name);
  if (operand == nullptr) return unknown("operand", name, names_of(spec.contract->operands));
  if (!operand->typed_by.empty() &&
      spec.contract->choice_of_type(*operand, slot.type) != spec.integer(operand->typed_by))
    return fmt::format("{} must have the type that {} names", name, operand->typed_by);
  const Shape shape = spec.shape(name);
  if (std::min(slot.offset, slot.padding) < 0 ||
      std::max(slot.offset, slot.padding) > kMostDisplacement) {
    return name + " must have an offset and padding from 0 to 2^20";
  }
  if (std::ranges::min(shape) < 0) return name + " has a negative size";
  if (slot.padding > 0 && shape.size() < 2) return name + " has no rows to pad";
  if (slot.transposed < 0 || slot.transposed >= std::ssize(shape))
    return name + " has no such axes to transpose";
  // An empty axis must not hide the product of the others, which strides and counts of rows hold.
  auto elements = static_cast<double>(std::max<Size>(shape.back(), 1));
  double stride = 1;
  for (std::size_t axis = shape.size() - 1; axis-- > 0;) {
    stride = elements + stride * static_cast<double>(slot.gap_of(axis, shape.size()));
    elements = stride * static_cast<double>(std::max<Size>(shape[axis], 1));
  }
  if (elements > kMostElements) return name + " has more than 2^32 elements";
  if (slot.over.empty()) return std::nullopt;

  const auto alike = [&](const Slot& input) {
    return input.type == slot.type && input.offset == slot.offset &&
           input.padding == slot.padding &&
           input.growing_axes(shape.size()) == slot.growing_axes(shape.size()) &&
           spec.shape(slot.over) == shape;
  };
  if (contains(operand->over, slot.over) && spec.has(slot.over) &&
      alike(spec.slots.at(slot.over))) {
    return std::nullopt;
  }
  return fmt::format("{} cannot be written over {}", name, slot.over);
}

std::string setting_text(const CaseSpec& spec, const Parameter& parameter) {
  if (parameter.kind == Parameter::Kind::choice)
    return parameter.choices.at(spec.integer(parameter.name));
  if (parameter.kind == Parameter::Kind::flag)
    return spec.integer(parameter.name) != 0 ? "true" : "false";
  return to_string(spec.settings.at(parameter.name));
}

}  // namespace

bool CaseSpec::accumulates() const {
  return settings.contains("accumulate") && integer("accumulate") != 0;
}

DType CaseSpec::second_type() const {
  for (const Operand* operand : present()) {
    const DType type = slots.at(operand->name).type;
    if (operand->second_type && contains(kUsualTypes, type)) return type;
  }
  return dtype;
}

std::vector<const Operand*> CaseSpec::present() const {
  std::vector<const Operand*> operands;
  operands.reserve(slots.size());
  for (const Operand& operand : contract->operands) {
    if (has(operand.name)) operands.push_back(&operand);
  }
  return operands;
}

Shape CaseSpec::shape(const std::string& operand) const {
  return operand_of(*this, operand).shape(settings);
}

Shape CaseSpec::strides(const std::string& operand) const {
  const Shape sizes = shape(operand);
  Shape result(sizes.size(), 1);
  for (std::size_t axis = sizes.size() - 1; axis > 0; --axis) {
    const Size gap = has(operand) ? slots.at(operand).gap_of(axis - 1, sizes.size()) : 0;
    result[axis - 1] = result[axis] * (sizes[axis] + gap);
  }
  return result;
}

bool CaseSpec::has_values(const Operand& operand) const {
  if (!has(operand.name)) return false;
  if (operand.read_when) return operand.read_when->holds(settings);
  return operand.is_input() || (accumulates() && slots.at(operand.name).over.empty());
}

Scope CaseSpec::scope() const {
  Scope names = contract->constants();
  names.insert(settings.begin(), settings.end());
  names["dtype"] = static_cast<Size>(dtype);
  for (const Operand& operand : contract->operands) {
    for (int axis = 0; const Size stride : strides(operand.name)) {
      names[fmt::format("{}.stride{}", operand.name, axis++)] = stride;
    }
  }
  return names;
}

Size CaseSpec::work() const {
  constexpr Size kOperationsToAnElement = 32;
  Size most = contract->flops.integer(settings) / kOperationsToAnElement;
  for (const Operand& operand : contract->operands) {
    // An empty axis does not spare a kernel its walk along the others.
    Size elements = 1;
    for (const Size size : operand.shape(settings)) elements *= std::max<Size>(size, 1);
    most = std::max(most, elements);
  }
  return most;
}

std::optional<std::string> CaseSpec::flaw() const {
  if (!contains(contract->dtypes, dtype)) return "the op does not take " + name_of(dtype);
  if (auto found = flaw_in_settings(*this)) return found;
  for (const Operand& operand : contract->operands) {
    if (!operand.optional && !has(operand.name)) return operand.name + " is missing";
    const Parameter* flag = contract->presence_flag(operand.name);
    if (flag != nullptr && has(operand.name) != (integer(flag->name) != 0))
      return fmt::format("{} must be present just when {} is true", operand.name, flag->name);
  }
  for (const auto& [name, slot] : slots) {
    if (auto found = flaw_in_slot(*this, name, slot)) return found;
  }
  if (std::ranges::none_of(present(), &Operand::is_output)) return "there is no output";
  return std::nullopt;
}

std::string CaseSpec::describe() const {
  std::vector<std::string> words;
  words.reserve(settings.size());
  for (const Dimension& dimension : contract->dimensions) {
    words.push_back(fmt::format("{}={}", dimension.name, integer(dimension.name)));
  }
  for (const Parameter& parameter : contract->parameters) {
    // Most kernels have none of the options that an op gained.
    const bool is_unused =
        contains(contract->gained, parameter.name) &&
        as_real(settings.at(parameter.name)) == as_real(parameter.fallback.evaluate(settings));
    if (parameter.kind != Parameter::Kind::derived && !is_unused)
      words.push_back(parameter.name + "=" + setting_text(*this, parameter));
  }
  std::string text = fmt::to_string(fmt::join(words, " "));
  for (const Operand* operand : present()) {
    const Slot& slot = slots.at(operand->name);
    std::string notes;
    if (operand->second_type && slot.type != dtype) notes = " as " + name_of(slot.type);
    if (!slot.over.empty()) {
      notes += " over " + slot.over;
    } else {
      if (slot.offset > 0) notes += fmt::format(" at offset {}", slot.offset);
      if (slot.padding > 0 && slot.padded_axes == 0)
        notes += fmt::format(" with row stride {}", shape(operand->name).back() + slot.padding);
      if (slot.padding > 0 && slot.padded_axes != 0)
        notes += fmt::format(" with strides [{}]", fmt::join(strides(operand->name), ", "));
      if (slot.transposed > 0)
        notes += fmt::format(" transposed in axes {} and {}", slot.transposed - 1, slot.transposed);
    }
    if (operand->optional || !notes.empty())
      text += fmt::format(", {}{}", operand->name, notes.empty() ? " present" : notes);
  }
  return fmt::format("{}, {} values", text, name_of(data));
}

void to_json(nlohmann::json& json, const CaseSpec& spec) {
  json = {{"op", spec.contract->name},
          {"dtype", name_of(spec.dtype)},
          {"values", name_of(spec.data)},
          {"seed", spec.seed}};
  for (const auto& [name, number] : spec.settings) {
    std::visit([&](auto value) { json["settings"][name] = value; }, number);
    // JSON has no infinity.
    if (std::isinf(as_real(number))) json["settings"][name] = to_string(number);
  }
  for (const auto& [name, slot] : spec.slots) {
    nlohmann::json& entry = json["operands"][name];
    entry = {{"dtype", name_of(slot.type)}, {"offset", slot.offset}, {"padding", slot.padding}};
    if (!slot.over.empty()) entry["over"] = slot.over;
    if (slot.transposed > 0) entry["transposed"] = slot.transposed;
    if (slot.padding > 0 && slot.padded_axes != 0) entry["padded_axes"] = slot.padded_axes;
  }
}

void from_json(const nlohmann::json& json, CaseSpec& spec) {
  spec.contract = &find_contract(json.at("op").get<std::string>());
  spec.dtype = parse_storage_type(json.at("dtype").get<std::string>());
  spec.data = parse_data(json.at("values").get<std::string>());
  spec.seed = json.at("seed");
  for (const auto& [name, value] : json.at("settings").items()) {
    spec.settings[name] = value.is_string() ? Expression(value.get<std::string>()).evaluate({})
                          : value.is_number_integer() ? Number(value.get<Size>())
                                                      : Number(value.get<double>());
    if (std::isnan(as_real(spec.settings[name]))) throw InputError(name + " is not a number");
  }
  // A case that is older than a parameter has its default, which keeps the op's old meaning.
  for (const Parameter& parameter : spec.contract->case_parameters) {
    if (!spec.settings.contains(parameter.name))
      spec.settings[parameter.name] = parameter.fallback.evaluate(spec.settings);
  }
  for (const auto& [name, entry] : json.at("operands").items()) {
    spec.slots[name] = {parse_dtype(entry.at("dtype").get<std::string>()),
                        entry.at("offset"),
                        entry.at("padding"),
                        entry.value("over", ""),
                        entry.value("transposed", Size{0}),
                        entry.value("padded_axes", Axes{0})};
  }
  if (const auto flaw = spec.flaw()) throw InputError(*flaw);
}

}  // namespace kassay
