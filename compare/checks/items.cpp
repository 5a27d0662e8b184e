#include "compare/checks/items.hpp"

namespace kassay {
namespace {

bool is_kind(const Recipe& recipe, const std::string& name, Parameter::Kind kind) {
  const Parameter* parameter = find_named(recipe.contract->case_parameters, name);
  return parameter != nullptr && parameter->kind == kind;
}

// Whether a size names the dimension, itself or through derived settings.
bool follows(const Recipe& recipe, const Expression& size, const std::string& dimension) {
  return std::ranges::any_of(size.names(), [&](const std::string& name) {
    return name == dimension ||
           (is_kind(recipe, name, Parameter::Kind::derived) &&
            follows(recipe, find_named(recipe.contract->case_parameters, name)->fallback,
                    dimension));
  });
}

// The settings, had the dimension another size.
Scope with(const Recipe& recipe, const std::string& dimension, Size size) {
  Scope settings = recipe.settings;
  settings[dimension] = size;
  for (const Parameter& parameter : recipe.contract->case_parameters) {
    if (parameter.kind == Parameter::Kind::derived)
      settings[parameter.name] = parameter.fallback.evaluate(settings);
  }
  return settings;
}

}  // namespace

Items::Items(const Recipe& recipe, const Independence& independence)
    : recipe_(recipe),
      dimension_(independence.dimension),
      extent_(recipe.integer(dimension_)),
      length_(independence.segment.empty()
                  ? 1
                  : std::min(recipe.integer(independence.segment), std::max<Size>(extent_, 1))) {}

std::optional<ItemAxis> Items::axis_of(const std::string& operand) const {
  const Operand& found = *find_named(recipe_.contract->case_operands, operand);
  const std::vector<Expression>& axes = found.axes(recipe_.settings);
  const Shape shape = found.shape(recipe_.settings);
  Size stride = 1;
  for (std::size_t axis = axes.size(); axis-- > 0; stride *= shape[axis]) {
    if (!follows(recipe_, axes[axis], dimension_)) continue;
    const Size length = axes[axis].integer(with(recipe_, dimension_, length_));
    // Where an item is one position, an axis with a second name counts segments of them.
    const std::vector<std::string> names = axes[axis].names();
    const bool counts_segments = length_ == 1 && names.size() > 1 &&
                                 is_kind(recipe_, names.back(), Parameter::Kind::segment);
    // An axis with entries of no item, as a cache has in its prefix, counts as shared.
    if (!counts_segments &&
        axes[axis].integer(with(recipe_, dimension_, 2 * length_)) != 2 * length)
      return std::nullopt;
    return ItemAxis{shape[axis], stride, length,
                    counts_segments ? recipe_.integer(names.back()) : 1};
  }
  return std::nullopt;
}

}  // namespace kassay
