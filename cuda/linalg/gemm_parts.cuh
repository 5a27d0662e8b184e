// What the two kernels of gemm share.
#pragma once

#include "cuda/common/math.cuh"
#include "cuda/linalg/matrix.hpp"

namespace kassay::cuda {

// Pieces of k. All but the last have this length.
struct Slices {
  Size count = 1;
  Size length = 0;
};

struct Corner {
  Size row, col;
};

// The corner of a tile of `height` × `width`. Tiles count down the columns of each band of rows, so
// that those in flight share their factors in L2.
__device__ inline Corner corner_of(const Product& p, unsigned tile, int height, int width) {
  constexpr unsigned kBand = 16;
  const unsigned tile_cols = ceil_div(p.n, width);
  const unsigned band = tile / tile_cols / kBand * kBand;
  const unsigned tile_rows = min(ceil_div(p.m, height) - band, Size{kBand});
  const unsigned within = tile - band * tile_cols;
  return {Size{band + within % tile_rows} * height, Size{within / tile_rows} * width};
}

// An element of c. Tiles pad k in different places, which may change the sign of a sum that is
// zero, so that sign is dropped.
__device__ inline float result_of(const Product& p, float sum, float factor, float old) {
  return fmaf(p.beta, old, fmaf(p.alpha, sum, 0.0F) * factor);
}

// The second launch of slices that ran side by side. `sums` has m·n floats for each.
void add_slices(const Call& call, const Product& p, const float* sums, Size count);

inline double time_to_add(const Product& p, Size count) {
  return 3100 + 0.0005 * p.m * p.n * count;
}

// What one of those slices computes.
__device__ inline Product slice_of(const Product& p, float* sums, Size slice) {
  return {.m = p.m, .n = p.n, .c = {sums + slice * p.m * p.n, p.n}, .lower = p.lower};
}

// One way to run a product in the tiles of fitted_gemm.cu.
struct FittedPlan {
  int tiling = 0;
  bool transposed = false;    // a tile's longer side lies along the rows of c
  bool side_by_side = false;  // each slice has blocks of its own, and room in the workspace
  double time = 0;            // an estimate, in ns
};

FittedPlan plan_fitted(const Product& p, const Slices& slices);

// `sums` has count·m·n floats if the slices are side by side.
void launch_fitted(const Call& call, const Product& p, const Slices& slices, const FittedPlan& plan,
                   float* sums);

}  // namespace kassay::cuda
