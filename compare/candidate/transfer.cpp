#include "compare/candidate/transfer.hpp"

namespace kassay {
namespace {

// In elements. Rows are counted through all the outer axes.
Size start_of_row(const Placement& placement, Size row) {
  Size start = 0;
  for (std::size_t axis = placement.shape.size() - 1; axis-- > 1; row /= placement.shape[axis])
    start += row % placement.shape[axis] * placement.strides[axis];
  return start + row * placement.strides.front();
}

bool is_packed(const Placement& placement) {
  return placement.strides.front() * placement.shape.front() == element_count(placement.shape);
}

// Calls move(first, count, bytes) on runs of elements that lie side by side.
template <class Move>
void for_each_run(const Placement& placement, Move move) {
  const Size cols = placement.shape.back();
  const bool is_one_run = is_packed(placement);
  in_parallel(element_count(placement.shape), [&](Size first, Size count) {
    for (const Size end = first + count; first < end; first += count) {
      count = is_one_run ? end - first : std::min(end - first, cols - first % cols);
      const Size place = is_one_run ? first : start_of_row(placement, first / cols) + first % cols;
      move(first, count, placement.data + place * info(placement.type).bytes);
    }
  });
}

}  // namespace

void write_tensor(const Tensor& tensor, const Placement& to) {
  for_each_run(to, [&](Size first, Size count, std::byte* bytes) {
    encode(to.type, std::span(tensor.values).subspan(first, count), bytes);
  });
}

Tensor read_tensor(const Placement& from) {
  Tensor tensor(from.shape);
  for_each_run(from, [&](Size first, Size count, const std::byte* bytes) {
    decode(from.type, bytes, std::span(tensor.values).subspan(first, count));
  });
  return tensor;
}

std::vector<emulator::ByteRange> element_ranges(const Placement& placement) {
  const std::uint64_t element = info(placement.type).bytes;
  const std::uint64_t rows = row_count(placement.shape);
  const std::uint64_t width = placement.shape.back() * element;
  if (rows * width == 0) return {};
  if (is_packed(placement)) return {{0, rows * width}};
  std::vector<emulator::ByteRange> ranges(rows);
  for (Size row = 0; emulator::ByteRange & range : ranges)
    range = {start_of_row(placement, row++) * element, width};
  return ranges;
}

}  // namespace kassay
