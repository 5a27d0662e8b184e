// Tensors as NumPy and PyTorch save them: .npy, .npz and safetensors.
#pragma once

#include <filesystem>
#include <functional>

#include "compare/case/safetensors.hpp"
#include "contracts/types/dtype.hpp"
#include "contracts/types/tensor.hpp"

namespace kassay {

inline constexpr Size kMostGivenElements = Size{1} << 28U;

// A scalar has the shape [1].
struct GivenTensor {
  Tensor tensor;
  DType type = DType::f32;  // i64 for a boolean, and any integer but an i8
};

// A file's tensors by name, each read only when it is called for. That of a .npy has the file's
// name without its ending. Both steps throw an InputError that names the file.
ByName<std::function<GivenTensor()>> open_tensors(const std::filesystem::path& path);

// For the readers of each format.
struct ElementFormat {
  DTypeInfo::Kind kind = DTypeInfo::Kind::real;  // a boolean is an unsigned integer
  std::size_t bytes = 4;
  DType type = DType::i64;  // as GivenTensor has it
  bool big_endian = false;
};
GivenTensor read_elements(const ByteSource& source, ElementFormat format, Shape shape);
GivenTensor read_npy(const ByteSource& source);

}  // namespace kassay
