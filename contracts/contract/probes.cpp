#include "contracts/contract/probes.hpp"

#include <cmath>

#include "contracts/contract/spikes.hpp"
#include "contracts/types/random.hpp"

namespace kassay {
namespace {

bool takes(const Contract& contract, const Scope& sizes) {
  constexpr Size kMostElements = 4096;
  const auto is_small = [&](const Operand& operand) {
    return element_count(operand.shape(sizes)) <= kMostElements;
  };
  return std::ranges::all_of(contract.operands, is_small) &&
         std::ranges::all_of(contract.needs,
                             [&](const Expression& need) { return need.holds(sizes); }) &&
         (!contract.defined_at || contract.defined_at(sizes));
}

// The most inputs that any one output element depends on, at these sizes.
Size fan_in(const Contract& contract, Scope sizes) {
  for (const Parameter& parameter : contract.parameters)
    sizes[parameter.name] = parameter.fallback.evaluate(sizes);
  Values<double> blank(sizes);
  Size inputs = 0;
  for (const Operand& operand : contract.operands) {
    // Lengths are whole, and indices all the same, so that sums are as long as can be.
    blank.own(operand.name,
              Tensor(operand.shape(sizes), operand.longest ? operand.longest->integer(sizes) : 0));
    if (operand.is_input() && holds_reals(operand)) inputs += blank.tensor(operand.name).size();
  }
  const auto with_one_moved = [&](Size moved) {
    Random random(0);
    return with_edited(
        contract, blank, [&, index = Size{0}](const Operand& operand, double) mutable {
          const double share = random.uniform() * (index++ == moved ? 0.99 : 1);
          return operand.range
                     ? std::lerp(operand.range->low,
                                 std::min(operand.range->high, operand.range->low + 2), share)
                     : 0.5 + share;
        });
  };
  const Values<double> still = with_one_moved(-1);
  std::map<std::pair<const Operand*, Size>, Size> counts;
  Size most = 0;
  for (Size moved = 0; moved < inputs; ++moved) {
    const Values<double> values = with_one_moved(moved);
    for (const Operand& operand : contract.operands) {
      const Tensor& now = values.tensor(operand.name);
      for (Size index = 0; operand.is_output() && index < now.size(); ++index) {
        if (now.values[index] != still.tensor(operand.name).values[index])
          most = std::max(most, ++counts[{&operand, index}]);
      }
    }
  }
  return most;
}

// Calls visit(index, key) on each element. The key is the same for one place at any length of the
// summed axis, and is none from `kept` on.
template <class Visit>
void for_each_place(const SummedShape& shape, Size kept, Visit visit) {
  for (Size index = 0; index < element_count(shape.sizes); ++index) {
    std::optional<Size> key = 0;
    Size rest = index;
    for (std::size_t axis = shape.sizes.size(); axis-- > 0 && key; rest /= shape.sizes[axis]) {
      const Size length = shape.along[axis].empty() ? shape.sizes[axis] : kept;
      const Size at = rest % shape.sizes[axis];
      key = at < length ? std::optional(*key * length + at) : std::nullopt;
    }
    visit(index, key);
  }
}

// The results at the first `kept` positions, where the sum's inputs are neutral at all others.
ByName<std::map<Size, double>> padded_results(const Contract& contract, const Sum& sum,
                                              const Scope& sizes, Size kept) {
  Values<double> values(sizes);
  for (const Operand& operand : contract.operands) {
    Tensor tensor(operand.shape(sizes), 0);
    const Random random = Random(0).branch(operand.name);
    for_each_place({operand, sizes, sum.along}, kept, [&](Size index, std::optional<Size> key) {
      double& value = tensor.values[index];
      if (operand.is_output()) return;
      if (operand.holds_integers()) {
        value = operand.holds_indices() ? 0 : as_real(operand.longest.value().evaluate(sizes));
      } else if (!key && contains(sum.of, operand.name)) {
        value = sum.neutral;
      } else {
        const double share = random.branch(key.value_or(index)).uniform();
        value =
            operand.range ? std::lerp(operand.range->low, operand.range->high, share) : 1 + share;
        if (!holds_reals(operand)) value = std::round(value);
      }
    });
    values.own(operand.name, std::move(tensor));
  }
  contract.reference(values);
  ByName<std::map<Size, double>> results;
  for (const Operand& operand : contract.operands) {
    if (!operand.is_output()) continue;
    for_each_place({operand, sizes, sum.along}, kept, [&](Size index, std::optional<Size> key) {
      if (key) results[operand.name][*key] = values.tensor(operand.name).values[index];
    });
  }
  return results;
}

// Doubling the length with what is no term leaves a sum as it is. A mean and its root change by a
// power of √2, up to an eps.
bool is_neutral(const Contract& contract, const Sum& sum, Scope sizes) {
  constexpr double kTolerance = 1e-4;
  const std::string& dimension = sum.along.front();
  const Size kept = std::get<Size>(sizes.at(dimension));
  Scope doubled = sizes;
  doubled[dimension] = 2 * kept;
  if (!takes(contract, sizes) || !takes(contract, doubled)) return false;
  const auto before = padded_results(contract, sum, sizes, kept);
  const auto after = padded_results(contract, sum, doubled, kept);
  return std::ranges::all_of(before, [&](const auto& output) {
    const std::map<Size, double>& now = after.at(output.first);
    std::set<long> powers;
    for (const auto& [key, value] : output.second) {
      if (now.size() != output.second.size()) return false;
      if (value == 0 && now.at(key) == 0) continue;
      const double power = 2 * std::log2(now.at(key) / value);
      if (!(std::abs(power - std::round(power)) < kTolerance)) return false;
      powers.insert(std::lround(power));
    }
    return powers.size() <= 1;
  });
}

// The real inputs that have the dimension: each alone, and then those of one shape together.
std::vector<std::vector<std::string>> groups_along(const Contract& contract,
                                                   const std::string& dimension,
                                                   const Scope& sizes) {
  std::map<std::vector<std::string>, std::vector<std::string>> by_shape;
  std::vector<std::vector<std::string>> groups;
  for (const Operand& operand : contract.operands) {
    if (!operand.is_input() || !holds_reals(operand) || operand.range ||
        !contains(SummedShape(operand, sizes, {dimension}).along, dimension))
      continue;
    std::vector<std::string> axes;
    for (const Expression& axis : operand.axes(sizes)) axes.push_back(axis.text());
    by_shape[axes].push_back(operand.name);
    groups.push_back({operand.name});
  }
  for (const auto& [axes, names] : by_shape) {
    if (names.size() > 1) groups.push_back(names);
  }
  return groups;
}

}  // namespace

Values<double> with_edited(const Contract& contract, const Values<double>& given,
                           const Edit& edit) {
  Values<double> values(given.scope());
  for (const Operand& operand : contract.operands) {
    Tensor tensor = given.tensor(operand.name);
    if (operand.is_input() && holds_reals(operand)) {
      for (double& value : tensor.values) {
        value = edit(operand, value);
        if (operand.range) value = std::clamp(value, operand.range->low, operand.range->high);
      }
    }
    values.own(operand.name, std::move(tensor));
  }
  contract.reference(values);
  return values;
}

std::set<std::string> summed_dimensions(const Contract& contract) {
  Scope small;
  for (const Dimension& dimension : contract.dimensions)
    small[dimension.name] = dimension.at_least(2);
  for (const Parameter& parameter : contract.parameters)
    small[parameter.name] = parameter.fallback.evaluate(small);
  const Size least = takes(contract, small) ? fan_in(contract, small) : -1;
  std::set<std::string> summed;
  for (const Dimension& dimension : contract.dimensions) {
    Scope grown = small;
    grown[dimension.name] = 2 * dimension.at_least(2);
    if (least < 0 || !takes(contract, grown) || fan_in(contract, grown) > least)
      summed.insert(dimension.name);
  }
  return summed;
}

std::vector<Sum> find_sums(const Contract& contract, const std::set<std::string>& summed,
                           const Scope& settings) {
  Scope small = settings;
  for (const Dimension& dimension : contract.dimensions)
    small[dimension.name] = dimension.at_least(3);
  std::vector<Sum> sums;
  for (const std::string& dimension : summed) {
    const std::size_t before = sums.size();
    for (const std::vector<std::string>& inputs : groups_along(contract, dimension, small)) {
      for (const double neutral : {0.0, kNeutralLogit}) {
        if (const Sum sum{{dimension}, inputs, neutral};
            sums.size() == before && is_neutral(contract, sum, small))
          sums.push_back(sum);
      }
    }
    if (sums.size() == before) return {};
  }
  return sums;
}

}  // namespace kassay
