#include "fuzz/generate/compact_cases.hpp"

#include "compare/values/integers.hpp"

namespace kassay {

CompactCases::CompactCases(const Candidate& candidate, DType dtype, std::uint64_t seed)
    : candidate_(candidate),
      contract_(*candidate.contract),
      dtype_(dtype),
      place_(std::ranges::find(candidate.dtypes, dtype) - candidate.dtypes.begin()),
      random_(Random(seed).branch(name_of(dtype))),
      first_turn_(seed) {
  const std::vector<std::string> last = forward().operands.front().shapes.front().back().names();
  for (const Dimension& dimension : contract_.dimensions) {
    if (candidate.fixed.contains(dimension.name)) continue;
    open_.push_back(&dimension);
    if (contains(last, dimension.name)) width_ = &dimension;
  }
}

Size CompactCases::work_of(const ByName<Size>& sizes) const {
  CaseSpec spec{.contract = &contract_, .settings = candidate_.fixed};
  spec.settings.insert(sizes.begin(), sizes.end());
  for (const Parameter& parameter : contract_.case_parameters)
    spec.settings.try_emplace(parameter.name, parameter.fallback.evaluate(spec.settings));
  return spec.work();
}

CaseConstraints CompactCases::sized(const ByName<Size>& pinned, Size most_work, Size each) const {
  CaseConstraints constraints{.sizes = pinned, .most_work = most_work, .aligned = true};
  std::vector<const Dimension*> movable;
  Size count = 0;
  for (const Dimension* dimension : open_) {
    const Size ragged = dimension == width_ ? (longest(*dimension) > 1024 ? 100 : 40)
                        : open_.size() <= 2 ? 5
                                            : 19 + 2 * count;
    const Size size = dimension->outer ? 2 + count % 2 : each > 0 ? each : ragged;
    ++count;
    if (constraints.sizes
            .emplace(dimension->name, dimension->at_least(std::min(size, longest(*dimension))))
            .second)
      movable.push_back(dimension);
  }
  const auto size = [&](const Dimension* dimension) -> Size& {
    return constraints.sizes.at(dimension->name);
  };
  // Several groups of several heads, and the two counts differ.
  for (const Dimension* dimension : movable) {
    if (!dimension->outer || dimension->groups.empty()) continue;
    const Size groups = constraints.sizes.at(dimension->groups);
    size(dimension) = groups * (groups == 2 ? 3 : 2);
  }
  std::erase_if(movable, [](const Dimension* one) { return one->outer && !one->groups.empty(); });
  while (!movable.empty() && work_of(constraints.sizes) > most_work) {
    // Where axes tie, the width goes first: the others are the ones that come in several tiles.
    const auto largest = std::ranges::max_element(movable, {}, [&](const Dimension* one) {
      return size(one) * (one == width_ && each > 0 ? 4 : 1);
    });
    const Size halved = (*largest)->at_least(std::max<Size>((size(*largest) + 1) / 2, 3));
    if (halved < size(*largest)) {
      size(*largest) = halved;
    } else {
      movable.erase(largest);
    }
  }
  return constraints;
}

CaseSpec* CompactCases::add(CaseConstraints constraints, std::optional<Data> data,
                            const std::string& pinned, Size limit) {
  if (!pinned.empty())
    wishes_.longest[pinned] = std::max(wishes_.longest[pinned], constraints.sizes.at(pinned));
  constraints.data = data;
  // Such an option would blunt a case that is there for another reason.
  if (contract_.is_traced) {
    for (const std::string& name : contract_.gained)
      constraints.parameters.emplace(name, contract_.parameter(name)->fallback);
  }
  const Random random = random_.branch(draws_++);
  std::optional<CaseSpec> spec = draw_spec(candidate_, dtype_, constraints, random);
  if (!spec) {
    // The sizes may have to agree in a way that only `needs`, or the reference, knows.
    std::erase_if(constraints.sizes, [&](const auto& size) { return size.first != pinned; });
    constraints.least_size = 2;
    spec = draw_spec(candidate_, dtype_, constraints, random);
  }
  if (!spec || (spec->work() > std::max(limit, constraints.most_work) && !specs_.empty() &&
                spec->work() > 4 * specs_.front().work()))
    return nullptr;
  spec->seed = spec->seed / (2 * kTurns) * (2 * kTurns) + (seeks_half_blocks_ ? kTurns : 0) +
               (first_turn_ + turn_++) % kTurns;
  return &specs_.emplace_back(std::move(*spec));
}

void CompactCases::lengthen_items(CaseSpec& spec) {
  const auto shortest_item = [&](std::uint64_t seed) {
    double shortest = std::numeric_limits<double>::infinity();
    for (const Operand* operand : spec.present()) {
      const bool are_offsets = operand->content == Operand::Content::offsets;
      if (!operand->is_input() || (!are_offsets && operand->content != Operand::Content::lengths))
        continue;
      const Tensor drawn = draw_integers(spec, *operand, false, Random(seed).branch(operand->name));
      for (Size index = are_offsets ? 1 : 0; index < drawn.size(); ++index)
        shortest =
            std::min(shortest, drawn.values[index] - (are_offsets ? drawn.values[index - 1] : 0));
    }
    return shortest;
  };
  std::array<std::uint64_t, 32> seeds{};
  for (std::uint64_t index = 0; std::uint64_t& seed : seeds)
    seed = spec.seed + 2 * kTurns * index++;
  spec.seed = std::ranges::max(seeds, {}, shortest_item);
}

void CompactCases::add_layout(const CaseConstraints& base, const LayoutEdit& edit) {
  turn_ = 0;
  CaseSpec* const spec = add(base, Data::normal);
  if (spec == nullptr) return;
  const CaseSpec packed = *spec;
  for (Size index = 0; const Operand* operand : spec->present()) {
    Slot& slot = spec->slots.at(operand->name);
    if (slot.over.empty()) {
      edit(*spec, operand->name, slot, index++);
    } else {
      slot.lie_over(slot.over, spec->slots.at(slot.over));
    }
  }
  if (*spec == packed || spec->flaw() || candidate_.unsupported_reason(*spec)) specs_.pop_back();
}

void CompactCases::add_padded(const CaseConstraints& base, Axes wanted) {
  add_layout(base, [&](CaseSpec& spec, const std::string& name, Slot& slot, Size index) {
    const Size unit = std::max<Size>(candidate_.least_displacement(slot.type), 16);
    candidate_.pad(spec, name, unit * (index + 1), wanted);
  });
}

void CompactCases::add_plain_layouts(const CaseConstraints& base) {
  add_padded(base, kAllAxes);
  add_layout(base, [&](CaseSpec&, const std::string& name, Slot& slot, Size) {
    if (candidate_.transposed.contains(name))
      slot.transposed = candidate_.transposed.at(name).back();
  });
}

}  // namespace kassay
