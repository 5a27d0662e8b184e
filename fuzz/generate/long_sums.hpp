// A pipeline refills its first buffer only in a sum that is longer than its shared memory holds,
// and the least case of a large tile has a short sum.
#pragma once

#include "fuzz/generate/path.hpp"

namespace kassay {

class LongSums {
 public:
  // A case for each summed dimension, unless the path has one. Instances with the same blocks, as
  // for each transposition, have the same pipeline, and only the first gets them. They grow from
  // `unmasked` if there is one, since a mask may cut a sum short.
  std::vector<CaseSpec> of(const Path& path, const CaseSpec* unmasked);

 private:
  // The dimension, and the threads, shared bytes and clustering of each launch.
  std::set<std::pair<std::string, std::vector<std::uint64_t>>> served_;
};

}  // namespace kassay
