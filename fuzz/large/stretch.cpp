#include "fuzz/large/stretch.hpp"

#include "fuzz/draw.hpp"

namespace kassay {
namespace {

constexpr Size kSegmentLength = 5;
// A size such as min(rows, cols) grows evenly at first, and then stops.
constexpr Size kMoreThanAnyCount = Size{1} << 33U;

bool holds_indices(const Operand& operand) { return operand.content >= Operand::Content::indices; }

std::vector<const Dimension*> dimensions_to_stretch(const Candidate& candidate) {
  const Contract& contract = *candidate.contract;
  std::vector<const Dimension*> open;
  std::vector<const Dimension*> chosen;
  for (const Dimension& dimension : contract.dimensions) {
    if (dimension.tried_up_to || candidate.fixed.contains(dimension.name)) continue;
    open.push_back(&dimension);
    const auto points_along = [&](const Operand& operand) {
      return holds_indices(operand) && contains(operand.longest->names(), dimension.name);
    };
    if (std::ranges::count(contract.independent, dimension.name, &Independence::dimension) > 0 ||
        std::ranges::any_of(contract.operands, points_along))
      chosen.push_back(&dimension);
  }
  // A sum has no independent items, and is still the same with zeros between its terms.
  return chosen.empty() ? open : chosen;
}

}  // namespace

std::vector<Stretch> Stretch::all(const Candidate& candidate, DType dtype, std::uint64_t seed,
                                  int bits) {
  std::vector<Stretch> found;
  for (const Dimension* dimension : dimensions_to_stretch(candidate)) {
    for (const bool aligned : {true, false}) {
      if (auto stretch = draw(candidate, dtype, *dimension, aligned, bits, seed))
        found.push_back(*stretch);
    }
  }
  return found;
}

std::optional<Stretch> Stretch::draw(const Candidate& candidate, DType dtype,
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
    Wish wish{.sizes = {{dimension.name, kItems * length}},
              .most_work = Size{1} << static_cast<unsigned>(std::min(bits - 2, 16)),
              .least_size = width,
              .data = Data::normal};
    // Offsets would have to be stretched too.
    for (const Operand& operand : contract.operands) {
      const Parameter* flag = contract.presence_flag(operand.name);
      if (operand.content == Operand::Content::offsets && flag != nullptr)
        wish.parameters.emplace(flag->name, "0");
    }
    // Stretching moves the items, which the defaults allow.
    for (const Independence& independence : contract.independent) {
      for (const std::string& name : independence.movable.names()) {
        if (const Parameter* parameter = contract.parameter(name))
          wish.parameters.emplace(name, parameter->fallback);
      }
    }
    std::optional<Recipe> recipe = draw_recipe(candidate, dtype, wish, random.branch(width));
    if (!recipe) continue;
    for (const auto& [name, value] : segments) recipe->settings[name] = value;
    for (auto& [name, slot] : recipe->slots) {
      slot.padding = 0;
      if (aligned) slot.offset = 0;
    }
    Stretch stretch(candidate, *recipe, dimension.name, length);
    if (stretch.grows_evenly()) return stretch;
  }
  return std::nullopt;
}

Recipe Stretch::with_items(Size count) const {
  Recipe recipe = recipe_;
  recipe.settings[dimension_] = count * item_length_;
  candidate_->restore_defaults(recipe);
  return recipe;
}

// Each operand stays as it is, or has one axis in proportion to the items; and one of the op's
// does.
bool Stretch::grows_evenly() const {
  const Recipe one = with_items(1);
  const Recipe small = with_items(kItems);
  if (small.flaw()) return false;
  for (const Size count : {kItems, kMoreThanAnyCount}) {
    const Recipe many = with_items(count);
    for (const auto& [name, slot] : small.slots) {
      const Shape unit = one.shape(name);
      const Shape shape = many.shape(name);
      int growing = 0;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == unit[axis]) continue;
        if (shape[axis] != count * unit[axis] || ++growing > 1) return false;
      }
    }
  }
  return std::ranges::any_of(
      small.present(), [&](const Operand* operand) { return layout(operand->name).has_value(); });
}

std::optional<ItemLayout> Stretch::layout(const std::string& operand) const {
  const Shape unit = with_items(1).shape(operand);
  const Shape shape = with_items(kItems).shape(operand);
  if (unit == shape || element_count(unit) == 0) return std::nullopt;
  Size outer = 1;
  for (std::size_t axis = 0; unit[axis] == shape[axis]; ++axis) outer *= shape[axis];
  return ItemLayout{outer, element_count(unit) / outer};
}

Size Stretch::indices_per_item(const Operand& operand) const {
  if (!holds_indices(operand)) return 0;
  const auto values = [&](Size count) {
    return operand.longest->integer(with_items(count).settings) + 1;
  };
  return values(kMoreThanAnyCount) == kMoreThanAnyCount * values(1) ? values(1) : 0;
}

std::optional<Size> Stretch::items_past(Size elements) const {
  Size widest = 1;
  for (const Operand* operand : recipe_.present()) {
    if (const auto own = layout(operand->name)) widest = std::max(widest, own->outer * own->run);
  }
  // Far enough past for several items, and for the last of many sequences to start beyond it too.
  const Size least = (elements + elements / 64) / widest + 2 * kItems + 1;
  for (const Size unit : {1, 4096}) {
    const Size count = (least + unit - 1) / unit * unit;
    const Recipe recipe = with_items(count);
    const auto holds = [&](const Expression& need) { return need.holds(recipe.settings); };
    if (std::ranges::all_of(recipe.contract->needs, holds) && !candidate_->objection(recipe))
      return count;
  }
  return std::nullopt;
}

std::vector<Size> Stretch::positions(Size count, int bits) const {
  std::set<Size> chosen{0, count - 2, count - 1};
  const auto choose = [&](Size item) {
    if (item >= 0 && item < count && std::ssize(chosen) < kItems) chosen.insert(item);
  };
  const Size wrap = Size{1} << static_cast<unsigned>(bits);
  for (const Size beside : {0, 1, -1}) {
    for (const Operand* operand : recipe_.present()) {
      const auto own = layout(operand->name);
      const auto bytes = static_cast<Size>(info(recipe_.slots.at(operand->name).type).bytes);
      for (const Size mark : {wrap, wrap / 2, wrap / bytes, wrap / 2 / bytes}) {
        if (own && mark < own->outer * count * own->run) choose(mark / own->run % count + beside);
      }
    }
  }
  Random random = Random(recipe_.seed).branch("positions");
  while (std::ssize(chosen) < kItems) choose(random.between(0, count - 1));
  return {chosen.begin(), chosen.end()};
}

}  // namespace kassay
