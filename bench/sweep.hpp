// The shapes of `bench --sweep`.
#pragma once

#include "compare/candidate/candidate.hpp"
#include "report/sweeps.hpp"

namespace kassay {

inline constexpr double kSweepBytes = 256 << 20;

struct SweepPoint {
  std::string workload;
  CaseSpec spec;
  std::optional<SweepPlace> place;
};

// The workload with each of its sizes varied in turn, while the batch keeps the traffic at `bytes`.
// Then the batch itself, from one item up. Shapes that the contract rules out are left out.
std::vector<SweepPoint> sweep_around(const std::string& workload, const Candidate& candidate,
                                     DType dtype, std::uint64_t seed, double bytes = kSweepBytes);

}  // namespace kassay
