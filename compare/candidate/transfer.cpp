#include "compare/candidate/transfer.hpp"

namespace kassay {
namespace {

// Only rows are ever padded, so one stride places them all.
Size row_stride(const Placement& placement) {
  return placement.shape.size() > 1 ? placement.strides.rbegin()[1] : placement.shape.back();
}

// Calls move(first, count, bytes) on runs of elements that lie side by side.
template <class Move>
void for_each_run(const Placement& placement, Move move) {
  const Size cols = placement.shape.back();
  const Size stride = row_stride(placement);
  in_parallel(element_count(placement.shape), [&](Size first, Size count) {
    for (const Size end = first + count; first < end; first += count) {
      count = stride == cols ? end - first : std::min(end - first, cols - first % cols);
      move(first, count,
           placement.data + (first / cols * stride + first % cols) * info(placement.type).bytes);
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
  const std::uint64_t pitch = row_stride(placement) * element;
  if (rows * width == 0) return {};
  if (pitch == width) return {{0, rows * width}};
  std::vector<emulator::ByteRange> ranges(rows);
  for (std::uint64_t row = 0; row < rows; ++row) ranges[row] = {row * pitch, width};
  return ranges;
}

}  // namespace kassay
