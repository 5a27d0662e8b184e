// For tests that call the C interface.
#pragma once

#include <cuda_runtime_api.h>

#include <boost/test/unit_test.hpp>
#include <numeric>

#include "kassay/kernels.h"

using Sizes = std::vector<std::int64_t>;

inline std::int64_t product(const Sizes& sizes) {
  return std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

// A packed tensor on the device. Elements of 16 bits are the bits of an f16.
template <class Element>
class OnDevice {
 public:
  explicit OnDevice(const Sizes& shape) : OnDevice(shape, std::vector<Element>(product(shape))) {}
  OnDevice(Sizes shape, const std::vector<Element>& values) : shape_(std::move(shape)) {
    constexpr std::uint8_t kCode = std::is_same_v<Element, std::uint32_t> ? kDLUInt : kDLFloat;
    tensor_ = {nullptr,
               {kDLCUDA, 0},
               static_cast<int>(shape_.size()),
               {kCode, 8 * sizeof(Element), 1},
               shape_.data(),
               nullptr,
               0};
    BOOST_REQUIRE(cudaMalloc(&tensor_.data, bytes()) == cudaSuccess);
    cudaMemcpy(tensor_.data, values.data(), bytes(), cudaMemcpyHostToDevice);
  }
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() { cudaFree(tensor_.data); }

  [[nodiscard]] const DLTensor* tensor() const { return &tensor_; }
  [[nodiscard]] std::vector<Element> read() const {
    std::vector<Element> values(product(shape_));
    BOOST_REQUIRE(cudaMemcpy(values.data(), tensor_.data, bytes(), cudaMemcpyDeviceToHost) ==
                  cudaSuccess);
    return values;
  }

 private:
  [[nodiscard]] std::size_t bytes() const { return sizeof(Element) * product(shape_); }

  Sizes shape_;
  DLTensor tensor_{};
};

inline void refused(kassay_status status, const std::string& message) {
  BOOST_TEST(status == KASSAY_INVALID_ARGUMENT);
  BOOST_TEST(std::string(kassay_last_error()).starts_with(message), kassay_last_error());
}
