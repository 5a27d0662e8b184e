#include "fuzz/shrink.hpp"

namespace kassay {
namespace {

std::vector<Recipe> simpler_than(const Recipe& recipe, const Candidate& candidate) {
  const Contract& contract = *recipe.contract;
  std::vector<Recipe> recipes;
  const auto add = [&](auto edit) {
    Recipe edited = recipe;
    edit(edited);
    candidate.restore_defaults(edited);
    if (edited != recipe && !contains(recipes, edited)) recipes.push_back(edited);
  };
  const auto resize = [&](auto smaller) {
    for (const Dimension& dimension : contract.dimensions) {
      const Size size = recipe.integer(dimension.name);
      if (size <= 1) continue;
      add([&](Recipe& edited) {
        edited.settings[dimension.name] = dimension.at_most(smaller(size));
        // A whole parameter at its default stays at it, since it may not exceed the size.
        for (const Parameter& parameter : contract.case_parameters) {
          Number& value = edited.settings.at(parameter.name);
          if (parameter.kind == Parameter::Kind::integer &&
              value == parameter.fallback.evaluate(recipe.settings))
            value = parameter.fallback.evaluate(edited.settings);
        }
      });
    }
  };

  resize([](Size) { return Size{1}; });
  resize([](Size size) { return size / 2; });
  add([](Recipe& edited) {
    for (auto& [name, slot] : edited.slots) slot.offset = slot.padding = 0;
  });
  for (const Parameter& parameter : contract.case_parameters) {
    add([&](Recipe& edited) {
      edited.settings[parameter.name] = parameter.fallback.evaluate(edited.settings);
    });
  }
  for (const Operand* operand : recipe.present()) {
    if (operand->optional) add([&](Recipe& edited) { edited.slots.erase(operand->name); });
    add([&](Recipe& edited) {
      Slot& slot = edited.slots.at(operand->name);
      slot = {slot.type};
    });
  }
  add([](Recipe& edited) { edited.data = Data::normal; });
  resize([](Size size) { return size - (size + 3) / 4; });
  resize([](Size size) { return size - 1; });
  return recipes;
}

}  // namespace

Shrinker::Shrinker(const Candidate& candidate, Check check, const Recipe& failing)
    : candidate_(candidate), check_(check) {
  accept(failing);
}

std::optional<Recipe> Shrinker::propose() {
  if (proposals_.empty() || tries_left_-- <= 0) return std::nullopt;
  Recipe next = std::move(proposals_.back());
  proposals_.pop_back();
  return next;
}

void Shrinker::accept(const Recipe& failing) {
  proposals_ = simpler_than(failing, candidate_);
  // Shrinking into a known failure would show the user the wrong fault.
  std::erase_if(proposals_, [&](const Recipe& recipe) {
    return recipe.flaw() || candidate_.objection(recipe) || candidate_.expects(check_, recipe);
  });
  std::ranges::reverse(proposals_);
}

}  // namespace kassay
