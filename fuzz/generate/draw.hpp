// Draws one spec that a candidate can be given.
#pragma once

#include "compare/candidate/candidate.hpp"
#include "contracts/types/random.hpp"

namespace kassay {

// How large a case may grow to meet `fixed` and `where`.
inline constexpr Size kMostForcedWork = Size{1} << 22U;
// The same for a case that the contract requires, such as a long context with a model's own heads.
inline constexpr Size kMostRequiredWork = Size{1} << 24U;
// Of an operand of a user's workload, or a case for a path that the launcher takes on nothing
// smaller.
inline constexpr Size kMostWorkOfAny = Size{1} << 26U;
// Of such a case that is a product, with far fewer elements.
inline constexpr Size kMostFollowedWork = Size{1} << 27U;

// What a case is for. Whatever it leaves open is drawn.
struct CaseConstraints {
  ByName<Size> sizes;
  Size most_work = 0;   // the other dimensions shrink until the case is within it
  Size least_size = 1;  // of the other dimensions, where the work allows
  std::optional<Data> data;
  ByName<Expression> parameters;     // unless the candidate has no say in them
  ByName<bool> presence;             // of optional operands, on the same terms
  std::optional<DType> second_type;  // its operands are then all present
  // For a case in which every instruction has work to do: most optional operands are there, few
  // masks and segments cut it short, and few values are exact.
  bool busy = false;
  bool bare = false;  // optional inputs are absent, so a kernel recomputes what they would tell it
  bool aligned = false;  // open sizes are whole vectors where they can be, and operands are packed
  Size most_forced_work = kMostForcedWork;
};

// In elements, of those that are present.
Size largest_operand(const CaseSpec& spec);

// With each optional operand present and each flag set, or with no optional input and no flag.
CaseConstraints with_every_option(const Contract& contract, CaseConstraints constraints, bool on);

// Sizes move to the nearest that `where` allows. None when no such case was found.
std::optional<CaseSpec> draw_spec(const Candidate& candidate, DType dtype,
                                  const CaseConstraints& constraints, Random random);

}  // namespace kassay
