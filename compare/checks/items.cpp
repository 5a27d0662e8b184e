#include "compare/checks/items.hpp"

namespace kassay {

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
    // An axis is the dimension itself, or the number of its segments.
    const std::vector<std::string> names = axes[axis].names();
    if (!contains(names, dimension_)) continue;
    return ItemAxis{shape[axis], stride, names.size() > 1 ? recipe_.integer(names.back()) : 1};
  }
  return std::nullopt;
}

}  // namespace kassay
