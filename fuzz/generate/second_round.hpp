// A grid that stops growing has blocks that go round a loop, and a fault in that shows only once
// there is more work than blocks.
#pragma once

#include "fuzz/generate/path.hpp"

namespace kassay {

// For each launch with such a grid, the cheapest case that overfills it, unless the path has one.
std::vector<CaseSpec> second_rounds_of(const Path& path);

}  // namespace kassay
