// A large case is a small one, stretched along one dimension: the small case's items lie at chosen
// positions, with filler between them. The host holds only the small case.
#pragma once

#include "compare/candidate/candidate.hpp"

namespace kassay {

// A packed operand, as `outer` sequences of all the items, each item `run` elements long.
struct ItemLayout {
  Size outer = 1;
  Size run = 1;
};

class LargeCase {
 public:
  static constexpr Size kUsualItems = 32;

  // `items` are those of the small case: an even number.
  LargeCase(const Candidate& candidate, CaseSpec spec, std::string dimension, Size item_length,
            Size items = kUsualItems)
      : candidate_(&candidate),
        spec_(std::move(spec)),
        dimension_(std::move(dimension)),
        item_length_(item_length),
        items_(items) {}

  [[nodiscard]] Size items() const { return items_; }
  [[nodiscard]] CaseSpec small() const { return with_items(items_); }

  // The others may be asked only if this holds.
  [[nodiscard]] bool grows_evenly() const;
  [[nodiscard]] CaseSpec with_items(Size count) const;
  // None for an operand that does not grow.
  [[nodiscard]] std::optional<ItemLayout> layout(const std::string& operand) const;
  // How many values an index has for each item; 0 for an operand that does not point at items.
  [[nodiscard]] Size indices_per_item(const Operand& operand) const;

  // A number of items that takes an operand past `elements`, if the candidate accepts one.
  [[nodiscard]] std::optional<Size> items_past(Size elements) const;
  // Where the small case's items go: first, last, on and beside each element and byte at which a
  // signed or unsigned offset overflows, and at random. Ascending.
  [[nodiscard]] std::vector<Size> positions(Size count, int bits) const;

 private:
  const Candidate* candidate_;
  CaseSpec spec_;
  std::string dimension_;
  Size item_length_;  // a segment, where the op has those
  Size items_;
};

}  // namespace kassay
