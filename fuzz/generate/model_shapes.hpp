// A product's launcher weighs all its sizes at once, so some of its paths begin only near the
// shapes of real models. Dry runs go there, and then look for the way back down.
#pragma once

#include "fuzz/generate/line.hpp"

namespace kassay {

// A small case of each path around the op's workloads that `is_known` denies. It may still be too
// large to run.
std::map<std::string, CaseSpec> paths_near_workloads(
    const Candidate& candidate, DType dtype, const DryRun& dry_run,
    const std::function<bool(const std::string&)>& is_known);

}  // namespace kassay
