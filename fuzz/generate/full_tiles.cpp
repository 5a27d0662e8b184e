#include "fuzz/generate/full_tiles.hpp"

#include "fuzz/generate/draw.hpp"

namespace kassay {
namespace {

constexpr Size kPastOneTile = 136;

bool is_sequence(const Dimension& dimension) { return dimension.costly && !dimension.outer; }

// The heads of `model`, in one item with long sequences.
CaseConstraints filled(const CaseSpec& model, bool has_flags) {
  const Contract& contract = *model.contract;
  CaseConstraints constraints{.data = Data::normal, .busy = true, .aligned = true};
  for (const Dimension& dimension : contract.dimensions) {
    constraints.sizes[dimension.name] = is_sequence(dimension) ? kPastOneTile
                                        : dimension.outer      ? dimension.at_least(1)
                                                               : model.integer(dimension.name);
  }
  constraints = with_every_option(contract, constraints, has_flags);
  for (const Parameter& parameter : contract.parameters) {
    const bool is_off =
        !parameter.tried.empty() && as_real(parameter.fallback.evaluate(model.settings)) == 0;
    constraints.parameters.emplace(
        parameter.name, is_off && !has_flags
                            ? Expression(to_string(parameter.tried[parameter.tried.size() / 2]))
                            : parameter.fallback);
  }
  return constraints;
}

Size head_of(const CaseSpec& spec) {
  Size size = 1;
  for (const Dimension& dimension : spec.contract->dimensions)
    size *= dimension.costly || dimension.outer ? 1 : spec.integer(dimension.name);
  return size;
}

}  // namespace

std::vector<CaseSpec> full_tiles_of(const Path& path) {
  // A layout may have been what took a case along this path, and these cases are packed.
  constexpr int kMostTries = 8;
  std::vector<CaseSpec> specs;
  if (std::ranges::count_if(path.plural.contract->dimensions, is_sequence) != 2) return specs;
  std::map<Size, const CaseSpec*, std::greater<>> by_head;
  for (const CaseSpec& spec : path.cases) by_head.emplace(head_of(spec), &spec);
  for (const bool has_flags : {false, true}) {
    for (int tries = 0; const auto& [head, model] : by_head) {
      if (++tries > kMostTries) break;
      const auto spec =
          draw_spec(path.candidate, model->dtype, filled(*model, has_flags), Random(0));
      if (!spec || !path.is_taken_by(*spec)) continue;
      specs.push_back(*spec);
      break;
    }
  }
  return specs;
}

}  // namespace kassay
