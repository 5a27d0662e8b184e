// Kernels that a launcher seldom chooses have few cases, and may be wrong with other options,
// strides or values than theirs.
#pragma once

#include "fuzz/generate/path.hpp"

namespace kassay {

// Cases with what the path has not had: each option in each state, then each pair of those, and
// hard values. The larger the path's cases must be, and the more `paths` there are, the fewer it
// gets.
std::vector<CaseSpec> variations_of(const Path& path, Size paths);

}  // namespace kassay
