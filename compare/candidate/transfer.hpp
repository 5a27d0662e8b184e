// Between tensors and their bytes, for placements in host memory.
#pragma once

#include "compare/candidate/launcher.hpp"

namespace kassay {

void write_tensor(const Tensor& tensor, const Placement& to);
Tensor read_tensor(const Placement& from);

// The bytes that hold the elements, from `placement.data`: one range a row, or one in all when
// packed.
std::vector<emulator::ByteRange> element_ranges(const Placement& placement);

}  // namespace kassay
