// A grid that stops growing has blocks that go round a loop, and a fault in that shows only once
// there is more work than blocks.
#pragma once

#include "fuzz/generate/path.hpp"

namespace kassay {

class SecondRounds {
 public:
  // For each launch with such a grid, the cheapest case that overfills it, unless the path has one.
  // Large ones are held back.
  std::vector<CaseSpec> of(const Path& path);
  // Of those, the least for each kernel, since several paths may launch it.
  [[nodiscard]] std::vector<CaseSpec> held_back() const;

 private:
  // By the kernel, and its threads and shared bytes.
  std::map<std::tuple<std::string, std::uint64_t, std::uint64_t>, CaseSpec> large_;
};

}  // namespace kassay
