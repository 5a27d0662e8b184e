// The cases of a compact suite in which a sequence has several tiles.
#pragma once

#include "fuzz/generate/costliest_cases.hpp"

namespace kassay {

class SequenceCases : public CostliestCases {
 public:
  using CostliestCases::CostliestCases;

 protected:
  void add_long_sequences();

 private:
  [[nodiscard]] ByName<Size> possible_windows() const;
  void add_window_edges(const std::string& queries, const std::string& keys);
  void add_long_case(const ByName<Size>& sizes, const std::string& sequence,
                     const ByName<Expression>& windows);
  void add_later_items(const std::vector<std::string>& sequences);
};

}  // namespace kassay
