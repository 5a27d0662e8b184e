// Runs forms on a CUDA runtime that is opened by path: the real one, or the stand-in.
#pragma once

#include <map>

#include "forms.hpp"

namespace conformance {

// For each form, by name: result after result, kLanes of each.
using Results = std::map<std::string, std::vector<u64>>;

struct Run {
  std::string device;
  Results results;
  Results statuses;  // what the runtime returns when it is misused, one number for each way
  Results attributes;
};

Run run_forms(const std::string& runtime_path, const std::vector<Form>& forms, bool only_forms);

}  // namespace conformance
