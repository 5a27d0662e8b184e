// What the examples share: device tensors, and errors as exceptions.
#pragma once

#include <cuda_runtime_api.h>
#include <kassay/kernels.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

inline constexpr DLDataType kF32{kDLFloat, 32, 1};
inline constexpr DLDataType kBf16{kDLBfloat, 16, 1};
inline constexpr DLDataType kU32{kDLUInt, 32, 1};

using Words = std::vector<std::uint32_t>;

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

inline void check(kassay_status status) {
  if (status != KASSAY_SUCCESS) throw std::runtime_error(kassay_last_error());
}

// Packed on the device, and zero at first. All its copies go through one stream.
class Tensor {
 public:
  Tensor(cudaStream_t stream, DLDataType type, std::vector<std::int64_t> shape)
      : stream_(stream), shape_(std::move(shape)), bytes_(type.bits / 8) {
    for (const std::int64_t size : shape_) bytes_ *= size;
    view_ = {nullptr, {kDLCUDA, 0}, static_cast<int>(shape_.size()), type, shape_.data()};
    check(cudaMalloc(&view_.data, bytes_));
    check(cudaMemsetAsync(view_.data, 0, bytes_, stream_));
  }
  Tensor(const Tensor&) = delete;
  ~Tensor() { cudaFree(view_.data); }

  operator const DLTensor*() const { return &view_; }
  [[nodiscard]] void* data() const { return view_.data; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  // Sets element i of an f32 tensor to value(i).
  template <class Value>
  void fill(Value value) {
    std::vector<float> values(bytes_ / sizeof(float));
    for (std::size_t index = 0; index < values.size(); ++index) values[index] = value(index);
    check(cudaMemcpyAsync(view_.data, values.data(), bytes_, cudaMemcpyHostToDevice, stream_));
    check(cudaStreamSynchronize(stream_));
  }

  template <class Element>
  [[nodiscard]] std::vector<Element> read() const {
    std::vector<Element> elements(bytes_ / sizeof(Element));
    check(cudaMemcpyAsync(elements.data(), view_.data, bytes_, cudaMemcpyDeviceToHost, stream_));
    check(cudaStreamSynchronize(stream_));
    return elements;
  }
  [[nodiscard]] Words bits() const { return read<std::uint32_t>(); }

 private:
  cudaStream_t stream_;
  std::vector<std::int64_t> shape_;
  std::size_t bytes_;
  DLTensor view_{};
};

// Part of an f32 tensor, from element `first` on.
class View {
 public:
  View(const Tensor& tensor, std::int64_t first, std::vector<std::int64_t> shape,
       std::vector<std::int64_t> strides)
      : shape_(std::move(shape)),
        strides_(std::move(strides)),
        view_{tensor.data(),
              {kDLCUDA, 0},
              static_cast<int>(shape_.size()),
              kF32,
              shape_.data(),
              strides_.data(),
              first * sizeof(float)} {}
  View(const View&) = delete;

  operator const DLTensor*() const { return &view_; }

 private:
  std::vector<std::int64_t> shape_, strides_;
  DLTensor view_;
};
