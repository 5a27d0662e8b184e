#include "fuzz/generate/costliest_cases.hpp"

#include "compare/values/values.hpp"

namespace kassay {

void CostliestCases::add_extremes() {
  constexpr Size kVocabulary = 50257;
  constexpr Size kSplitVocabulary = 128256;
  constexpr Size kPastGrid = 65537;
  ByName<Size> ones;
  for (const Dimension* dimension : open_) ones[dimension->name] = 1;
  add(sized(ones, kBaseWork), Data::normal);
  if (open_.empty() || open_.size() > 2) return;
  // A kernel goes through a vocabulary in blocks, and a mask may cover whole ones. Five rows get
  // every kind of mask.
  const bool has_labels = std::ranges::any_of(contract_.operands, &Operand::holds_indices);
  if (width_ != nullptr && contains(data_kinds(candidate_), Data::masked))
    add(sized({{width_->name, has_labels ? kVocabulary : std::min<Size>(4099, longest(*width_))}},
              kMostCompactWork),
        Data::masked, width_->name, kMostForcedWork);
  // Past 65536 logits, a loss often has another kernel, which splits the row.
  const auto is_label = [&](const Operand& operand) {
    return operand.holds_indices() && contains(operand.longest->names(), width_->name);
  };
  if (width_ != nullptr && longest(*width_) > 1025 &&
      std::ranges::any_of(contract_.case_operands, is_label))
    add(sized({{width_->name, kSplitVocabulary}}, 0), Data::normal, width_->name, kMostForcedWork);
  const Dimension& tall = *open_.front();
  if (contract_.dimensions.size() <= 2 && longest(tall) > 1025 &&
      (&tall != width_ || contract_.dimensions.size() == 1))
    add(sized({{tall.name, kPastGrid}}, 0), Data::normal, tall.name, kMostForcedWork);
}

// The last two of its dimensions that can be long, if it has two.
std::vector<const Dimension*> CostliestCases::plane_of(const Operand& operand) const {
  std::vector<const Dimension*> plane;
  for (const Expression& axis : operand.shapes.front()) {
    for (const Dimension* dimension : open_) {
      if (contains(axis.names(), dimension->name) && !contains(plane, dimension) &&
          !dimension->outer && !dimension->costly && longest(*dimension) > 1024)
        plane.push_back(dimension);
    }
  }
  if (plane.size() < 2) return {};
  return {plane.end() - 2, plane.end()};
}

// `point` has the sizes that the case is there for.
bool CostliestCases::add_if_it_fits(const CaseConstraints& constraints, const ByName<Size>& point) {
  turn_ = 0;
  if (work_of(constraints.sizes) <= kMostForcedWork &&
      add(constraints, Data::normal, {}, kMostForcedWork) != nullptr)
    return true;
  wishes_.unmet.push_back(point);
  return false;
}

// The operand's other axes, and the outer ones, are as short as can be. False if it is too
// costly.
bool CostliestCases::add_plane(const Operand& operand, Size rows, Size cols) {
  ByName<Size> pinned;
  for (const Dimension* dimension : open_) {
    const auto has_it = [&](const Expression& axis) {
      return contains(axis.names(), dimension->name);
    };
    if (dimension->outer || std::ranges::any_of(operand.shapes.front(), has_it))
      pinned[dimension->name] = dimension->at_least(1);
  }
  const std::vector<const Dimension*> plane = plane_of(operand);
  const ByName<Size> point{{plane[0]->name, plane[0]->at_least(rows)},
                           {plane[1]->name, plane[1]->at_least(cols)}};
  for (const auto& [name, size] : point) pinned[name] = size;
  return add_if_it_fits(sized(pinned, rows * cols * 5 / 4), point);
}

// A grid that stops at the number of multiprocessors goes round again only with more rows or
// tiles than that, and wide rows often have a grid of their own.
void CostliestCases::add_crowded_grids() {
  // 120 tiles of 128 by 256, 112 of 128 by 128, or 132 of 64 by 64. The last group of eight rows
  // of tiles is short.
  constexpr std::array<std::pair<Size, Size>, 3> kManyTiles{
      {{1160, 2824}, {776, 1928}, {712, 648}}};
  const std::vector<Operand>& operands = forward().operands;
  if (!plane_of(operands.front()).empty()) add_plane(operands.front(), 139, 4096);
  const Operand& result = *std::ranges::find_if(operands, &Operand::is_output);
  const auto is_streamed = [&](const Operand& operand) {
    return operand.is_input() && std::ranges::is_permutation(plane_of(operand), plane_of(result));
  };
  // For a few rows, as in decoding, a product's long sum is split among blocks.
  if (const std::vector<const Dimension*> plane = plane_of(operands.front()); !plane.empty()) {
    const auto runs_along_sum = [&](const Operand& operand) {
      const auto names_it = [&](const Expression& axis) {
        return contains(axis.names(), plane[1]->name);
      };
      return operand.shapes.front().size() > 1 &&
             std::ranges::any_of(operand.shapes.front(), names_it);
    };
    if (!runs_along_sum(result) && std::ranges::count_if(operands, runs_along_sum) > 1) {
      add_plane(operands.front(), 1, kLongestCompactWidth);
      add_plane(operands.front(), 13, 4104);
    }
  }
  if (plane_of(result).empty() || std::ranges::any_of(operands, is_streamed)) return;
  // Each stands in for the one before.
  const std::size_t unmet = wishes_.unmet.size();
  for (const auto& [rows, cols] : kManyTiles) {
    wishes_.unmet.resize(unmet);
    if (add_plane(result, rows, cols)) return;
  }
}

// A table of groups, an index and a count of splits may each have room for too few.
void CostliestCases::add_large_counts() {
  constexpr Size kPastExperts = 130;
  constexpr Size kPastShortIndex = 131101;
  constexpr Size kContext = 16521;
  const auto is_indexed = [&](const Dimension& dimension) {
    return std::ranges::any_of(contract_.case_operands, [&](const Operand& operand) {
      return operand.holds_indices() && contains(operand.longest->names(), dimension.name);
    });
  };
  const auto add_with = [&](ByName<Size> pinned, const Dimension& dimension, Size size) {
    pinned[dimension.name] = dimension.at_least(size);
    return add_if_it_fits(sized(pinned, kMostCompactWork),
                          {{dimension.name, pinned.at(dimension.name)}});
  };
  ByName<Size> one_token;
  const Dimension* context = nullptr;
  for (const Dimension* dimension : open_) {
    if (dimension->outer || dimension->costly) one_token[dimension->name] = dimension->at_least(1);
    if (dimension->costly) context = dimension;
    if (dimension->outer) {
      add_with({}, *dimension, kPastExperts);
    } else if (dimension != width_ && longest(*dimension) > 1024 && is_indexed(*dimension)) {
      add_with({}, *dimension, kPastShortIndex);
    }
  }
  if (context != nullptr && longest(*context) > 1024 && contract_.forward == nullptr &&
      add_with(one_token, *context, kContext))
    lengthen_items(specs_.back());
}

}  // namespace kassay
