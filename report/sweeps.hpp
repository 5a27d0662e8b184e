// The measurements of `bench --sweep`, as series along one size.
#pragma once

#include <string>
#include <vector>

#include "contracts/types/tensor.hpp"

namespace kassay {

struct Timed;

// Where a measurement lies in a sweep.
struct SweepPlace {
  std::string around;  // the workload that the sweep starts from
  std::string dimension;
  Size size = 0;
  // False for the few items of a step of decoding, where a launch takes longer than the floor.
  bool fills_gpu = true;
};

// One kernel in one dtype, along one size. It points into the measurements.
struct Sweep {
  struct Point {
    const Timed* own;
    const Timed* peer = nullptr;  // the fastest
  };

  std::vector<Point> points;  // those with a time, by size

  [[nodiscard]] const Timed& first() const { return *points.front().own; }
  // "softmax (kassay, f16) along cols"
  [[nodiscard]] std::string label() const;
};

std::vector<Sweep> sweeps_in(const std::vector<Timed>& timings);

double geometric_mean(const std::vector<double>& ratios);

}  // namespace kassay
