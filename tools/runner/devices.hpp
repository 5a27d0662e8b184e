// Which device a run takes, and what of the candidates that device cannot run.
#pragma once

#include "compare/candidate/worker_context.hpp"
#include "report/report.hpp"
#include "tools/runner/plan.hpp"

namespace kassay {

inline constexpr const char* kHopper = "h100";

struct DeviceChoice {
  Environment environment;
  Platform platform;
  std::string announcement;
  Platform emulator;                                // for dry runs
  std::set<std::string> with_other_ptx_for_hopper;  // files
};

// Also gives the candidates their `out_of_scope`, and narrows them to match.
DeviceChoice choose_device(const Plan& plan, std::vector<Candidate>& candidates);

// Throws an InputError if the emulator lacks the GPU that the plan names.
void require_emulated_gpu(const Plan& plan);

// For loading a library or starting a driver.
inline std::chrono::duration<double> time_to_load(const Plan& plan) {
  return std::chrono::duration<double>(std::max(plan.timeout, 60.0));
}

}  // namespace kassay
