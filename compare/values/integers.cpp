#include "compare/values/integers.hpp"

#include <algorithm>
#include <unordered_map>

namespace kassay {
namespace {

// Neighbours differ, or a batch of two would often hide a kernel that reads another item's length.
Tensor draw_lengths(const Shape& shape, Size longest, DType type, bool beyond, Random random) {
  Tensor tensor(shape);
  Size before = -1;
  for (double& value : tensor.values) {
    const Size any = random.between(0, longest);
    const Size excess =
        beyond ? random.pick(std::array<Size, 2>{longest + 1, 0xffffffff}) : longest;
    const std::array<Size, 8> lengths{
        0,     std::min<Size>(1, longest), std::max<Size>(longest - 1, 0), longest, any, any, any,
        excess};
    Size length = random.pick(lengths);
    if (std::min(length, longest) == before)
      length = (before + 1 + any % std::max<Size>(longest, 1)) % (longest + 1);
    before = std::min(length, longest);
    value = round_to(type, static_cast<double>(length));
  }
  return tensor;
}

// Empty items come first, last and in between, and others end on and beside the edges of tiles.
Tensor draw_offsets(const Shape& shape, Size total, Data data, Random& random) {
  Tensor tensor(shape);
  const Size items = tensor.size() - 1;
  const double empty = data == Data::normal && random.chance(0.5) ? 0 : 0.2;
  Size offset = 0;
  for (Size item = 0; item < items; ++item) {
    tensor.values[item] = static_cast<double>(offset);
    const Size share = (total - offset) / (items - item);
    const Size edge = (Size{8} << random.between(0, 3)) + random.between(-1, 1);
    const Size any = random.between(1, 2 * share + 1);
    // With more items than rows, the rows still reach the later items.
    if (share == 0 && random.between(0, items - item - 1) >= total - offset) continue;
    if (!random.chance(empty))
      offset = std::min(total, offset + (edge <= 2 * share && random.chance(0.4) ? edge : any));
  }
  tensor.values[items] = static_cast<double>(items > 0 ? total : 0);
  return tensor;
}

void disorder(Tensor& offsets, Size total, Random& random) {
  for (double& value : offsets.values) {
    const std::array<Size, 6> wrong{
        random.between(0, total), random.between(0, total), 0, total + 1, 0x80000000, 0xffffffff};
    if (random.chance(0.4)) value = static_cast<double>(random.pick(wrong));
  }
}

// Normal data spreads them evenly, as a benchmark wants. Other kinds pile them up or sort them.
Tensor draw_indices(const Shape& shape, Size last, bool distinct, Data data, Random random) {
  Tensor tensor(shape);
  const std::span<double> values(tensor.values);
  if (values.empty()) return tensor;
  if (distinct) {
    // The first steps of a shuffle of 0 to `last`, which remembers only what it moved.
    std::unordered_map<Size, Size> moved;
    const auto at = [&](Size place) { return moved.try_emplace(place, place).first->second; };
    for (Size index = 0; index < tensor.size(); ++index) {
      const Size other = index == 0 ? last : random.between(index, last);
      values[index] = static_cast<double>(at(other));
      moved[other] = at(index);
    }
  } else {
    const Size kinds = data == Data::normal ? 0 : random.pick(std::array<Size, 4>{0, 1, 3, 8});
    const Random few = random.branch("few");
    for (double& value : values) {
      value =
          static_cast<double>(kinds == 0 ? random.between(0, last)
                                         : few.branch(random.between(1, kinds)).between(0, last));
    }
    if (kinds != 1) {
      for (const Size edge : {Size{0}, last})
        values[random.between(0, tensor.size() - 1)] = static_cast<double>(edge);
    }
  }
  if (data != Data::normal && random.chance(0.25)) std::ranges::sort(values);
  return tensor;
}

void plant_strays(Tensor& indices, Size last, Random random) {
  const std::array<Size, 4> strays{last + 1, last + 2, 0x80000000, 0xffffffff};
  for (double& value : indices.values) {
    if (random.chance(0.2)) value = round_to(DType::u32, static_cast<double>(random.pick(strays)));
  }
}

}  // namespace

Tensor draw_integers(const CaseSpec& spec, const Operand& operand, bool beyond, Random random) {
  const Shape shape = spec.shape(operand.name);
  const DType type = spec.slots.at(operand.name).type;
  const Size longest = operand.longest->integer(spec.settings);
  if (operand.content == Operand::Content::lengths)
    return draw_lengths(shape, longest, type, beyond, random);
  if (operand.content == Operand::Content::offsets) {
    Tensor offsets = draw_offsets(shape, longest, spec.data, random);
    if (beyond &&
        (spec.data == Data::outliers || (spec.data != Data::normal && random.chance(0.2))))
      disorder(offsets, longest, random);
    round_each(type, offsets.values);
    return offsets;
  }
  Tensor indices = draw_indices(
      shape, longest, operand.content == Operand::Content::distinct_indices, spec.data, random);
  const bool strays = beyond && spec.data != Data::normal && random.branch("strays").chance(0.4);
  if (strays) plant_strays(indices, longest, random);
  if (operand.least_integer() < 0 && (strays || operand.may_be_none)) {
    Random nones = random.branch("nones");
    for (double& index : indices.values) index = nones.chance(0.15) ? -1 : index;
  }
  const std::optional<double> extra = spec.contract->extra_index(operand, spec.settings);
  if (extra && round_to(type, *extra) == *extra) {
    Random extras = random.branch("extras");
    const double share = extras.chance(0.1) ? 1 : 0.25;
    for (double& index : indices.values) index = extras.chance(share) ? *extra : index;
  }
  round_each(type, indices.values);
  return indices;
}

void push_out_of_range(Case& subject, const Operand& operand, Random random) {
  Tensor& tensor = subject.tensors.at(operand.name);
  const DType type = subject.slots.at(operand.name).type;
  const Size longest = operand.longest->integer(subject.settings);
  if (operand.content == Operand::Content::offsets) {
    disorder(tensor, longest, random);
    return round_each(type, tensor.values);
  }
  const double huge = round_to(type, 0x7fffffff);
  const bool has_all_ones =
      operand.holds_indices() &&
      (info(type).kind == DTypeInfo::Kind::signed_integer || info(type).largest >= kAllOnes);
  const std::array strays{round_to(type, static_cast<double>(longest + 1)), huge,
                          has_all_ones ? kAllOnes : huge};
  const Size surely = random.between(0, std::max<Size>(tensor.size() - 1, 0));
  for (Size index = 0; index < tensor.size(); ++index) {
    const double stray = random.pick(strays);
    if ((index == surely || random.chance(0.2)) && stray > static_cast<double>(longest))
      tensor.values[index] = stray;
  }
}

}  // namespace kassay
