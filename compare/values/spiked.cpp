#include "compare/values/spiked.hpp"

#include <bit>
#include <set>

#include "contracts/contract/spikes.hpp"
#include "contracts/types/random.hpp"

namespace kassay {
namespace {

std::set<Size> spike_places(Size length, Random random) {
  const Size tile =
      Size{1} << random.between(0, std::bit_width(static_cast<std::uint64_t>(length)) - 1);
  // The last whole tile ends where a kernel's tail begins.
  const Size edge = tile * (random.chance(0.5) ? length / tile : random.between(1, length / tile));
  return {0,
          length - 1,
          edge - 1,
          std::min(edge, length - 1),
          random.between(0, length - 1),
          random.between(0, length - 1)};
}

// Calls visit(index) on the spikes of the axes from `axis` on. `line` is of the axes not summed.
void for_each_spike(const SummedShape& shape, const Random& line, std::size_t axis, Size index,
                    const std::function<void(Size)>& visit) {
  if (axis == shape.sizes.size()) return visit(index);
  const Size size = shape.sizes[axis];
  if (shape.along[axis].empty()) {
    for (Size at = 0; at < size; ++at)
      for_each_spike(shape, size > 1 ? line.branch(at) : line, axis + 1, index * size + at, visit);
    return;
  }
  for (const Size at : spike_places(size, line.branch(shape.along[axis])))
    for_each_spike(shape, line, axis + 1, index * size + at, visit);
}

}  // namespace

bool has_long_sum(const CaseSpec& spec) {
  constexpr Size kLong = 32;
  const auto is_long = [&](const std::string& name) { return spec.integer(name) >= kLong; };
  return std::ranges::any_of(names_of(spec.contract->dimensions), is_long) &&
         std::ranges::any_of(sums_of(*spec.contract, spec.settings), [&](const Sum& sum) {
           return std::ranges::any_of(sum.along, is_long);
         });
}

std::vector<std::string> spiked_inputs(const CaseSpec& spec) {
  std::vector<std::string> names;
  for (const Sum& sum : sums_of(*spec.contract, spec.settings))
    std::ranges::copy(sum.of, std::back_inserter(names));
  return names;
}

void plant_spikes(Case& subject) {
  const std::vector<Sum> sums = sums_of(*subject.contract, subject.settings);
  // An input is sparse along every sum that it is in. One that shares a sum follows it, or their
  // spikes would never meet.
  ByName<Sum> by_input;
  for (const Sum& sum : sums) {
    for (const std::string& name : sum.of) {
      by_input[name].neutral = sum.neutral;
      for (const Sum& other : sums) {
        if (std::ranges::find_first_of(other.of, sum.of) != other.of.end())
          std::ranges::copy(other.along, std::back_inserter(by_input[name].along));
      }
    }
  }
  for (const auto& [name, sum] : by_input) {
    if (!subject.tensors.contains(name) || subject.tensors.at(name).size() == 0) continue;
    const DType type = subject.slots.at(name).type;
    Tensor& tensor = subject.tensors.at(name);
    std::ranges::fill(tensor.values, round_to(type, sum.neutral));
    Random random = Random(subject.seed).branch("spikes").branch(name);
    for_each_spike(
        {*find_named(subject.contract->case_operands, name), subject.settings, sum.along},
        Random(subject.seed).branch("places"), 0, 0, [&](Size index) {
          const double size = 1 + random.uniform();
          tensor.values[index] = round_to(type, random.chance(0.5) ? size : -size);
        });
  }
}

}  // namespace kassay
