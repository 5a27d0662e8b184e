// The cases of a compact suite so far, and how one is sized and added.
#pragma once

#include "fuzz/generate/compact_suite.hpp"
#include "fuzz/generate/draw.hpp"

namespace kassay {

inline constexpr Size kBaseWork = 6000;
inline constexpr Size kTiledWork = 160'000;
inline constexpr Size kLongestCompactWidth = 14336;

class CompactCases {
 public:
  CompactCases(const Candidate& candidate, DType dtype, std::uint64_t seed);

  [[nodiscard]] const CompactWishes& wishes() const { return wishes_; }

 protected:
  [[nodiscard]] const Contract& forward() const {
    return contract_.forward != nullptr ? *contract_.forward : contract_;
  }
  [[nodiscard]] static Size longest(const Dimension& dimension) {
    return dimension.tried_up_to.value_or(dimension.costly ? 257 : kLongestCompactWidth);
  }
  [[nodiscard]] Size work_of(const ByName<Size>& sizes) const;

  // The dimensions that are not pinned get `each`, or sizes that differ and fill no tile. They
  // shrink to meet the work, but not so far that the op has nothing left to do.
  [[nodiscard]] CaseConstraints sized(const ByName<Size>& pinned, Size most_work,
                                      Size each = 0) const;

  // Null if the candidate takes no such case. `pinned` must keep its size. `limit` is how far the
  // candidate's own sizes may take the work.
  CaseSpec* add(CaseConstraints constraints, std::optional<Data> data,
                const std::string& pinned = {}, Size limit = kMostCompactWork);

  // The edit is given each operand that is not written over another, and its number among those.
  using LayoutEdit = std::function<void(CaseSpec&, const std::string&, Slot&, Size)>;
  void add_layout(const CaseConstraints& base, const LayoutEdit& edit);
  void add_padded(const CaseConstraints& base, Axes wanted);
  // Padded, and then transposed, where the candidate takes that.
  void add_plain_layouts(const CaseConstraints& base);

  // Moves to a seed at which no item's length, or span of offsets, is much shorter than it could
  // be.
  static void lengthen_items(CaseSpec& spec);

  const Candidate& candidate_;
  const Contract& contract_;
  DType dtype_;
  Size place_;  // of the dtype, among the candidate's
  Random random_;
  std::uint64_t first_turn_;
  std::vector<const Dimension*> open_;
  const Dimension* width_ = nullptr;  // the first input's last axis
  std::uint64_t draws_ = 0;
  std::uint64_t turn_ = 0;
  bool seeks_half_blocks_ = false;
  std::vector<CaseSpec> specs_;
  CompactWishes wishes_;
};

}  // namespace kassay
