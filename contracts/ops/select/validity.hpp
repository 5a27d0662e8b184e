// What the ops that choose positions ask of them.
#pragma once

#include <fmt/format.h>

#include "contracts/contract/vocabulary.hpp"
#include "reference/select/moe.hpp"

namespace kassay::ops {

using reference::Index;
using Table = reference::Array<double>;

inline OperandWords positions(const char* name, const char* shape) {
  return out(name, shape).stored_as(DType::i32);
}

// Which of `count` positions a row of k names. It is empty, and the criteria have failed, unless
// they are distinct and in range.
inline std::vector<bool> chosen_in(Criteria& criteria, const char* output, Index r, Index k,
                                   Index count) {
  const Tensor& got = criteria.got.tensor(output);
  std::vector<bool> chosen(count);
  for (Index place = r * k; place < (r + 1) * k; ++place) {
    const double index = got.values[place];
    const bool exists = reference::is_below(index, count);
    if (!exists || chosen[static_cast<Index>(index)]) {
      criteria.fail(fmt::format(
          "{}{} is {}, which is {}", output, position(got.shape, place), index,
          exists ? "chosen twice in its row" : fmt::format("not from 0 to {}", count - 1)));
      return {};
    }
    chosen[static_cast<Index>(index)] = true;
  }
  return chosen;
}

}  // namespace kassay::ops
