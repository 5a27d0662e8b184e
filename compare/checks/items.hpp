// The independent items of a case, and where each operand's elements fall among them.
#pragma once

#include <optional>

#include "compare/case/case.hpp"

namespace kassay {

// The axis of an operand that runs along the items.
struct ItemAxis {
  Size size = 0;
  Size stride = 1;  // in a packed tensor
  Size length = 1;  // entries that a whole item has
  Size shared = 1;  // items that have the same entries: `seg` rows, for a per-segment operand

  // The first item that an element belongs to.
  [[nodiscard]] Size item_of(Size index) const { return index / stride % size / length * shared; }
};

class Items {
 public:
  Items(const Recipe& recipe, const Independence& independence);

  [[nodiscard]] Size length() const { return length_; }
  [[nodiscard]] Size count() const { return (extent_ + length_ - 1) / length_; }
  // None for an operand that all items share.
  [[nodiscard]] std::optional<ItemAxis> axis_of(const std::string& operand) const;

  // The part of a tensor that belongs to one item.
  template <class Element>
  Storage<Element> slice(const ItemAxis& axis, const Storage<Element>& all, Size item,
                         Size width = 1) const {
    const Size entry = item / axis.shared * axis.length;
    const Size first = entry * axis.stride * width;
    const Size count = std::min(axis.length, axis.size - entry) * axis.stride * width;
    Storage<Element> part;
    for (Size start = first; start < std::ssize(all); start += axis.size * axis.stride * width) {
      part.insert(part.end(), all.begin() + start, all.begin() + start + count);
    }
    return part;
  }
  [[nodiscard]] Size extent_of(Size item) const {
    return std::min(length_, extent_ - item * length_);
  }

 private:
  const Recipe& recipe_;
  std::string dimension_;
  Size extent_;
  Size length_;
};

}  // namespace kassay
