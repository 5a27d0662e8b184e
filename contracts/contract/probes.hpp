// What can be learnt about an op of one's own by calling its reference.
#pragma once

#include <set>

#include "contracts/contract/contract.hpp"
#include "contracts/contract/values.hpp"

namespace kassay {

using Edit = std::function<double(const Operand&, double value)>;

// Neither positions, lengths nor other whole numbers.
inline bool holds_reals(const Operand& operand) {
  return !is_integer(operand.type.value_or(DType::f32));
}

// The reference's results after each real input has gone through `edit`.
Values<double> with_edited(const Contract& contract, const Values<double>& given, const Edit& edit);

// Those along which the op combines values: an output depends on more inputs when one of them
// grows. Where the op takes no case as small as the probe, all count.
std::set<std::string> summed_dimensions(const Contract& contract);

// A sum along each of `summed`, if some value of some inputs is no term of it, with the parameters
// of `settings`. None unless that holds for all.
std::vector<Sum> find_sums(const Contract& contract, const std::set<std::string>& summed,
                           const Scope& settings);

}  // namespace kassay
