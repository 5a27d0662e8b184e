#include "compare/large/spread.hpp"

#include <fmt/format.h>

#include "compare/values/values.hpp"
#include "contracts/types/error.hpp"

namespace kassay {
namespace {

Case on_host(const LargeCase& large, const Spread& spread) {
  Case whole{spread.spec};
  for (const auto& [name, small] : spread.tensors) {
    const std::optional<ItemLayout> layout = large.layout(name);
    Tensor& tensor = whole.tensors[name] = Tensor(whole.shape(name), 0);
    for (Size place = 0; layout && spread.filler != Filler::zeros && place < tensor.size(); ++place)
      tensor.values[place] = small.values[spread.index_at(place, layout)];
    for (Size index = 0; index < small.size(); ++index)
      tensor.values[spread.place_of(index, layout)] = small.values[index];
  }
  return whole;
}

// The same but for the reference's own rounding, and not all within budget of zero.
bool is_unchanged(const Wanted& small, const Wanted& whole, const Spread& spread,
                  const std::optional<ItemLayout>& layout) {
  constexpr double kShareOfBudget = 1e-6;
  bool is_evidence = false;
  const bool repeats = spread.filler == Filler::cycle;
  for (Size each = 0; each < (repeats ? whole : small).values.size(); ++each) {
    const Size index = repeats ? spread.index_at(each, layout) : each;
    const Size place = repeats ? each : spread.place_of(each, layout);
    if (small.is_specified(index) != whole.is_specified(place) ||
        small.used(index, whole.values.values[place]) > kShareOfBudget)
      return false;
    is_evidence = is_evidence || small.used(index, 0) > 1;
  }
  return is_evidence;
}

}  // namespace

Size Spread::place_of(Size index, const std::optional<ItemLayout>& layout) const {
  if (!layout) return index;
  const Size item = index / layout->run;
  return (item / items() * count + positions[item % items()]) * layout->run + index % layout->run;
}

Size Spread::index_at(Size place, const std::optional<ItemLayout>& layout) const {
  if (!layout) return place;
  const Size item = place / layout->run % count;
  const auto chosen = std::ranges::lower_bound(positions, item);
  const Size own = chosen != positions.end() && *chosen == item ? chosen - positions.begin()
                                                                : repeated_item(item);
  return (place / layout->run / count * items() + own) * layout->run + place % layout->run;
}

Spread spread_out(const LargeCase& large, const Case& small, Size count,
                  std::vector<Size> positions, Filler filler) {
  Spread spread{large.with_items(count), count, std::move(positions), filler, small.tensors};
  for (auto& [name, tensor] : spread.tensors) {
    const Size per_item = large.indices_per_item(*find_named(small.contract->case_operands, name));
    if (per_item == 0) continue;
    const DType type = small.slots.at(name).type;
    for (double& value : tensor.values) {
      value = static_cast<double>(spread.place_of(static_cast<Size>(value), {{1, per_item}}));
      if (round_to(type, value) != value)
        throw InputError(fmt::format("{} as {} cannot hold {}", name, name_of(type), value));
    }
  }
  return spread;
}

Sampling find_sampling(const LargeCase& large, const Case& small, const Candidate& candidate,
                       const std::vector<Filler>& fillers) {
  // The gaps are uneven, so that an op which looks at positions or neighbours gives itself away.
  std::vector<Size> positions{0};
  for (Size item = 1; item < large.items(); ++item)
    positions.push_back(positions.back() + 1 + (item * item + item / 3) % 3);
  // The candidate is never given these sizes.
  Candidate at_any_size = candidate;
  at_any_size.where = "1";

  for (const Filler filler : fillers) {
    const Spread spread = spread_out(large, small, positions.back() + 4, positions, filler);
    if (spread.spec.flaw()) break;
    const Case whole = on_host(large, spread);
    if (unsupported_saved(whole, at_any_size)) continue;
    const Expectation of_small(small, candidate.precision(small));
    const Expectation of_whole(whole, candidate.precision(whole));
    Sampling sampling{filler};
    for (const Operand* operand : small.present()) {
      const std::string& name = operand->name;
      if (operand->is_output() && candidate.receives(*operand) &&
          is_unchanged(of_small.of(name), of_whole.of(name), spread, large.layout(name)))
        sampling.outputs.push_back(name);
    }
    if (!sampling.outputs.empty()) return sampling;
  }
  return {};
}

}  // namespace kassay
