#include "cuda/common/ragged.cuh"

namespace kassay::cuda {
namespace {

// A running maximum, by one warp.
__global__ void __launch_bounds__(kWarp)
    bounds_kernel(const std::uint32_t* offsets, std::uint32_t* bounds, Size count,
                  std::uint32_t rows) {
  std::uint32_t before = 0;
  for (Size first = 0; first < count; first += kWarp) {
    const Size index = first + threadIdx.x;
    std::uint32_t offset = max(before, index < count ? min(offsets[index], rows) : 0);
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2)
      offset = max(offset, __shfl_up_sync(kAllLanes, offset, distance));
    if (index < count) bounds[index + 1] = offset;
    before = __shfl_sync(kAllLanes, offset, kWarp - 1);
  }
  if (threadIdx.x >= 2) return;
  bounds[threadIdx.x * (count + 1)] = threadIdx.x * rows;
  bounds[count + 2 + threadIdx.x] = 0;
}

}  // namespace

Ragged claim_ragged(Call& call, const Tensor& offsets, Size rows) {
  if (offsets.cols == 0)
    refuse("%s is empty, and needs one more entry than there are items", offsets.name);
  return {reinterpret_cast<std::uint32_t*>(call.scratch(offsets.cols + 4)), offsets.cols + 1, rows};
}

void fill_ragged(const Call& call, const Tensor& offsets, const Ragged& ragged) {
  call.launch(bounds_kernel, {1, kWarp}, static_cast<const std::uint32_t*>(offsets.data),
              ragged.bounds, offsets.cols, ragged.rows);
}

}  // namespace kassay::cuda
