// As much of a tensor as vLLM's launchers use, so that they build with no PyTorch library. The half
// types are PyTorch's own, whose operators round after every step.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Float8_e4m3fn.h>
#include <c10/util/Half.h>
#include <cuda.h>
#include <cuda_runtime.h>

#include <functional>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <tuple>
#include <vector>

namespace at {

// The first are in the order of the codes that a binding's `dtype` passes.
enum class ScalarType { Float, Half, BFloat16, Float8_e4m3fn, Int, UInt32, Long };

template <ScalarType Type>
using Element =
    std::tuple_element_t<static_cast<int>(Type),
                         std::tuple<float, c10::Half, c10::BFloat16, c10::Float8_e4m3fn>>;

}  // namespace at

namespace torch {

struct Tensor {
  void* data = nullptr;
  std::vector<int64_t> sizes;
  int dtype = 0;

  [[nodiscard]] int dim() const { return static_cast<int>(sizes.size()); }
  [[nodiscard]] int64_t size(int axis) const { return sizes.at((axis + dim()) % dim()); }
  [[nodiscard]] int64_t stride(int axis) const {
    return std::reduce(sizes.begin() + (axis + dim()) % dim() + 1, sizes.end(), int64_t{1},
                       std::multiplies());
  }
  [[nodiscard]] int64_t numel() const { return size(0) * stride(0); }
  [[nodiscard]] bool is_contiguous() const { return true; }
  [[nodiscard]] at::ScalarType scalar_type() const { return static_cast<at::ScalarType>(dtype); }
  [[nodiscard]] int options() const { return dtype; }
  template <class Element = void>
  [[nodiscard]] Element* data_ptr() const {
    return static_cast<Element*>(data);
  }
};

inline Tensor empty(const std::vector<int64_t>& /*sizes*/, int /*options*/) {
  throw std::logic_error("the shim allocates nothing");
}

inline int device_of(const Tensor& /*tensor*/) { return 0; }

}  // namespace torch

namespace at {
using torch::Tensor;
}

namespace at::cuda {

struct OptionalCUDAGuard {
  explicit OptionalCUDAGuard(int /*device*/) {}
};

inline cudaStream_t current_stream = nullptr;
inline cudaStream_t getCurrentCUDAStream() { return current_stream; }

}  // namespace at::cuda

#undef TORCH_CHECK
#define TORCH_CHECK(condition, ...) \
  if (!(condition)) throw std::invalid_argument(#condition)

#define AT_CUDA_CHECK(call) TORCH_CHECK((call) == cudaSuccess)

// A case is a call of the body, with its own type under the name `hint`.
#define AT_DISPATCH_SWITCH(type, name, ...) \
  {                                         \
    const at::ScalarType chosen = type;     \
    __VA_ARGS__                             \
  }
#define AT_PRIVATE_CASE_TYPE_USING_HINT(type, hint, ...) \
  if (chosen == (type)) {                                \
    using hint = at::Element<type>;                      \
    (__VA_ARGS__)();                                     \
  }
#define AT_DISPATCH_CASE(type, ...) AT_PRIVATE_CASE_TYPE_USING_HINT(type, scalar_t, __VA_ARGS__)
