#include "compare/candidate/candidate.hpp"

#include <fmt/format.h>

namespace kassay {
namespace {

Candidate taking_every_case(const Contract& contract, const char* name) {
  Candidate candidate{
      .name = name, .contract = &contract, .dtypes = contract.dtypes, .compute = Compute::f32};
  candidate.any_size = true;
  for (const Operand& operand : contract.operands) candidate.strided.insert(operand.name);
  return candidate;
}

// Of an operand with that many axes.
Axes paddable_axes(const Candidate& candidate, const std::string& name, std::size_t count) {
  if (count < 2 || !candidate.strided.contains(name)) return 0;
  const auto told = candidate.told_strides.find(name);
  const Axes axes = told == candidate.told_strides.end() ? Candidate::kRows : told->second;
  return (axes & (axis_bit(count - 1) - 1)) |
         ((axes & Candidate::kRows) != 0 ? axis_bit(count - 2) : 0);
}

std::optional<std::string> unsupported_operand(const Candidate& candidate, const CaseSpec& spec,
                                               const Operand& operand, DType second) {
  const std::string& name = operand.name;
  const auto wanted = candidate.presence.find(name);
  if (wanted != candidate.presence.end() && wanted->second != spec.has(name)) {
    return (wanted->second ? "it needs " : "it does not take ") + name;
  }
  if (!spec.has(name)) return std::nullopt;

  const Slot& slot = spec.slots.at(name);
  const DType type = candidate.type_of(operand, spec, second);
  if (slot.type != type) return fmt::format("it takes {} as {}", name, name_of(type));
  if (slot.padding > 0 && !candidate.strided.contains(name))
    return fmt::format("it takes {} packed", name);
  if (slot.padding > 0) {
    const std::size_t count = spec.shape(name).size();
    if ((slot.growing_axes(count) & ~paddable_axes(candidate, name, count)) != 0)
      return fmt::format("it is not given each stride of {} that is padded", name);
  }
  if (slot.transposed > 0 && !(candidate.transposed.contains(name) &&
                               contains(candidate.transposed.at(name), slot.transposed)))
    return fmt::format("it does not take {} transposed", name);
  const Size unit = candidate.least_displacement(type);
  if (slot.offset % unit != 0 || slot.padding % unit != 0) {
    return fmt::format("it needs {} aligned to {} bytes", name, candidate.align);
  }
  if (candidate.inplace) {
    const std::string over = candidate.inplace->contains(name) ? candidate.inplace->at(name) : "";
    if (slot.over != over)
      return fmt::format("it writes {} {}", name, over.empty() ? "on its own" : "over " + over);
  }
  return std::nullopt;
}

// The type whose normal numbers end first.
std::optional<DType> coarsest_narrow_input(const CaseSpec& spec) {
  std::optional<DType> coarsest;
  for (const Operand* operand : spec.present()) {
    const DType type = spec.slots.at(operand->name).type;
    if (operand->is_input() && is_narrow(type) &&
        info(type).least_normal >= info(coarsest.value_or(type)).least_normal)
      coarsest = type;
  }
  return coarsest;
}

}  // namespace

bool KnownFailure::covers(const CaseSpec& spec) const {
  return (data.empty() || contains(data, spec.data)) && where.holds(spec.scope());
}

std::filesystem::path Candidate::code_file() const {
  if (runs_on_host() || is_function()) return {};
  return is_bound() ? std::get<BoundCode>(code).file : std::get<NativeCode>(code).library;
}

bool Candidate::receives(const Operand& operand) const {
  const auto* bound = std::get_if<BoundCode>(&code);
  if (bound == nullptr) return true;
  const auto named = [&](const std::string& name) {
    return std::ranges::find(bound->arguments, name, &Argument::operand) != bound->arguments.end();
  };
  return named(operand.name) || std::ranges::any_of(*inplace, [&](const auto& pair) {
           return (pair.first == operand.name && named(pair.second)) ||
                  (pair.second == operand.name && named(pair.first));
         });
}

bool Candidate::expects(Check check, const CaseSpec& spec) const {
  return std::ranges::any_of(expect, [&](const KnownFailure& known) {
    return known.check == check && known.covers(spec);
  });
}

bool Candidate::takes_stream() const {
  const auto* bound = std::get_if<BoundCode>(&code);
  if (bound == nullptr) return std::holds_alternative<NativeCode>(code);
  return bound->is_ptx || std::ranges::find(bound->arguments, Argument::Kind::stream,
                                            &Argument::kind) != bound->arguments.end();
}

std::vector<const Candidate*> Candidate::partners_for(const std::string& op) const {
  if (op == contract->name) return {this};
  std::vector<const Candidate*> found;
  for (const Candidate& partner : partners) {
    if (partner.contract->name == op) found.push_back(&partner);
  }
  return found;
}

DType Candidate::type_of(const Operand& operand, const CaseSpec& spec, DType second) const {
  if (const auto found = stored_as.find(operand.name); found != stored_as.end())
    return found->second;
  return contract->own_type(operand, spec.settings)
      .value_or(operand.second_type && !is_bound() ? second : spec.dtype);
}

void Candidate::settle_strides() {
  for (const auto& [output, input] : inplace.value_or(ByName<std::string>())) {
    if (told_strides.contains(output) || told_strides.contains(input))
      told_strides[input] = told_strides[output] |= told_strides[input];
  }
  for (const auto& [name, axes] : told_strides) strided.insert(name);
}

void Candidate::pad(CaseSpec& spec, const std::string& operand, Size elements, Axes wanted) const {
  const std::size_t count = spec.shape(operand).size();
  const Axes axes = elements > 0 ? paddable_axes(*this, operand, count) & wanted : 0;
  Slot& slot = spec.slots.at(operand);
  slot.padding = axes != 0 ? elements : 0;
  slot.padded_axes = axes == 0 || axes == axis_bit(count - 2) ? 0 : axes;
}

Precision Candidate::precision(const CaseSpec& spec) const {
  Precision result{.fast = fast_math};
  switch (compute) {
    case Compute::f32:
      if (std::holds_alternative<NativeCode>(code) && contract->on_short_tensor_cores &&
          contract->on_short_tensor_cores->holds(spec.settings))
        result.tensor_core_inputs = coarsest_narrow_input(spec);
      break;
    case Compute::unstated:
      result.stores_steps = is_narrow(spec.dtype);
      result.tensor_core_inputs = coarsest_narrow_input(spec);
      break;
    // Tensor cores cut an f32 down to 11 bits without rounding.
    case Compute::tf32: result = {0x1p-10, 0x1p-136, result.largest, fast_math}; break;
    case Compute::bf16: result = {0x1p-8, 0x1p-133, info(DType::bf16).largest, fast_math}; break;
    case Compute::f16: result = {0x1p-11, 0x1p-24, info(DType::f16).largest, fast_math}; break;
  }
  if (fast_math) result.tiny = info(compute == Compute::f16 ? DType::f16 : DType::f32).least_normal;
  result.storage = spec.dtype;
  if (chain) result.chain = std::max<Size>(chain->integer(spec.scope()), 0);
  return result;
}

void Candidate::restore_defaults(CaseSpec& spec) const {
  for (const Parameter& parameter : contract->case_parameters) {
    if (parameter.kind == Parameter::Kind::derived || defaulted.contains(parameter.name))
      spec.settings[parameter.name] = parameter.fallback.evaluate(spec.settings);
  }
}

std::optional<std::string> Candidate::unsupported_reason(const CaseSpec& spec) const {
  if (!contains(dtypes, spec.dtype)) return "it does not take " + name_of(spec.dtype);
  for (const auto& [setting, value] : fixed) {
    if (as_real(spec.settings.at(setting)) != as_real(value)) {
      return fmt::format("it fixes {} at {}", setting, to_string(value));
    }
  }
  for (const std::string& setting : defaulted) {
    if (as_real(spec.settings.at(setting)) !=
        as_real(contract->parameter(setting)->fallback.evaluate(spec.settings))) {
      return fmt::format("it takes only the default {}", setting);
    }
  }
  const DType second = spec.second_type();
  for (const Operand& operand : contract->operands) {
    if (auto found = unsupported_operand(*this, spec, operand, second)) return found;
  }
  for (const Dimension& dimension : contract->dimensions) {
    if (!any_size && dimension.is_other_size(spec.integer(dimension.name)))
      return fmt::format("without any_size, {} is {}", dimension.name, dimension.only->words);
  }
  // Dry runs ask this thousands of times, and the whole scope is slow to make.
  const bool names_settings = std::ranges::all_of(
      where.names(), [&](const std::string& name) { return spec.settings.contains(name); });
  if (!(names_settings ? where.holds(spec.settings) : where.holds(spec.scope())))
    return "it needs " + where.text();
  if (contract->defined_at && !contract->defined_at(spec.settings))
    return "the reference does not take these sizes";
  return std::nullopt;
}

std::vector<Data> data_kinds(const Candidate& candidate) {
  const bool has_logits = std::ranges::count(candidate.contract->case_operands,
                                             Operand::Content::logits, &Operand::content) > 0;
  const bool has_specials = candidate.computes_in_f32() &&
                            std::ranges::any_of(candidate.contract->operands, &Operand::any_value);
  const bool keeps_subnormals = !candidate.fast_math && candidate.computes_in_f32();
  std::vector<Data> kinds;
  for (std::size_t index = 0; index < kDataNames.size(); ++index) {
    const auto data = static_cast<Data>(index);
    if ((data != Data::masked || has_logits) && (data != Data::special || has_specials) &&
        (data != Data::subnormal || keeps_subnormals) && data != Data::spikes)
      kinds.push_back(data);
  }
  return kinds;
}

Candidate native_candidate(const Contract& contract, const std::filesystem::path& library) {
  Candidate candidate = taking_every_case(contract, "kassay");
  candidate.code = NativeCode{library};
  candidate.chain = contract.chain;
  candidate.claims = contract.claims();
  if (!contract.equivalent) return candidate;
  for (const std::string& op : contract.equivalent->ops) {
    candidate.partners.push_back(taking_every_case(find_contract(op), "kassay"));
    candidate.partners.back().code = candidate.code;
  }
  return candidate;
}

Candidate cpu_candidate(const Contract& contract) { return taking_every_case(contract, "cpu"); }

}  // namespace kassay
