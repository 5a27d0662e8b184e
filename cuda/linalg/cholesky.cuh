// The factorisation and the substitutions, for `spd_solve` as well as for their own ops.
#pragma once

#include "cuda/common/dataflow.cuh"
#include "cuda/linalg/matrix.hpp"

namespace kassay::cuda {

struct Factorisation {
  // Claims its workspace.
  Factorisation(Call& call, Size n);
  // Its counters must have been cleared. A second run on the same counters does nothing.
  void run(const Call& call) const;

  Size n;
  Size tiles;  // along a side
  Size counter_count;
  Counter* counters;  // each row's finished tiles, the tickets, and the first failure
  float* panels;
  Block a, l;
  Counter* status = nullptr;
  // With these, it factors (a + ridge·I) / (d·dᵀ).
  const float* ridge = nullptr;
  const float* d = nullptr;
};

// x = (l·lᵀ)⁻¹·b.
struct Substitutions {
  // Claims its workspace.
  Substitutions(Call& call, Size n);
  void run(const Call& call) const;

  Size n;
  Counter* counters;
  Block l;
  const float* b = nullptr;
  float* x = nullptr;
  Counter* status = nullptr;
  // With these, b and x are divided by d, and x is zeros unless `failed` is 0.
  const float* d = nullptr;
  const Counter* failed = nullptr;
};

}  // namespace kassay::cuda
