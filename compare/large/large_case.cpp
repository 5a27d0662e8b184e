#include "compare/large/large_case.hpp"

#include "contracts/types/random.hpp"

namespace kassay {
namespace {

// A size such as min(rows, cols) grows evenly at first, and then stops.
constexpr Size kMoreThanAnyCount = Size{1} << 33U;

}  // namespace

CaseSpec LargeCase::with_items(Size count) const {
  CaseSpec spec = spec_;
  spec.settings[dimension_] = count * item_length_;
  candidate_->restore_defaults(spec);
  return spec;
}

// Each operand stays as it is, or has one axis in proportion to the items; and one of the op's
// does.
bool LargeCase::grows_evenly() const {
  const CaseSpec one = with_items(1);
  const CaseSpec small = with_items(items_);
  if (small.flaw()) return false;
  for (const Size count : {items_, kMoreThanAnyCount}) {
    const CaseSpec many = with_items(count);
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

std::optional<ItemLayout> LargeCase::layout(const std::string& operand) const {
  const Shape unit = with_items(1).shape(operand);
  const Shape shape = with_items(items_).shape(operand);
  if (unit == shape || element_count(unit) == 0) return std::nullopt;
  Size outer = 1;
  for (std::size_t axis = 0; unit[axis] == shape[axis]; ++axis) outer *= shape[axis];
  return ItemLayout{outer, element_count(unit) / outer};
}

Size LargeCase::indices_per_item(const Operand& operand) const {
  if (!operand.holds_indices()) return 0;
  const auto values = [&](Size count) {
    return operand.longest->integer(with_items(count).settings) + 1;
  };
  return values(kMoreThanAnyCount) == kMoreThanAnyCount * values(1) ? values(1) : 0;
}

std::optional<Size> LargeCase::items_past(Size elements) const {
  Size widest = 1;
  for (const Operand* operand : spec_.present()) {
    if (const auto own = layout(operand->name)) widest = std::max(widest, own->outer * own->run);
  }
  // Far enough past for several items, and for the last of many sequences to start beyond it too.
  const Size least = (elements + elements / 64) / widest + 2 * items_ + 1;
  for (const Size unit : {1, 4096}) {
    const Size count = (least + unit - 1) / unit * unit;
    const CaseSpec spec = with_items(count);
    const auto holds = [&](const Expression& need) { return need.holds(spec.settings); };
    if (std::ranges::all_of(spec.contract->needs, holds) && !candidate_->unsupported_reason(spec))
      return count;
  }
  return std::nullopt;
}

std::vector<Size> LargeCase::positions(Size count, int bits) const {
  std::set<Size> chosen{0, count - 1};
  const auto choose = [&](Size item) {
    if (item >= 0 && item < count && std::ssize(chosen) < items_) chosen.insert(item);
  };
  choose(count - 2);
  const Size wrap = Size{1} << static_cast<unsigned>(bits);
  for (const Size beside : {0, 1, -1}) {
    for (const Operand* operand : spec_.present()) {
      const auto own = layout(operand->name);
      const auto bytes = static_cast<Size>(info(spec_.slots.at(operand->name).type).bytes);
      for (const Size mark : {wrap, wrap / 2, wrap / bytes, wrap / 2 / bytes}) {
        if (own && mark < own->outer * count * own->run) choose(mark / own->run % count + beside);
      }
    }
  }
  Random random = Random(spec_.seed).branch("positions");
  while (std::ssize(chosen) < items_) choose(random.between(0, count - 1));
  return {chosen.begin(), chosen.end()};
}

}  // namespace kassay
