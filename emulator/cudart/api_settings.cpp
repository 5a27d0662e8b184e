// The runtime API: settings that change no result here, and that programs expect to read back.
#include <map>

#include "cudart/api.hpp"

using namespace kassay::emulator;

namespace {

unsigned device_flags = 0;

// They start at CUDA's documented defaults.
std::size_t& limit_named(cudaLimit limit) {
  static auto& limits = *new std::map<cudaLimit, std::size_t>{{cudaLimitStackSize, 1024},
                                                              {cudaLimitPrintfFifoSize, 1 << 20},
                                                              {cudaLimitMallocHeapSize, 8 << 20}};
  return limits[limit];
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
extern "C" {

cudaError_t cudaDeviceGetLimit(std::size_t* value, cudaLimit limit) {
  return api_result(value, [&](Device&) { return limit_named(limit); });
}
cudaError_t cudaDeviceSetLimit(cudaLimit limit, std::size_t value) {
  return api_call([&](Device&) { limit_named(limit) = value; });
}
cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return api_result(flags, [](Device&) { return device_flags; });
}
cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return api_call([&](Device&) { device_flags = flags; });
}
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return api_result(can, [&](Device&) {
    require(device == 0 && peer == 0, Status::invalid_device);
    return 0;
  });
}
cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return api_result(priority, [&](Device& device) {
    device.streams[stream];
    return 0;
  });
}
KASSAY_ALIAS(cudaStreamGetPriority, _ptsz);

// Every attribute of a stream, such as its window in L2, is a hint.
cudaError_t cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID,
                                   const cudaStreamAttrValue* value) {
  return api_call([&](Device& device) {
    device.streams[stream];
    require(value != nullptr);
  });
}
KASSAY_ALIAS(cudaStreamSetAttribute, _ptsz);
cudaError_t cudaCtxResetPersistingL2Cache() { return cudaSuccess; }

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  static thread_local cudaStreamCaptureMode own = cudaStreamCaptureModeGlobal;
  return api_result(mode, [&](Device&) { return std::exchange(own, *mode); });
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
