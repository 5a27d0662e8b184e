// The runtime API: what the device is, and errors.
#include <algorithm>

#include "runtime/device.hpp"

using namespace kassay::emulator;

namespace {

cudaDeviceProp make_properties() {
  cudaDeviceProp properties{};
  std::ranges::copy("kassay emulator", properties.name);
  properties.major = 8;
  properties.totalGlobalMem = kMaxAllocationBytes;
  properties.totalConstMem = 64 << 10;
  properties.l2CacheSize = 40 << 20;
  properties.memoryBusWidth = 5120;
  properties.warpSize = kLanes;
  properties.multiProcessorCount = kMultiprocessors;
  properties.maxThreadsPerBlock = kMaxBlockThreads;
  properties.maxThreadsPerMultiProcessor = kThreadsPerMultiprocessor;
  properties.maxBlocksPerMultiProcessor = kBlocksPerMultiprocessor;
  std::ranges::copy(kMaxBlock, properties.maxThreadsDim);
  std::ranges::copy(kMaxGrid, properties.maxGridSize);
  properties.regsPerBlock = properties.regsPerMultiprocessor = 65536;
  properties.sharedMemPerBlock = kDefaultSharedBytes;
  properties.sharedMemPerBlockOptin = kMaxSharedBytes;
  properties.sharedMemPerMultiprocessor = kSharedBytesPerMultiprocessor;
  properties.reservedSharedMemPerBlock = kSharedBase;
  properties.unifiedAddressing = properties.concurrentKernels = 1;
  properties.cooperativeLaunch = properties.memoryPoolsSupported = 1;
  return properties;
}

// A feature that is not listed is absent.
u64 attribute_value(cudaDeviceAttr attribute) {
  static const cudaDeviceProp properties = make_properties();
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return properties.major;
    case cudaDevAttrTotalConstantMemory: return properties.totalConstMem;
    case cudaDevAttrL2CacheSize: return properties.l2CacheSize;
    case cudaDevAttrGlobalMemoryBusWidth: return properties.memoryBusWidth;
    case cudaDevAttrClockRate: return 1'410'000;
    case cudaDevAttrMemoryClockRate: return 1'215'000;
    case cudaDevAttrWarpSize: return kLanes;
    case cudaDevAttrMultiProcessorCount: return kMultiprocessors;
    case cudaDevAttrMaxThreadsPerBlock: return kMaxBlockThreads;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return kThreadsPerMultiprocessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return kBlocksPerMultiprocessor;
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY:
    case cudaDevAttrMaxBlockDimZ: return kMaxBlock[attribute - cudaDevAttrMaxBlockDimX];
    case cudaDevAttrMaxGridDimX:
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: return kMaxGrid[attribute - cudaDevAttrMaxGridDimX];
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return properties.regsPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlock: return kDefaultSharedBytes;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return kMaxSharedBytes;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return kSharedBytesPerMultiprocessor;
    case cudaDevAttrReservedSharedMemoryPerBlock: return kSharedBase;
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrConcurrentKernels:
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrMemoryPoolsSupported: return 1;
    default: return 0;
  }
}

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* meaning;
};
#define KASSAY_ERROR(code, meaning) \
  ErrorText { code, #code, meaning }
// Those that the stand-in returns.
constexpr std::array kErrors{
    KASSAY_ERROR(cudaSuccess, "no error"),
    KASSAY_ERROR(cudaErrorInvalidValue, "invalid argument"),
    KASSAY_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    KASSAY_ERROR(cudaErrorInvalidPitchValue, "a row is wider than its pitch"),
    KASSAY_ERROR(cudaErrorInvalidSymbol, "no such device variable"),
    KASSAY_ERROR(cudaErrorMissingConfiguration, "a launch has no configuration"),
    KASSAY_ERROR(cudaErrorInvalidDeviceFunction, "no such kernel"),
    KASSAY_ERROR(cudaErrorInvalidDevice, "no such device"),
    KASSAY_ERROR(cudaErrorInvalidKernelImage, "the fat binary cannot be read"),
    KASSAY_ERROR(cudaErrorInvalidPtx, "the PTX is malformed"),
    KASSAY_ERROR(cudaErrorInvalidResourceHandle, "invalid handle"),
    KASSAY_ERROR(cudaErrorIllegalState, "the call does not fit the stream's state"),
    KASSAY_ERROR(cudaErrorSymbolNotFound, "no symbol has that name"),
    KASSAY_ERROR(cudaErrorIllegalAddress, "a kernel accessed memory out of bounds"),
    KASSAY_ERROR(cudaErrorMisalignedAddress, "a kernel used a misaligned address"),
    KASSAY_ERROR(cudaErrorLaunchTimeout, "a kernel did not finish"),
    KASSAY_ERROR(cudaErrorLaunchFailure, "a kernel failed"),
    KASSAY_ERROR(cudaErrorCooperativeLaunchTooLarge, "too many blocks for a cooperative launch"),
    KASSAY_ERROR(cudaErrorNotSupported, "the emulator does not support this"),
    KASSAY_ERROR(cudaErrorStreamCaptureUnsupported, "the call is not allowed during a capture"),
    KASSAY_ERROR(cudaErrorStreamCaptureInvalidated, "an earlier error spoiled the capture"),
    KASSAY_ERROR(cudaErrorStreamCaptureMerge, "the call would merge two captures"),
    KASSAY_ERROR(cudaErrorStreamCaptureUnmatched, "the capture began on another stream"),
    KASSAY_ERROR(cudaErrorStreamCaptureUnjoined, "a stream forked from the capture was not joined"),
    KASSAY_ERROR(cudaErrorStreamCaptureIsolation, "the capture would wait for work outside it"),
    KASSAY_ERROR(cudaErrorStreamCaptureImplicit, "the default stream was used during a capture"),
    KASSAY_ERROR(cudaErrorCapturedEvent, "the event belongs to a capture"),
};
#undef KASSAY_ERROR

ErrorText text_of(cudaError_t error) {
  const auto* const found = std::ranges::find(kErrors, error, &ErrorText::code);
  return found != kErrors.end() ? *found : ErrorText{error, "cudaErrorUnknown", "unknown error"};
}

template <class Value, class Given>
cudaError_t give(Value* result, Given value, int device = 0) {
  return api_result(result, [&](Device&) {
    require(device == 0, cudaErrorInvalidDevice);
    return value;
  });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) { return give(count, 1); }
cudaError_t cudaGetDevice(int* device) { return give(device, 0); }
cudaError_t cudaSetDevice(int device) { return give(&device, 0, device); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return give(properties, make_properties(), device);
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return give(value, attribute_value(attribute), device);
}
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  for (int* priority : {least, greatest}) {
    if (priority != nullptr) *priority = 0;
  }
  return cudaSuccess;
}
// Unlike a real reset, this keeps allocations and streams.
cudaError_t cudaDeviceReset() {
  return api_call([](Device& device) { device.recover(); });
}

cudaError_t cudaGetLastError() { return Device::instance().last_error(true); }
cudaError_t cudaPeekAtLastError() { return Device::instance().last_error(false); }
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).meaning; }

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
