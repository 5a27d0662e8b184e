#include "compare/values/items.hpp"

namespace kassay {
namespace {

bool is_kind(const CaseSpec& spec, const std::string& name, Parameter::Kind kind) {
  const Parameter* parameter = find_named(spec.contract->case_parameters, name);
  return parameter != nullptr && parameter->kind == kind;
}

// Whether a size names the dimension, itself or through derived settings.
bool follows(const CaseSpec& spec, const Expression& size, const std::string& dimension) {
  return std::ranges::any_of(size.names(), [&](const std::string& name) {
    return name == dimension ||
           (is_kind(spec, name, Parameter::Kind::derived) &&
            follows(spec, find_named(spec.contract->case_parameters, name)->fallback, dimension));
  });
}

// The settings, had the dimension another size.
Scope with(const CaseSpec& spec, const std::string& dimension, Size size) {
  Scope settings = spec.settings;
  settings[dimension] = size;
  for (const Parameter& parameter : spec.contract->case_parameters) {
    if (parameter.kind == Parameter::Kind::derived)
      settings[parameter.name] = parameter.fallback.evaluate(settings);
  }
  return settings;
}

}  // namespace

bool are_in_order(std::span<const double> offsets, Size total) {
  return offsets.front() == 0 && offsets.back() == static_cast<double>(total) &&
         std::ranges::is_sorted(offsets);
}

Size ItemAxis::item_of(Size index) const {
  const Size entry = index / stride % size;
  if (offsets.empty()) return entry / length * shared;
  return std::ranges::upper_bound(offsets, static_cast<double>(entry)) - offsets.begin() - 1;
}

std::pair<Size, Size> ItemAxis::run_of(Size item) const {
  if (!offsets.empty()) return {offsets[item], offsets[item + 1] - offsets[item]};
  const Size entry = item / shared * length;
  return {entry, std::min(length, size - entry)};
}

Items::Items(const Case& subject, const Independence& independence, Size together)
    : subject_(subject),
      dimension_(independence.dimension),
      extent_(subject.integer(dimension_)),
      length_(std::min(
          together * (independence.segment.empty() ? 1 : subject.integer(independence.segment)),
          std::max<Size>(extent_, 1))) {
  if (!independence.exists.holds(subject.settings)) extent_ = 0;
  for (const Operand* operand : subject.present()) {
    if (operand->content != Operand::Content::offsets ||
        !follows(subject, operand->axes(subject.settings).front(), dimension_))
      continue;
    offsets_.push_back(operand);
    if (!are_in_order(subject.tensors.at(operand->name).values,
                      operand->longest->integer(subject.settings)))
      extent_ = 0;
  }
}

Scope Items::sizes_of(Size item) const {
  Scope sizes{{dimension_, std::min(length_, extent_ - item * length_)}};
  for (const Operand* offsets : offsets_)
    sizes[offsets->longest->text()] = static_cast<Size>(values_of(offsets->name, item).back());
  return sizes;
}

Case Items::alone(const Candidate& candidate, Size item) const {
  Case part{static_cast<const CaseSpec&>(subject_)};
  for (const auto& [name, size] : sizes_of(item)) part.settings[name] = size;
  candidate.restore_defaults(part);
  for (const auto& [name, tensor] : subject_.tensors) {
    Tensor& own = part.tensors[name];
    own.shape = part.shape(name);
    own.values = values_of(name, item);
  }
  return part;
}

Storage<double> Items::values_of(const std::string& operand, Size item) const {
  const Storage<double>& all = subject_.tensors.at(operand).values;
  if (std::ranges::count(offsets_, operand, &Operand::name) > 0)
    return {0.0, all[item + 1] - all[item]};
  const auto axis = axis_of(operand);
  return axis ? slice(*axis, all, item) : all;
}

std::optional<ItemAxis> Items::axis_of(const std::string& operand) const {
  const Operand& found = *find_named(subject_.contract->case_operands, operand);
  const std::vector<Expression>& axes = found.axes(subject_.settings);
  const Shape shape = found.shape(subject_.settings);
  Size stride = 1;
  for (std::size_t axis = axes.size(); axis-- > 0; stride *= shape[axis]) {
    for (const Operand* offsets : offsets_) {
      if (axes[axis].text() != offsets->longest->text()) continue;
      return ItemAxis{.size = shape[axis],
                      .stride = stride,
                      .offsets = subject_.tensors.at(offsets->name).values};
    }
    if (!follows(subject_, axes[axis], dimension_)) continue;
    const Size length = axes[axis].integer(with(subject_, dimension_, length_));
    // Where an item is one position, an axis with a second name counts segments of them.
    const std::vector<std::string> names = axes[axis].names();
    const bool counts_segments = length_ == 1 && names.size() > 1 &&
                                 is_kind(subject_, names.back(), Parameter::Kind::segment);
    // An axis with entries of no item, as a cache has in its prefix, counts as shared.
    if (!counts_segments &&
        axes[axis].integer(with(subject_, dimension_, 2 * length_)) != 2 * length)
      return std::nullopt;
    return ItemAxis{shape[axis], stride, length,
                    counts_segments ? subject_.integer(names.back()) : 1};
  }
  return std::nullopt;
}

}  // namespace kassay
