#include "fuzz/generate/large_cases.hpp"

#include "fuzz/generate/draw.hpp"

namespace kassay {
namespace {

constexpr Size kSegmentLength = 5;

std::vector<const Dimension*> dimensions_to_stretch(const Candidate& candidate) {
  const Contract& contract = *candidate.contract;
  std::vector<const Dimension*> open;
  std::vector<const Dimension*> chosen;
  for (const Dimension& dimension : contract.dimensions) {
    if (dimension.tried_up_to || candidate.fixed.contains(dimension.name)) continue;
    open.push_back(&dimension);
    const auto points_along = [&](const Operand& operand) {
      return operand.holds_indices() && contains(operand.longest->names(), dimension.name);
    };
    if (std::ranges::count(contract.independent, dimension.name, &Independence::dimension) > 0 ||
        std::ranges::any_of(contract.operands, points_along))
      chosen.push_back(&dimension);
  }
  // A sum has no independent items, and is still the same with zeros between its terms.
  return chosen.empty() ? open : chosen;
}

std::optional<LargeCase> draw_large(const Candidate& candidate, DType dtype,
                                    const Dimension& dimension, bool aligned, int bits,
                                    std::uint64_t seed) {
  const Contract& contract = *candidate.contract;
  Size length = dimension.multiple_of;
  Scope segments;
  for (const Parameter& parameter : contract.case_parameters) {
    if (parameter.divides != dimension.name || candidate.defaulted.contains(parameter.name))
      continue;
    const auto fixed = candidate.fixed.find(parameter.name);
    const Size own =
        fixed != candidate.fixed.end() ? std::get<Size>(fixed->second) : kSegmentLength;
    segments[parameter.name] = own;
    length *= own;
  }
  const Random random =
      Random(seed).branch(contract.name).branch(name_of(dtype)).branch(dimension.name);
  // Narrow ones serve ops whose other sizes may not exceed the number of items.
  for (const Size width : aligned ? std::array<Size, 2>{64, 8} : std::array<Size, 2>{33, 7}) {
    CaseConstraints constraints{
        .sizes = {{dimension.name, LargeCase::kUsualItems * length}},
        .most_work = Size{1} << static_cast<unsigned>(std::min(bits - 2, 16)),
        .least_size = width,
        .data = Data::normal};
    // Offsets would have to be stretched too.
    for (const Operand& operand : contract.operands) {
      const Parameter* flag = contract.presence_flag(operand.name);
      if (operand.content == Operand::Content::offsets && flag != nullptr)
        constraints.parameters.emplace(flag->name, "0");
    }
    // Stretching moves the items, which the defaults allow.
    for (const Independence& independence : contract.independent) {
      for (const Expression& condition : {independence.movable, independence.exists}) {
        for (const std::string& name : condition.names()) {
          if (const Parameter* parameter = contract.parameter(name))
            constraints.parameters.emplace(name, parameter->fallback);
        }
      }
    }
    std::optional<CaseSpec> spec = draw_spec(candidate, dtype, constraints, random.branch(width));
    const auto is_missing = [&](const Independence& independence) {
      return !independence.exists.holds(spec->settings);
    };
    if (!spec || std::ranges::any_of(contract.independent, is_missing)) continue;
    for (const auto& [name, value] : segments) spec->settings[name] = value;
    for (auto& [name, slot] : spec->slots) {
      candidate.pad(*spec, name, 0);
      if (aligned) slot.offset = 0;
    }
    LargeCase large(candidate, *spec, dimension.name, length);
    if (large.grows_evenly()) return large;
  }
  return std::nullopt;
}

}  // namespace

std::vector<LargeCase> large_cases(const Candidate& candidate, DType dtype, std::uint64_t seed,
                                   int bits) {
  std::vector<LargeCase> found;
  for (const Dimension* dimension : dimensions_to_stretch(candidate)) {
    for (const bool aligned : {true, false}) {
      if (auto large = draw_large(candidate, dtype, *dimension, aligned, bits, seed))
        found.push_back(*large);
    }
  }
  return found;
}

}  // namespace kassay
