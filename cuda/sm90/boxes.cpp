#include "cuda/sm90/boxes.hpp"

#include <cuda_runtime_api.h>

namespace kassay::cuda::sm90 {
namespace {

constexpr Size kMostBoxRows = 256;

// Looked up, so that the library loads where there is no driver.
decltype(&cuTensorMapEncodeTiled) encoder() {
  static void* const function = [] {
    void* found = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, CUDA_VERSION,
                                     cudaEnableDefault, nullptr);
    return found;
  }();
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

}  // namespace

bool can_be_mapped(const Tensor& matrix, Size row_step) {
  constexpr Size kLongestStep = Size{1} << 32;
  return matrix.rows > 0 && matrix.cols > 0 && in_whole_packs({matrix}, 16) && matrix.stride > 0 &&
         matrix.stride <= kLongestStep / row_step &&
         matrix.rows + kMostBoxRows * row_step < INT32_MAX;
}

Boxes::Boxes(const Tensor& matrix, int box_rows, Size row_step)
    : data(static_cast<char*>(matrix.data)),
      pitch(matrix.stride * matrix.element_bytes),
      step(row_step),
      bytes(static_cast<int>(matrix.cols * matrix.element_bytes)),
      rows(box_rows) {
  if (!can_be_mapped(matrix, step) || encoder() == nullptr) return;
  const auto extents = std::to_array({static_cast<cuuint64_t>(bytes), static_cast<cuuint64_t>(rows),
                                      static_cast<cuuint64_t>(matrix.rows + rows * step)});
  const auto pitches =
      std::to_array({static_cast<cuuint64_t>(step * pitch), static_cast<cuuint64_t>(pitch)});
  const std::array<cuuint32_t, 3> box{kBoxBytes, static_cast<cuuint32_t>(rows), 1};
  const std::array<cuuint32_t, 3> ones{1, 1, 1};
  // It starts a box before the matrix, where no copy goes.
  is_mapped = encoder()(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, extents.size(),
                        data - rows * step * pitch, extents.data(), pitches.data(), box.data(),
                        ones.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                        CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

}  // namespace kassay::cuda::sm90
