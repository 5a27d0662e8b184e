#include "compare/large/sparse_contents.hpp"

#include <cstring>

namespace kassay {
namespace {

struct StretchedBytes {
  const Spread* spread;
  std::vector<std::byte> small;
  Size before;
  Size run;  // in bytes; 0 for an operand that does not grow

  void operator()(std::uint64_t offset, std::span<std::byte> bytes) const {
    const Size first = static_cast<Size>(offset) - before;
    const Size end = first + std::ssize(bytes);
    const auto put = [&](Size place, Size from, Size size) {
      const Size start = std::max(place, first);
      const Size count = std::min(place + size, end) - start;
      if (count > 0) std::memcpy(&bytes[start - first], &small[from + start - place], count);
    };
    if (run == 0) return put(0, 0, std::ssize(small));

    const Size count = spread->count;
    for (Size sequence = std::max<Size>(first, 0) / run / count; sequence * count * run < end;
         ++sequence) {
      const Size start = sequence * count * run;
      const auto put_item = [&](Size item, Size own) {
        put(start + item * run, (sequence * spread->items() + own) * run, run);
      };
      for (Size item = std::max<Size>(first - start, 0) / run;
           spread->filler != Filler::zeros && item < count && start + item * run < end; ++item)
        put_item(item, spread->repeated_item(item));
      for (Size own = 0; own < spread->items(); ++own) put_item(spread->positions[own], own);
    }
  }
};

}  // namespace

emulator::SparseContents sparse_contents(const LargeCall::Buffer& buffer, const LargeCase& large,
                                         const Spread& spread) {
  if (!buffer.initialised) return {};
  StretchedBytes contents{&spread, {}, static_cast<Size>(buffer.before), 0};
  if (!spread.tensors.contains(buffer.name)) return contents;
  const Tensor& tensor = spread.tensors.at(buffer.name);
  const DType type = spread.spec.slots.at(buffer.name).type;
  const auto width = static_cast<Size>(info(type).bytes);
  contents.small.resize(tensor.size() * width);
  encode(type, tensor.values, contents.small.data());
  if (const auto layout = large.layout(buffer.name)) contents.run = layout->run * width;
  return contents;
}

}  // namespace kassay
