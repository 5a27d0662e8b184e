// A device's results on disk, in full or as a sample.
#pragma once

#include "runtime.hpp"

namespace conformance {

struct Recorded {
  std::size_t lanes = 0;    // how many of each result's first lanes are kept
  u64 digest = 0;           // of all lanes, so a sample still holds an exact form to every one
  std::vector<u64> values;  // result after result
};

struct Recording {
  std::string device;
  std::map<std::string, Recorded> entries;
};

u64 digest_of(const std::vector<u64>& values);
Recording record(const Run& run, const std::vector<Form>& forms, bool sample);
void save(const Recording& recording, const std::string& path);
Recording load(const std::string& path);

}  // namespace conformance
