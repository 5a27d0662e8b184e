#include "compare/checks/failure_map.hpp"

#include <algorithm>

namespace kassay {

FailureMap map_failure(const std::string& operand, const Shape& shape,
                       const std::function<bool(Size index)>& is_wrong) {
  const Size rows = row_count(shape);
  const Size cols = shape.back();
  const Size height = std::min(rows, FailureMap::kMostRows);
  const Size width = std::min(cols, FailureMap::kMostCols);
  FailureMap map{operand, shape, std::vector(height, std::string(width, '\0'))};
  for (Size row = 0; row < rows; ++row) {
    for (Size col = 0; col < cols; ++col) {
      char& cell = map.cells[row * height / rows][col * width / cols];
      const char own = is_wrong(row * cols + col) ? FailureMap::kAllWrong : FailureMap::kRight;
      cell = cell == '\0' || cell == own ? own : FailureMap::kSomeWrong;
    }
  }
  return map;
}

}  // namespace kassay
