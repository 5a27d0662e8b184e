// The values of a stretched case, and which of its outputs the small case speaks for.
#pragma once

#include "compare/checks/expectation.hpp"
#include "compare/large/large_case.hpp"

namespace kassay {

// What the items between the small case's hold. With `cycle` they repeat its items, and their
// outputs repeat too, so that whatever a sample of the blocks writes can be judged.
enum class Filler { zeros, first_item, cycle };

struct Spread {
  CaseSpec spec;  // with all the items
  Size count = 0;
  std::vector<Size> positions;
  Filler filler = Filler::zeros;
  ByName<Tensor> tensors;  // the small case's, with indices that point at the positions

  [[nodiscard]] Size items() const { return std::ssize(positions); }
  // The place in the stretched operand of an element of the small one.
  [[nodiscard]] Size place_of(Size index, const std::optional<ItemLayout>& layout) const;
  // How many of the small case's items the filler repeats. It is odd, so an offset that wraps at a
  // power of two lands on other values.
  [[nodiscard]] Size period() const { return filler == Filler::cycle ? items() - 1 : 1; }
  // The item of the small case that a filler item repeats. It is not for zeros.
  [[nodiscard]] Size repeated_item(Size item) const { return item % period(); }
  // The element of the small operand that lies, or is repeated, at a place. It is not for zeros.
  [[nodiscard]] Size index_at(Size place, const std::optional<ItemLayout>& layout) const;
};

// Throws an InputError when an index does not fit its type.
Spread spread_out(const LargeCase& large, const Case& small, Size count,
                  std::vector<Size> positions, Filler filler);

struct Sampling {
  Filler filler = Filler::zeros;
  std::vector<std::string> outputs;  // that stretching leaves as they are, at the positions
};

// No contract says what stretching does, so the reference is asked, on a case that is stretched
// only a little. There is no output when each changes, or no filler is in the candidate's domain.
Sampling find_sampling(const LargeCase& large, const Case& small, const Candidate& candidate,
                       const std::vector<Filler>& fillers);

}  // namespace kassay
