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

// The copy engine would also write past a row that ends off 16 bytes.
bool can_be_mapped(const Tensor& matrix, Size row_step) {
  constexpr Size kLongestStep = Size{1} << 32;
  return matrix.rows > 0 && matrix.cols > 0 && in_whole_packs({matrix}, 16) && matrix.stride > 0 &&
         matrix.stride <= kLongestStep / row_step &&
         matrix.rows + kMostBoxRows * row_step < INT32_MAX;
}

}  // namespace

Boxes::Boxes(const Tensor& matrix, int box_rows, Size row_step, BoxOptions options)
    : data(static_cast<char*>(matrix.data)),
      pitch(matrix.stride * matrix.element_bytes),
      step(row_step),
      bytes(static_cast<int>(matrix.cols * matrix.element_bytes)),
      rows(box_rows) {
  if (!can_be_mapped(matrix, step) || encoder() == nullptr) return;
  // Times kFar, it is 2^64.
  constexpr Size kWrap = Size{1} << 34;
  const bool is_plain = options.plain_bytes > 0;
  const std::array<cuuint64_t, 4> extents{static_cast<cuuint64_t>(is_plain ? bytes / 4 : bytes),
                                          kFar, static_cast<cuuint64_t>(matrix.rows + rows * step),
                                          kFar + 1};
  const auto pitches =
      std::to_array({static_cast<cuuint64_t>(step * pitch), static_cast<cuuint64_t>(pitch),
                     static_cast<cuuint64_t>(kWrap - step * pitch)});
  const std::array<cuuint32_t, 4> box{
      static_cast<cuuint32_t>(is_plain ? options.plain_bytes / 4 : kBoxBytes),
      static_cast<cuuint32_t>(rows), 1, 1};
  const std::array<cuuint32_t, 4> ones{1, 1, 1, 1};
  is_mapped =
      encoder()(&map, is_plain ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT8,
                extents.size(), data, extents.data(), pitches.data(), box.data(), ones.data(),
                CU_TENSOR_MAP_INTERLEAVE_NONE,
                is_plain ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B,
                options.fetches_ahead ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
                                      : CU_TENSOR_MAP_L2_PROMOTION_NONE,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

}  // namespace kassay::cuda::sm90
