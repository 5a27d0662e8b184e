// The driver API: tensor maps. These need no device, and refuse what an H100's driver refuses.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "machine/tensor_map.hpp"

using namespace kassay::emulator;

namespace {

// What the two kinds of map share.
struct Tensor {
  CUtensorMapDataType type;
  cuuint32_t rank;
  void* address;
  const cuuint64_t* extents;
  const cuuint64_t* strides;
  const cuuint32_t* steps;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapFloatOOBfill fill;
};

bool describe_tensor(const Tensor& x, TensorMap& map) {
  using enum Element;
  constexpr std::array kElements{u8,  u16, u32,  s32,     u64,  s64,     f16,
                                 f32, f64, bf16, f32_ftz, tf32, tf32_ftz};
  const unsigned alignment = x.interleave == CU_TENSOR_MAP_INTERLEAVE_32B ? 32 : 16;
  if (x.rank - 1 >= TensorMap::kMaxRank || x.type >= kElements.size() || x.extents == nullptr ||
      x.steps == nullptr || (x.strides == nullptr && x.rank > 1) ||
      x.interleave > CU_TENSOR_MAP_INTERLEAVE_32B || x.swizzle > CU_TENSOR_MAP_SWIZZLE_128B ||
      x.fill > (x.type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 ? 1 : 0) ||
      (x.interleave != 0 && x.rank < 3))
    return false;
  map.address = reinterpret_cast<std::uintptr_t>(x.address);
  map.last_axis = x.rank - 1;
  map.element = kElements[x.type];
  map.interleave = x.interleave;
  map.swizzle = x.swizzle;
  map.fills_with_nan = x.fill;
  for (unsigned axis = 0; axis < x.rank; ++axis) {
    if ((x.extents[axis] - 1) >> 32 != 0 || x.steps[axis] - 1 >= 8) return false;
    map.extents[axis] = x.extents[axis];
    map.steps[axis] = x.steps[axis];
    if (axis == 0) continue;
    map.strides[axis - 1] = x.strides[axis - 1];
    if (map.strides[axis - 1] % alignment != 0 || map.strides[axis - 1] >> 40 != 0) return false;
  }
  return map.address % alignment == 0;
}

CUresult finish_map(CUtensorMap* target, const TensorMap& map, u64 rows) {
  constexpr u64 kLargestBox = 228 << 10;
  const u64 row_bytes = u64{map.box[0]} * size_of(map.element);
  if (target == nullptr || map.box[0] - 1 >= 256 || row_bytes % 16 != 0 ||
      rows * row_bytes > kLargestBox ||
      (map.interleave == 0 && map.swizzle != 0 && row_bytes > 16U << map.swizzle))
    return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(target, &map, sizeof map);
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
extern "C" {

CUresult cuTensorMapEncodeTiled(CUtensorMap* target, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  TensorMap map{};
  if (box == nullptr ||
      !describe_tensor({type, rank, address, extents, strides, steps, interleave, swizzle, fill},
                       map))
    return CUDA_ERROR_INVALID_VALUE;
  std::copy_n(box, rank, map.box.begin());
  u64 rows = 1;
  for (unsigned axis = 1; axis < rank; ++axis) {
    if (box[axis] - 1 >= 256) return CUDA_ERROR_INVALID_VALUE;
    rows *= (box[axis] + steps[axis] - 1) / steps[axis];
  }
  return finish_map(target, map, rows);
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* target, CUtensorMapDataType type, cuuint32_t rank,
                                 void* address, const cuuint64_t* extents,
                                 const cuuint64_t* strides, const int* lower, const int* upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  TensorMap map{.is_im2col = 1, .box = {channels, pixels}};
  if (rank < 3 || lower == nullptr || upper == nullptr || pixels - 1 >= 1024 ||
      !describe_tensor({type, rank, address, extents, strides, steps, interleave, swizzle, fill},
                       map))
    return CUDA_ERROR_INVALID_VALUE;
  const int limit = 1 << (16 / (rank - 2) - 1);  // the corners share 16 bits
  for (unsigned axis = 0; axis + 2 < rank; ++axis) {
    map.lower[axis] = lower[axis];
    map.upper[axis] = upper[axis];
    if (std::min(lower[axis], upper[axis]) < -limit ||
        std::max(lower[axis], upper[axis]) >= limit ||
        lower[axis] >= map.extent(axis + 1) + upper[axis])
      return CUDA_ERROR_INVALID_VALUE;
  }
  return finish_map(target, map, pixels);
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* target, void* address) {
  if (target == nullptr || reinterpret_cast<std::uintptr_t>(address) % 16 != 0)
    return CUDA_ERROR_INVALID_VALUE;
  target->opaque[offsetof(TensorMap, address) / sizeof(u64)] =
      reinterpret_cast<std::uintptr_t>(address);
  return CUDA_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
