#include "cuda/common/call.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <limits>
#include <numeric>

namespace kassay::cuda {
namespace {

thread_local std::array<char, 256> last_error{};

constexpr std::size_t kWorkspaceAlignment = 16;
// No device holds this many elements, and sizes below it leave room for byte offsets in 64 bits.
constexpr Size kLargestSpan = Size{1} << 48;

struct TypeInfo {
  Type type;
  const char* name;
  std::uint8_t code;
  std::uint8_t bits;
  Type choice;  // among which it is, if any
  std::uint16_t lanes = 1;
};
constexpr auto kTypes = std::to_array<TypeInfo>({
    {Type::f32, "f32", kDLFloat, 32, Type::storage},
    {Type::f16, "f16", kDLFloat, 16, Type::storage},
    {Type::bf16, "bf16", kDLBfloat, 16, Type::storage},
    {Type::u32, "u32", kDLUInt, 32, Type::u4},
    {Type::i32, "i32", kDLInt, 32, Type::u4},
    {Type::u4, "u4", kDLUInt, 4, Type::u4, 8},
    {Type::e4m3, "e4m3", KASSAY_DL_E4M3, 8, Type::quantized},
    {Type::e5m2, "e5m2", KASSAY_DL_E5M2, 8, Type::quantized},
    {Type::i8, "i8", kDLInt, 8, Type::quantized},
});

const TypeInfo& info(Type type) { return *std::ranges::find(kTypes, type, &TypeInfo::type); }

void validate_shape(const char* name, const DLTensor& tensor, Shape shape) {
  const int rank = static_cast<int>(shape.size());
  if (tensor.ndim != rank) refuse("%s has %d dimensions, and needs %d", name, tensor.ndim, rank);
  if (tensor.shape == nullptr) refuse("%s has a null shape", name);
  double rows = 1;
  for (int axis = 0; axis < rank; ++axis) {
    const Size size = tensor.shape[axis];
    const Size wanted = shape.begin()[axis];
    if (size < 0 || size > kLargestSpan)
      refuse("%s has size %" PRId64 " on axis %d", name, size, axis);
    if (axis + 1 < rank) rows *= static_cast<double>(std::max<Size>(size, 1));
    if (rows > kLargestSpan) refuse("%s spans more than 2^48 elements", name);
    if (wanted != kAny && size != wanted) {
      refuse("%s has size %" PRId64 " on axis %d, and needs %" PRId64, name, size, axis, wanted);
    }
  }
}

bool is_empty(const Tensor& operand) { return operand.rows == 0 || operand.cols == 0; }

Size row_stride(const Tensor& operand, const DLTensor& tensor) {
  if (is_empty(operand)) return operand.cols;
  const bool strided = tensor.strides != nullptr;
  if (strided && operand.cols > 1 && tensor.strides[tensor.ndim - 1] != 1) {
    refuse("%s has stride %" PRId64 " on its last axis, and needs 1", operand.name,
           tensor.strides[tensor.ndim - 1]);
  }
  // Leading axes must step as one run of evenly spaced rows.
  Size stride = operand.cols;
  Size rows_within = 1;
  for (int axis = tensor.ndim - 2; strided && axis >= 0; rows_within *= tensor.shape[axis--]) {
    if (tensor.shape[axis] == 1) continue;
    if (rows_within == 1) stride = tensor.strides[axis];
    if (tensor.strides[axis] / rows_within != stride || tensor.strides[axis] % rows_within != 0) {
      refuse("%s has stride %" PRId64 " on axis %d, so its rows are not evenly spaced",
             operand.name, tensor.strides[axis], axis);
    }
  }
  const Size widest = kLargestSpan / operand.rows;
  if (operand.cols > widest || stride > widest || stride < -widest) {
    refuse("%s spans more than 2^48 elements", operand.name);
  }
  return stride;
}

void validate_memory(const Tensor& operand, const DLTensor& tensor) {
  const auto device = tensor.device.device_type;
  if (device != kDLCUDA && device != kDLCUDAManaged && device != kDLCUDAHost) {
    refuse("%s is not in memory that a CUDA device can reach", operand.name);
  }
  if (tensor.data == nullptr) refuse("%s has a null data pointer", operand.name);
  if (reinterpret_cast<std::intptr_t>(operand.data) % operand.element_bytes != 0) {
    refuse("%s is not aligned to its element size", operand.name);
  }
}

// An operand's bytes: `rows` runs of `width`, `pitch` apart, from the lowest address.
struct Footprint {
  Size begin, width, pitch, rows;

  explicit Footprint(const Tensor& operand)
      : begin(reinterpret_cast<std::intptr_t>(operand.data) +
              std::min<Size>(operand.stride, 0) * (operand.rows - 1) * operand.element_bytes),
        width(operand.cols * operand.element_bytes),
        pitch(std::abs(operand.stride) * operand.element_bytes),
        rows(operand.rows) {}

  [[nodiscard]] Size end() const { return begin + (rows - 1) * pitch + width; }
};

// Column blocks of one matrix interleave without touching. Other interleavings count as overlap.
bool overlap(const Tensor& first, const Tensor& second) {
  if (is_empty(first) || is_empty(second)) return false;
  const Footprint a(first);
  const Footprint b(second);
  if (a.end() <= b.begin || b.end() <= a.begin) return false;
  const Size pitch = a.rows > 1 ? a.pitch : b.pitch;
  if (pitch == 0 || (b.rows > 1 && b.pitch != pitch)) return true;
  const Size distance = ((b.begin - a.begin) % pitch + pitch) % pitch;
  return distance < a.width || distance + b.width > pitch;
}

bool same_elements(const Tensor& a, const Tensor& b) {
  return a.data == b.data && a.element_bytes == b.element_bytes && a.rows == b.rows &&
         a.cols == b.cols && a.stride == b.stride;
}

int attribute_of_device(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&value, attribute, device);
  return value;
}

}  // namespace

bool is_hopper() { return attribute_of_device(cudaDevAttrComputeCapabilityMajor) == 9; }

Size multiprocessor_count() { return attribute_of_device(cudaDevAttrMultiProcessorCount); }

void refuse(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(last_error.data(), last_error.size(), format, arguments);
  va_end(arguments);
  throw Refusal{KASSAY_INVALID_ARGUMENT};
}

Size setting(const char* name, std::int64_t value, Size least, Size most) {
  if (value >= least && value <= most) return value;
  refuse("%s is %" PRId64 ", and must be from %" PRId64 " to %" PRId64, name, value, least, most);
}

Size segment_rows(std::int64_t seg, Size rows) {
  if (seg < 0) refuse("seg is %" PRId64 ", and cannot be negative", seg);
  return std::max<Size>(seg == 0 ? rows : std::min(seg, rows), 1);
}

bool in_whole_packs(std::initializer_list<Tensor> operands, Size bytes) {
  return std::ranges::all_of(operands, [bytes](const Tensor& operand) {
    return reinterpret_cast<std::intptr_t>(operand.data) % bytes == 0 &&
           operand.cols * operand.element_bytes % bytes == 0 &&
           operand.stride * operand.element_bytes % bytes == 0;
  });
}

Call::Call(kassay_stream stream, void* workspace, std::size_t workspace_bytes, std::size_t* needed)
    : stream_(stream), workspace_(workspace), workspace_bytes_(workspace_bytes), needed_(needed) {}

Type Call::validate_type(const char* name, const DLTensor& tensor, Type wanted) {
  const auto* found = std::ranges::find_if(kTypes, [&](const TypeInfo& type) {
    return tensor.dtype.code == type.code && tensor.dtype.bits == type.bits &&
           tensor.dtype.lanes == type.lanes;
  });
  const auto is_among = [&](Type choice) {
    return found != kTypes.end() && found->choice == choice;
  };
  if (wanted == Type::u4 && is_among(wanted)) return wanted;
  if (wanted == Type::storage || wanted == Type::second || wanted == Type::quantized) {
    const bool quantized = wanted == Type::quantized;
    Type& chosen = quantized ? quantized_ : wanted == Type::storage ? storage_ : second_;
    if (chosen == wanted) {
      if (!is_among(quantized ? Type::quantized : Type::storage))
        refuse("%s must be %s", name, quantized ? "e4m3, e5m2 or i8" : "f32, f16 or bf16");
      chosen = found->type;
    }
    wanted = chosen;
  }
  if (found == kTypes.end() || found->type != wanted)
    refuse("%s must be %s", name, info(wanted).name);
  return wanted;
}

Tensor Call::input(const char* name, const DLTensor* tensor, Shape shape, const Rule& rule) {
  if (tensor == nullptr) {
    if (!rule.optional) refuse("%s is missing", name);
    return {.name = name};
  }
  const Type type = validate_type(name, *tensor, rule.type);
  validate_shape(name, *tensor, shape);
  Tensor operand{.name = name,
                 .present = true,
                 .data = static_cast<char*>(tensor->data) + tensor->byte_offset,
                 .rows = std::reduce(tensor->shape, tensor->shape + tensor->ndim - 1, Size{1},
                                     std::multiplies()),
                 .cols = tensor->shape[tensor->ndim - 1],
                 .element_bytes = info(type).bits * info(type).lanes / 8,
                 .type = type};
  std::copy_n(tensor->shape, tensor->ndim, operand.shape.begin());
  operand.stride = row_stride(operand, *tensor);
  if (needed_ == nullptr && !is_empty(operand)) validate_memory(operand, *tensor);
  operands_.at(operand_count_++) = operand;
  return operand;
}

Tensor Call::output(const char* name, const DLTensor* tensor, Shape shape, const Rule& rule) {
  const std::size_t earlier = operand_count_;
  const Tensor operand = input(name, tensor, shape, rule);
  if (std::abs(operand.stride) < operand.cols) refuse("%s has rows that overlap each other", name);
  if (needed_ != nullptr) return operand;
  for (std::size_t index = 0; index < earlier; ++index) {
    const Tensor& other = operands_.at(index);
    const bool allowed = std::ranges::any_of(rule.over, [&](const Tensor* input) {
      return input != nullptr && input->name == other.name && same_elements(operand, other);
    });
    if (!allowed && overlap(operand, other)) refuse("%s overlaps %s", name, other.name);
  }
  return operand;
}

float* Call::scratch(Size count) {
  const std::size_t offset = claimed_bytes_;
  const std::size_t bytes = static_cast<std::size_t>(count) * sizeof(float);
  claimed_bytes_ += (bytes + kWorkspaceAlignment - 1) / kWorkspaceAlignment * kWorkspaceAlignment;
  if (workspace_ == nullptr || claimed_bytes_ > workspace_bytes_) return nullptr;
  return reinterpret_cast<float*>(static_cast<char*>(workspace_) + offset);
}

bool Call::ready() {
  if (needed_ != nullptr) {
    *needed_ = claimed_bytes_;
    return false;
  }
  if (claimed_bytes_ == 0) return true;
  const std::size_t given = workspace_ == nullptr ? 0 : workspace_bytes_;
  if (given < claimed_bytes_)
    refuse("workspace has %zu bytes, and needs %zu", given, claimed_bytes_);
  if (reinterpret_cast<std::uintptr_t>(workspace_) % kWorkspaceAlignment != 0) {
    refuse("workspace is not aligned to %zu bytes", kWorkspaceAlignment);
  }
  const Tensor used{.data = workspace_, .rows = 1, .cols = static_cast<Size>(claimed_bytes_)};
  for (std::size_t index = 0; index < operand_count_; ++index) {
    if (overlap(used, operands_.at(index)))
      refuse("workspace overlaps %s", operands_.at(index).name);
  }
  return true;
}

void Call::enqueue(const void* kernel, const Launch& shape, void** arguments) const {
  if (shape.blocks == 0) return;
  if (shape.blocks > std::numeric_limits<int>::max()) {
    refuse("%s is too large for one grid", operands_.front().name);
  }
  std::array<cudaLaunchAttribute, 2> attributes{};
  cudaLaunchConfig_t config{dim3(static_cast<unsigned>(shape.blocks)),
                            dim3(shape.threads_x, shape.threads_y), shape.shared_bytes, stream_,
                            attributes.data()};
  if (shape.cluster > 1) {
    attributes.at(config.numAttrs++) = {.id = cudaLaunchAttributeClusterDimension,
                                        .val = {.clusterDim = {shape.cluster, 1, 1}}};
  }
  if (shape.early) {
    attributes.at(config.numAttrs++) = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                        .val = {.programmaticStreamSerializationAllowed = 1}};
  }
  // The launch's own result, since cudaGetLastError() could be an earlier error of the caller's.
  const cudaError_t error = cudaLaunchKernelExC(&config, kernel, arguments);
  if (error == cudaSuccess) return;
  std::snprintf(last_error.data(), last_error.size(), "launch failed: %s",
                cudaGetErrorString(error));
  throw Refusal{KASSAY_CUDA_ERROR};
}

}  // namespace kassay::cuda

// `kassay check --library` gives a build without this symbol only what the first release took.
KASSAY_API void kassay_takes_gained_fields() {}

const char* kassay_last_error() { return kassay::cuda::last_error.data(); }
