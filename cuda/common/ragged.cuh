// Items of different lengths along one axis, cut into tiles without the host knowing any length.
#pragma once

#include "cuda/common/math.cuh"

namespace kassay::cuda {

// The caller's items come between two more, which hold the rows before and after all of them.
//
// Item i's tiles take the slots from bounds[i] / tile + i on. That leaves room for all of them with
// at most one slot to spare, and needs no sum over the items before.
struct Ragged {
  std::uint32_t* bounds = nullptr;  // null for an axis that is not cut
  Size items = 0;
  Size rows = 0;

  [[nodiscard]] Size slots(int tile) const { return rows / tile + items; }
  // Two, which start at zero, for kernels whose blocks draw their tiles.
  [[nodiscard]] std::uint32_t* counters() const { return bounds + items + 1; }
  __device__ Size first_slot(Size item, unsigned tile) const { return bounds[item] / tile + item; }
  __device__ int length(Size item) const {
    return static_cast<int>(bounds[item + 1] - bounds[item]);
  }
  __device__ bool is_callers(Size item) const { return item > 0 && item + 1 < items; }

  __device__ Size item_in(Size slot, unsigned tile) const {
    Size low = 0;
    for (Size high = items; high - low > 1;) {
      const Size middle = (low + high) / 2;
      (first_slot(middle, tile) <= slot ? low : high) = middle;
    }
    return low;
  }
};

// Claims the workspace for offsets that cut `rows`, of which there may be up to 2^31.
Ragged claim_ragged(Call& call, const Tensor& offsets, Size rows);
// Enqueues what fills it: an offset counts as no less than any before it, and no more than `rows`.
void fill_ragged(const Call& call, const Tensor& offsets, const Ragged& ragged);

}  // namespace kassay::cuda
