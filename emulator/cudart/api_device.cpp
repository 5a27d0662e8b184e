// The runtime API: what the device is.
#include <algorithm>

#include "cudart/api.hpp"
#include "device/attributes.hpp"

using namespace kassay::emulator;

namespace {

cudaDeviceProp properties_of(const Gpu& gpu) {
  const auto set = [&](auto* field, auto... attributes) {
    ((*field++ = *attribute_of(gpu, attributes)), ...);
  };
  cudaDeviceProp all{};
  std::ranges::copy("kassay emulator (" + std::string(gpu.name) + ")", all.name);
  all.totalGlobalMem = gpu.memory_bytes;
  set(&all.sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock);
  set(&all.regsPerBlock, cudaDevAttrMaxRegistersPerBlock);
  set(&all.warpSize, cudaDevAttrWarpSize);
  set(&all.memPitch, cudaDevAttrMaxPitch);
  set(&all.maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
  set(all.maxThreadsDim, cudaDevAttrMaxBlockDimX, cudaDevAttrMaxBlockDimY, cudaDevAttrMaxBlockDimZ);
  set(all.maxGridSize, cudaDevAttrMaxGridDimX, cudaDevAttrMaxGridDimY, cudaDevAttrMaxGridDimZ);
  set(&all.totalConstMem, cudaDevAttrTotalConstantMemory);
  set(&all.major, cudaDevAttrComputeCapabilityMajor);
  set(&all.minor, cudaDevAttrComputeCapabilityMinor);
  set(&all.textureAlignment, cudaDevAttrTextureAlignment);
  set(&all.texturePitchAlignment, cudaDevAttrTexturePitchAlignment);
  set(&all.multiProcessorCount, cudaDevAttrMultiProcessorCount);
  set(&all.canMapHostMemory, cudaDevAttrCanMapHostMemory);
  set(&all.maxTexture1D, cudaDevAttrMaxTexture1DWidth);
  set(&all.maxTexture1DMipmap, cudaDevAttrMaxTexture1DMipmappedWidth);
  set(all.maxTexture2D, cudaDevAttrMaxTexture2DWidth, cudaDevAttrMaxTexture2DHeight);
  set(all.maxTexture2DMipmap, cudaDevAttrMaxTexture2DMipmappedWidth,
      cudaDevAttrMaxTexture2DMipmappedHeight);
  set(all.maxTexture2DLinear, cudaDevAttrMaxTexture2DLinearWidth,
      cudaDevAttrMaxTexture2DLinearHeight, cudaDevAttrMaxTexture2DLinearPitch);
  set(all.maxTexture2DGather, cudaDevAttrMaxTexture2DGatherWidth,
      cudaDevAttrMaxTexture2DGatherHeight);
  set(all.maxTexture3D, cudaDevAttrMaxTexture3DWidth, cudaDevAttrMaxTexture3DHeight,
      cudaDevAttrMaxTexture3DDepth);
  set(all.maxTexture3DAlt, cudaDevAttrMaxTexture3DWidthAlt, cudaDevAttrMaxTexture3DHeightAlt,
      cudaDevAttrMaxTexture3DDepthAlt);
  set(&all.maxTextureCubemap, cudaDevAttrMaxTextureCubemapWidth);
  set(all.maxTexture1DLayered, cudaDevAttrMaxTexture1DLayeredWidth,
      cudaDevAttrMaxTexture1DLayeredLayers);
  set(all.maxTexture2DLayered, cudaDevAttrMaxTexture2DLayeredWidth,
      cudaDevAttrMaxTexture2DLayeredHeight, cudaDevAttrMaxTexture2DLayeredLayers);
  set(all.maxTextureCubemapLayered, cudaDevAttrMaxTextureCubemapLayeredWidth,
      cudaDevAttrMaxTextureCubemapLayeredLayers);
  set(&all.maxSurface1D, cudaDevAttrMaxSurface1DWidth);
  set(all.maxSurface2D, cudaDevAttrMaxSurface2DWidth, cudaDevAttrMaxSurface2DHeight);
  set(all.maxSurface3D, cudaDevAttrMaxSurface3DWidth, cudaDevAttrMaxSurface3DHeight,
      cudaDevAttrMaxSurface3DDepth);
  set(all.maxSurface1DLayered, cudaDevAttrMaxSurface1DLayeredWidth,
      cudaDevAttrMaxSurface1DLayeredLayers);
  set(all.maxSurface2DLayered, cudaDevAttrMaxSurface2DLayeredWidth,
      cudaDevAttrMaxSurface2DLayeredHeight, cudaDevAttrMaxSurface2DLayeredLayers);
  set(&all.maxSurfaceCubemap, cudaDevAttrMaxSurfaceCubemapWidth);
  set(all.maxSurfaceCubemapLayered, cudaDevAttrMaxSurfaceCubemapLayeredWidth,
      cudaDevAttrMaxSurfaceCubemapLayeredLayers);
  set(&all.surfaceAlignment, cudaDevAttrSurfaceAlignment);
  set(&all.concurrentKernels, cudaDevAttrConcurrentKernels);
  set(&all.ECCEnabled, cudaDevAttrEccEnabled);
  set(&all.asyncEngineCount, cudaDevAttrAsyncEngineCount);
  set(&all.unifiedAddressing, cudaDevAttrUnifiedAddressing);
  set(&all.memoryBusWidth, cudaDevAttrGlobalMemoryBusWidth);
  set(&all.l2CacheSize, cudaDevAttrL2CacheSize);
  set(&all.persistingL2CacheMaxSize, cudaDevAttrMaxPersistingL2CacheSize);
  set(&all.maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor);
  set(&all.streamPrioritiesSupported, cudaDevAttrStreamPrioritiesSupported);
  set(&all.globalL1CacheSupported, cudaDevAttrGlobalL1CacheSupported);
  set(&all.localL1CacheSupported, cudaDevAttrLocalL1CacheSupported);
  set(&all.sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  set(&all.regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor);
  set(&all.managedMemory, cudaDevAttrManagedMemory);
  set(&all.concurrentManagedAccess, cudaDevAttrConcurrentManagedAccess);
  set(&all.computePreemptionSupported, cudaDevAttrComputePreemptionSupported);
  set(&all.canUseHostPointerForRegisteredMem, cudaDevAttrCanUseHostPointerForRegisteredMem);
  set(&all.cooperativeLaunch, cudaDevAttrCooperativeLaunch);
  set(&all.sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  set(&all.maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor);
  set(&all.accessPolicyMaxWindowSize, cudaDevAttrMaxAccessPolicyWindowSize);
  set(&all.reservedSharedMemPerBlock, cudaDevAttrReservedSharedMemoryPerBlock);
  set(&all.hostRegisterSupported, cudaDevAttrHostRegisterSupported);
  set(&all.sparseCudaArraySupported, cudaDevAttrSparseCudaArraySupported);
  set(&all.hostRegisterReadOnlySupported, cudaDevAttrHostRegisterReadOnlySupported);
  set(&all.timelineSemaphoreInteropSupported, cudaDevAttrTimelineSemaphoreInteropSupported);
  set(&all.memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported);
  set(&all.gpuDirectRDMASupported, cudaDevAttrGPUDirectRDMASupported);
  set(&all.gpuDirectRDMAFlushWritesOptions, cudaDevAttrGPUDirectRDMAFlushWritesOptions);
  set(&all.gpuDirectRDMAWritesOrdering, cudaDevAttrGPUDirectRDMAWritesOrdering);
  set(&all.memoryPoolSupportedHandleTypes, cudaDevAttrMemoryPoolSupportedHandleTypes);
  set(&all.deferredMappingCudaArraySupported, cudaDevAttrDeferredMappingCudaArraySupported);
  set(&all.ipcEventSupported, cudaDevAttrIpcEventSupport);
  set(&all.clusterLaunch, cudaDevAttrClusterLaunch);
  set(&all.unifiedFunctionPointers, cudaDevAttrClusterLaunch);
  set(&all.deviceNumaId, cudaDevAttrNumaId);
  set(&all.gpuPciDeviceID, cudaDevAttrGpuPciDeviceId);
  set(&all.gpuPciSubsystemID, cudaDevAttrGpuPciSubsystemId);
  return all;
}

template <class Value, class Given>
cudaError_t give(Value* result, Given value, int device = 0) {
  return api_result(result, [&](Device&) {
    require(device == 0, Status::invalid_device);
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
  ApiLock().device.was_asked = true;
  ApiLock().device.told_capability = true;
  return give(properties, properties_of(Device::instance().gpu), device);
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return api_result(value, [&](Device& emulated) {
    require(device == 0, Status::invalid_device);
    emulated.was_asked = true;
    if (attribute == cudaDevAttrComputeCapabilityMajor || attribute == cudaDevAttrClusterLaunch)
      emulated.told_capability = true;
    const std::optional<int> found = attribute_of(emulated.gpu, attribute);
    require(found.has_value());
    return *found;
  });
}
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  for (int* priority : {least, greatest}) {
    if (priority != nullptr) *priority = 0;
  }
  return cudaSuccess;
}
// The profiler's header is in a package of its own.
[[gnu::visibility("default")]] cudaError_t cudaProfilerStart() { return cudaSuccess; }
[[gnu::visibility("default")]] cudaError_t cudaProfilerStop() { return cudaSuccess; }
// Unlike a real reset, this keeps allocations and streams.
cudaError_t cudaDeviceReset() {
  return api_call([](Device& device) { device.recover(); });
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

extern "C" [[gnu::visibility("default")]] Control* kassay_emulator_control() {
  driver_library();
  return &Device::instance();
}
