// The sums that a warp holds for the tensor cores.
#pragma once

#include "cuda/common/mma.cuh"

namespace kassay::cuda {

// Slabs · 16 rows by Cols columns.
template <int Slabs, int Cols>
using Panel = Array<Array<Sums, Cols / 8>, Slabs>;

// Calls visit(slab, half, block, index) for each element that a lane has of a panel. That element
// is [slab][block][index], in row 16 · slab + 8 · half + g and column 8 · block + 2t + index % 2.
template <int Slabs, int Cols, class Visit>
__device__ void for_each_sum(Visit visit) {
#pragma unroll
  for (int block = 0; block < Cols / 8; ++block) {
#pragma unroll
    for (int slab = 0; slab < Slabs; ++slab) {
#pragma unroll
      for (int index = 0; index < 4; ++index) visit(slab, index / 2, block, index);
    }
  }
}

template <int Slabs, class Visit>
__device__ void for_each_row(Visit visit) {
#pragma unroll
  for (int slab = 0; slab < Slabs; ++slab) {
    visit(slab, 0);
    visit(slab, 1);
  }
}

__device__ inline int row_in_panel(int slab, int half) {
  return 16 * slab + 8 * half + lane_group();
}

}  // namespace kassay::cuda
