// The independent items of a case, and where each operand's elements fall among them.
#pragma once

#include <optional>
#include <span>

#include "compare/candidate/candidate.hpp"

namespace kassay {

// Whether offsets start at 0, never decrease, and end at `total`.
bool are_in_order(std::span<const double> offsets, Size total);

// The axis of an operand that runs along the items.
struct ItemAxis {
  Size size = 0;
  Size stride = 1;  // in a packed tensor
  Size length = 1;  // entries that a whole item has
  Size shared = 1;  // items that have the same entries: `seg` rows, for a per-segment operand
  std::span<const double> offsets;  // for an axis that they cut, in place of `length`

  // The first item that an element belongs to.
  [[nodiscard]] Size item_of(Size index) const;
  // Where an item's entries begin, and how many it has.
  [[nodiscard]] std::pair<Size, Size> run_of(Size item) const;
};

class Items {
 public:
  // With `together`, so many count as one. That does not go with offsets.
  Items(const Case& subject, const Independence& independence, Size together = 1);

  // None where offsets are out of order, or the settings leave no items independent.
  [[nodiscard]] Size count() const { return (extent_ + length_ - 1) / length_; }
  // None for an operand that all items share.
  [[nodiscard]] std::optional<ItemAxis> axis_of(const std::string& operand) const;

  // The part of a tensor that belongs to one item.
  template <class Element>
  Storage<Element> slice(const ItemAxis& axis, const Storage<Element>& all, Size item,
                         Size width = 1) const {
    const auto [entry, entries] = axis.run_of(item);
    const Size first = entry * axis.stride * width;
    const Size count = entries * axis.stride * width;
    Storage<Element> part;
    for (Size start = first; start < std::ssize(all); start += axis.size * axis.stride * width) {
      part.insert(part.end(), all.begin() + start, all.begin() + start + count);
    }
    return part;
  }
  // The settings that differ for one item on its own.
  [[nodiscard]] Scope sizes_of(Size item) const;
  [[nodiscard]] bool has_offsets() const { return !offsets_.empty(); }
  // The case that has only that item.
  [[nodiscard]] Case alone(const Candidate& candidate, Size item) const;
  // An operand's values for one item on its own.
  [[nodiscard]] Storage<double> values_of(const std::string& operand, Size item) const;

 private:
  const Case& subject_;
  std::string dimension_;
  Size extent_;
  Size length_;
  std::vector<const Operand*> offsets_;  // those that the case has for these items
};

}  // namespace kassay
