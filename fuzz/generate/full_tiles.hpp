// An attention kernel unrolls a tile of queries by keys, so each score has its own instructions,
// and more of them for an option such as a cap. Small or masked cases leave most of those without
// effect.
#pragma once

#include "fuzz/generate/path.hpp"

namespace kassay {

// For an op with two sequences: whole tiles at the path's largest head. One case has the real
// parameters that are 0 by default switched on, and one has every flag set.
std::vector<CaseSpec> full_tiles_of(const Path& path);

}  // namespace kassay
