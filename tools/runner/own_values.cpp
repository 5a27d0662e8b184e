#include "tools/runner/own_values.hpp"

#include <cmath>
#include <numeric>
#include <span>

#include "contracts/contract/probes.hpp"
#include "contracts/contract/spikes.hpp"
#include "contracts/types/random.hpp"

namespace kassay {
namespace {

bool is_ranged(const Operand& operand) {
  return operand.is_input() && !operand.holds_integers() && operand.range;
}

// Padding leaves whole tiles of a row masked. Either value may be the one that masks, so the rows
// take turns at which comes first.
void arrange_padding(Tensor& mask, Random& random) {
  const Size cols = mask.shape.empty() ? 0 : mask.shape.back();
  for (Size row = 0; cols > 1 && row < row_count(mask.shape); ++row) {
    const Size cut = random.between(std::max<Size>(cols / 3, 1), 2 * cols / 3);
    for (Size col = 0; col < cols; ++col)
      mask.values[row * cols + col] = (col < cut) == (row % 2 == 0) ? 0 : 1;
  }
}

void arrange_within(const Operand& operand, Tensor& tensor, Data data, Random& random) {
  const auto [low, high] = operand.range.value_or(Interval{});
  if (!holds_reals(operand)) {
    for (double& value : tensor.values)
      value = static_cast<double>(
          random.between(std::llround(std::ceil(low)), std::llround(std::floor(high))));
    if (low == 0 && high == 1 && (data == Data::positive || data == Data::outliers))
      arrange_padding(tensor, random);
  } else if (data == Data::positive || data == Data::negative) {
    // Near an end of its range, a decay lets a state last for hundreds of steps.
    constexpr double kShare = 1.0 / 256;
    const double end = data == Data::positive ? high : low;
    for (double& value : tensor.values) value = end + (value - end) * kShare;
  }
}

bool is_log_decay(const Operand& operand) {
  return is_ranged(operand) && operand.range.value_or(Interval{}).high <= 0;
}

// The first 128 tokens have strong gates at random, on the edges of tiles of 16. Each later 128 has
// just one, at its start and at its end in turn, since a second would hide what is carried through
// it. Those are edges of every smaller tile too.
bool is_strong_gate(Size step, bool is_decay, Random& random) {
  constexpr Size kLeastTile = 16;
  constexpr Size kTile = 128;
  if (step < kTile) return (step + 1) % kLeastTile < 2 && random.chance(0.5);
  return is_decay && (step % (2 * kTile) == kTile || (step + 1) % (2 * kTile) == kTile);
}

// Gates at which a state outlasts a tile, with strong ones on the edges of tiles. A logarithm of a
// decay is weak at its upper end. Another gate may be so at either: sparse values have the lower,
// and integers the upper.
void arrange_weak_gates(const Operand& operand, const Values<double>& values,
                        const std::string& sequence, Data data, bool is_decay, Random& random) {
  constexpr double kWeakShare = 1.0 / 256;
  const SummedShape shape(operand, values.scope(), {sequence});
  const auto axis = std::ranges::find(shape.along, sequence) - shape.along.begin();
  const auto [low, high] = operand.range.value_or(Interval{});
  if (axis == std::ssize(shape.along)) {
    // It may scale the gates, as Mamba's A does, and at an end of its range it would hide them.
    for (Size index = 0; double& value : values.tensor(operand.name).values) {
      if (std::isfinite(high - low)) value = high - (high - low) / (index++ % 2 == 0 ? 2 : 8);
    }
    return;
  }
  const Size length = shape.sizes[axis];
  const Size stride =
      std::reduce(shape.sizes.begin() + axis + 1, shape.sizes.end(), Size{1}, std::multiplies());
  const bool from_top = is_log_decay(operand) || data == Data::integers;
  if (!std::isfinite(from_top ? high : low)) return;
  for (Size index = 0; double& value : values.tensor(operand.name).values) {
    const bool is_strong = is_strong_gate(index++ / stride % length, is_decay, random);
    const double share = is_strong ? (1 + random.uniform()) / 2 : kWeakShare * random.uniform();
    const double distance = std::min(high - low, 1.0) * share;
    value = from_top ? high - distance : low + distance;
  }
}

void keep_rows_live(const std::vector<Operand>& operands, const Operand& masked,
                    const Values<double>& values) {
  Tensor& logits = values.tensor(masked.name);
  const Size cols = logits.shape.back();
  const Size rows = cols > 0 ? row_count(logits.shape) : 0;
  for (Size row = 0; row < rows; ++row) {
    const auto line = std::span(logits.values).subspan(row * cols, cols);
    Size live = cols - 1;
    while (live >= 0 && std::isinf(line[live])) --live;
    if (live < 0) {
      live = cols - 1;
      line[live] = 0;
    }
    for (const Operand& operand : operands) {
      if (!operand.is_input() || !operand.holds_indices()) continue;
      Tensor& targets = values.tensor(operand.name);
      if (targets.size() != rows || operand.longest->integer(values.scope()) != cols - 1) continue;
      double& target = targets.values[row];
      if (target >= 0 && target < static_cast<double>(cols) &&
          std::isinf(line[static_cast<Size>(target)]))
        target = static_cast<double>(live);
    }
  }
}

}  // namespace

void shape_values(Contract& contract) {
  const std::vector<Operand>& operands = contract.operands;
  if (std::ranges::any_of(operands, is_ranged)) {
    contract.arrange = [operands, dimensions = contract.dimensions](Values<double>& values,
                                                                    Data data, Random& random) {
      constexpr Size kTwoTiles = 256;
      const auto is_long = [&](const Dimension& dimension) {
        return dimension.costly && values.integer(dimension.name) > kTwoTiles;
      };
      const auto sequence = std::ranges::find_if(dimensions, is_long);
      // A long sequence of ordinary values shows little unless what it carries lasts.
      if (data == Data::normal && sequence != dimensions.end()) data = Data::positive;
      for (const Operand& operand : operands) {
        if (!is_ranged(operand)) continue;
        arrange_within(operand, values.tensor(operand.name), data, random);
        if (sequence == dimensions.end() || !holds_reals(operand) ||
            (data != Data::sparse && data != Data::integers))
          continue;
        const auto decays_along = [&](const Operand& one) {
          return is_log_decay(one) &&
                 contains(SummedShape(one, values.scope(), {sequence->name}).along, sequence->name);
        };
        const bool is_decay = is_log_decay(operand) || std::ranges::none_of(operands, decays_along);
        arrange_weak_gates(operand, values, sequence->name, data, is_decay, random);
      }
    };
  }
  // A backward has the domain of its forward.
  if (contract.forward != nullptr ||
      std::ranges::count(operands, Operand::Content::logits, &Operand::content) == 0)
    return;
  contract.domain = {"live_rows", "each row, and each target, has a finite logit",
                     [operands](Values<double>& values) {
                       for (const Operand& operand : operands) {
                         if (operand.content == Operand::Content::logits)
                           keep_rows_live(operands, operand, values);
                       }
                     }};
}

void arrange_for_autograd(Contract& backward) {
  std::vector<std::string> outputs;
  for (const Operand& operand : backward.forward->operands) {
    if (operand.is_output() && backward.operand("d" + operand.name) != nullptr)
      outputs.push_back(operand.name);
  }
  backward.arrange = [outputs, ways = backward.parameter(kAutograd)->choices,
                      others = backward.arrange](Values<double>& values, Data data,
                                                 Random& random) {
    if (others) others(values, data, random);
    const std::string& way = ways.at(values.integer(kAutograd));
    for (const std::string& name : outputs) {
      if (way == "summed" || way == name + "_unused")
        std::ranges::fill(values.tensor("d" + name).values, way == "summed" ? 1 : 0);
    }
  };
}

void put_spikes_along_longest(Contract& contract) {
  constexpr Size kLong = 256;
  contract.sums.list = [operands = contract.operands,
                        dimensions = names_of(contract.dimensions)](const Scope& settings) {
    const auto size = [&](const std::string& name) { return std::get<Size>(settings.at(name)); };
    const std::string longest = std::ranges::max(dimensions, {}, size);
    if (size(longest) < kLong) return std::vector<Sum>();
    for (const Operand& operand : operands) {
      if (!operand.is_input() || !holds_reals(operand) || operand.range || operand.optional)
        continue;
      const SummedShape shape(operand, settings, {longest});
      if (!contains(shape.along, longest)) continue;
      const bool is_softmax =
          operand.content == Operand::Content::logits && shape.along.back() == longest;
      return std::vector<Sum>{{{longest}, {operand.name}, is_softmax ? kNeutralLogit : 0}};
    }
    return std::vector<Sum>();
  };
}

}  // namespace kassay
