// The few cases of a compact suite that pass a launcher's limits: on a grid, a table or an index.
#pragma once

#include "fuzz/generate/compact_cases.hpp"

namespace kassay {

class CostliestCases : public CompactCases {
 public:
  using CompactCases::CompactCases;

 protected:
  void add_extremes();
  void add_crowded_grids();
  void add_large_counts();

 private:
  [[nodiscard]] std::vector<const Dimension*> plane_of(const Operand& operand) const;
  bool add_plane(const Operand& operand, Size rows, Size cols);
  bool add_if_it_fits(const CaseConstraints& constraints, const ByName<Size>& point);
};

}  // namespace kassay
