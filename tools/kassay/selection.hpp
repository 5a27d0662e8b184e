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

// A build from before an op was added is still judged on those that it has. An op that was asked
// for by name stays, as do all when there would be none left. Returns how many were dropped.
std::size_t drop_ops_that_the_library_lacks(const Options& options, const Platform& platform,
                                            std::vector<Candidate>& candidates);

}  // namespace kassay::cli
