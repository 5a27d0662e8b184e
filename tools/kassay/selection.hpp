// From options to candidates and a device.
#pragma once

#include "compare/candidate/rig.hpp"
#include "compare/report/report.hpp"
#include "tools/kassay/options.hpp"

namespace kassay::cli {

// Never empty: a selection of nothing is an InputError.
std::vector<Candidate> select_candidates(const Options& options);

struct DeviceChoice {
  Environment environment;
  Platform platform;
  std::string announcement;
};

DeviceChoice choose_device(const Options& options, const std::vector<Candidate>& candidates);

}  // namespace kassay::cli
