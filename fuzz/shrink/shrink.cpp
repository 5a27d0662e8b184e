#include "fuzz/shrink/shrink.hpp"

namespace kassay {
namespace {

std::vector<CaseSpec> simpler_than(const CaseSpec& spec, const Candidate& candidate) {
  const Contract& contract = *spec.contract;
  std::vector<CaseSpec> specs;
  const auto add = [&](auto edit) {
    CaseSpec edited = spec;
    edit(edited);
    candidate.restore_defaults(edited);
    if (edited != spec && !contains(specs, edited)) specs.push_back(edited);
  };
  const auto resize = [&](auto smaller) {
    for (const Dimension& dimension : contract.dimensions) {
      const Size size = spec.integer(dimension.name);
      if (size <= 1) continue;
      add([&](CaseSpec& edited) {
        edited.settings[dimension.name] = dimension.at_most(smaller(size));
        // A whole parameter at its default stays at it, since it may not exceed the size.
        for (const Parameter& parameter : contract.case_parameters) {
          Number& value = edited.settings.at(parameter.name);
          if (parameter.kind == Parameter::Kind::integer &&
              value == parameter.fallback.evaluate(spec.settings))
            value = parameter.fallback.evaluate(edited.settings);
        }
      });
    }
  };

  resize([](Size) { return Size{1}; });
  resize([](Size size) { return size / 2; });
  add([](CaseSpec& edited) {
    for (auto& [name, slot] : edited.slots) slot.pack();
  });
  for (const Parameter& parameter : contract.case_parameters) {
    add([&](CaseSpec& edited) {
      edited.settings[parameter.name] = parameter.fallback.evaluate(edited.settings);
    });
  }
  for (const Operand* operand : spec.present()) {
    if (operand->optional) add([&](CaseSpec& edited) { edited.slots.erase(operand->name); });
    add([&](CaseSpec& edited) {
      Slot& slot = edited.slots.at(operand->name);
      slot = {slot.type};
    });
  }
  add([](CaseSpec& edited) { edited.data = Data::normal; });
  resize([](Size size) { return size - (size + 3) / 4; });
  resize([](Size size) { return size - 1; });
  return specs;
}

}  // namespace

Shrinker::Shrinker(const Candidate& candidate, Check check, const CaseSpec& failing)
    : candidate_(candidate), check_(check) {
  accept(failing);
}

std::optional<CaseSpec> Shrinker::propose() {
  if (proposals_.empty() || tries_left_-- <= 0) return std::nullopt;
  CaseSpec next = std::move(proposals_.back());
  proposals_.pop_back();
  return next;
}

void Shrinker::accept(const CaseSpec& failing) {
  proposals_ = simpler_than(failing, candidate_);
  // Shrinking into a known failure would show the user the wrong fault.
  std::erase_if(proposals_, [&](const CaseSpec& spec) {
    return spec.flaw() || candidate_.unsupported_reason(spec) || candidate_.expects(check_, spec);
  });
  std::ranges::reverse(proposals_);
}

}  // namespace kassay
