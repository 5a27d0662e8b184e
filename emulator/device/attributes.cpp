#include "device/attributes.hpp"

#include "machine/limits.hpp"

namespace kassay::emulator {

// These describe the card, and not what the emulator can run: a kernel that goes on to use a
// texture is refused by name.
std::optional<int> attribute_of(const Gpu& gpu, int number) {
  constexpr int kLast = 147;
  constexpr u32 kVendor = 0x10de;
  if (number < 1 || number > kLast) return std::nullopt;
  const bool is_ampere = gpu.capability >= 80;  // or later
  const bool is_hopper = gpu.capability >= 90;
  const bool is_fabric = is_hopper && gpu.has_ecc;  // a data-centre card that NVSwitch can join
  // NOLINTBEGIN(bugprone-branch-clone): a table, with a line for each attribute.
  switch (number) {
    case 1: return kMaxBlockThreads;                      // MaxThreadsPerBlock
    case 2: return kMaxBlock[0];                          // MaxBlockDimX
    case 3: return kMaxBlock[1];                          // MaxBlockDimY
    case 4: return kMaxBlock[2];                          // MaxBlockDimZ
    case 5: return kMaxGrid[0];                           // MaxGridDimX
    case 6: return kMaxGrid[1];                           // MaxGridDimY
    case 7: return kMaxGrid[2];                           // MaxGridDimZ
    case 8: return kDefaultSharedBytes;                   // MaxSharedMemoryPerBlock
    case 9: return 65536;                                 // TotalConstantMemory
    case 10: return kLanes;                               // WarpSize
    case 11: return 2147483647;                           // MaxPitch
    case 12: return gpu.registers_per_multiprocessor;     // MaxRegistersPerBlock
    case 13: return gpu.clock_khz;                        // ClockRate
    case 14: return 512;                                  // TextureAlignment
    case 15: return 1;                                    // GpuOverlap
    case 16: return gpu.multiprocessors;                  // MultiProcessorCount
    case 19: return 1;                                    // CanMapHostMemory
    case 21: return 131072;                               // MaxTexture1DWidth
    case 22: return 131072;                               // MaxTexture2DWidth
    case 23: return 65536;                                // MaxTexture2DHeight
    case 24: return 16384;                                // MaxTexture3DWidth
    case 25: return 16384;                                // MaxTexture3DHeight
    case 26: return 16384;                                // MaxTexture3DDepth
    case 27: return 32768;                                // MaxTexture2DLayeredWidth
    case 28: return 32768;                                // MaxTexture2DLayeredHeight
    case 29: return 2048;                                 // MaxTexture2DLayeredLayers
    case 30: return 512;                                  // SurfaceAlignment
    case 31: return 1;                                    // ConcurrentKernels
    case 32: return gpu.has_ecc;                          // EccEnabled
    case 36: return gpu.memory_clock_khz;                 // MemoryClockRate
    case 37: return gpu.memory_bus_bits;                  // GlobalMemoryBusWidth
    case 38: return gpu.l2_bytes;                         // L2CacheSize
    case 39: return gpu.threads_per_multiprocessor;       // MaxThreadsPerMultiProcessor
    case 40: return gpu.copy_engines;                     // AsyncEngineCount
    case 41: return 1;                                    // UnifiedAddressing
    case 42: return 32768;                                // MaxTexture1DLayeredWidth
    case 43: return 2048;                                 // MaxTexture1DLayeredLayers
    case 44: return 1;                                    // CanTex2DGather
    case 45: return 32768;                                // MaxTexture2DGatherWidth
    case 46: return 32768;                                // MaxTexture2DGatherHeight
    case 47: return 8192;                                 // MaxTexture3DWidthAlt
    case 48: return 8192;                                 // MaxTexture3DHeightAlt
    case 49: return 32768;                                // MaxTexture3DDepthAlt
    case 51: return 32;                                   // TexturePitchAlignment
    case 52: return 32768;                                // MaxTextureCubemapWidth
    case 53: return 32768;                                // MaxTextureCubemapLayeredWidth
    case 54: return 2046;                                 // MaxTextureCubemapLayeredLayers
    case 55: return 32768;                                // MaxSurface1DWidth
    case 56: return 131072;                               // MaxSurface2DWidth
    case 57: return 65536;                                // MaxSurface2DHeight
    case 58: return 16384;                                // MaxSurface3DWidth
    case 59: return 16384;                                // MaxSurface3DHeight
    case 60: return 16384;                                // MaxSurface3DDepth
    case 61: return 32768;                                // MaxSurface1DLayeredWidth
    case 62: return 2048;                                 // MaxSurface1DLayeredLayers
    case 63: return 32768;                                // MaxSurface2DLayeredWidth
    case 64: return 32768;                                // MaxSurface2DLayeredHeight
    case 65: return 2048;                                 // MaxSurface2DLayeredLayers
    case 66: return 32768;                                // MaxSurfaceCubemapWidth
    case 67: return 32768;                                // MaxSurfaceCubemapLayeredWidth
    case 68: return 2046;                                 // MaxSurfaceCubemapLayeredLayers
    case 69: return 268435456;                            // MaxTexture1DLinearWidth
    case 70: return 131072;                               // MaxTexture2DLinearWidth
    case 71: return 65000;                                // MaxTexture2DLinearHeight
    case 72: return 2097120;                              // MaxTexture2DLinearPitch
    case 73: return 32768;                                // MaxTexture2DMipmappedWidth
    case 74: return 32768;                                // MaxTexture2DMipmappedHeight
    case 75: return gpu.capability / 10;                  // ComputeCapabilityMajor
    case 76: return gpu.capability % 10;                  // ComputeCapabilityMinor
    case 77: return 32768;                                // MaxTexture1DMipmappedWidth
    case 78: return 1;                                    // StreamPrioritiesSupported
    case 79: return 1;                                    // GlobalL1CacheSupported
    case 80: return 1;                                    // LocalL1CacheSupported
    case 81: return gpu.shared_bytes_per_multiprocessor;  // MaxSharedMemoryPerMultiprocessor
    case 82: return gpu.registers_per_multiprocessor;     // MaxRegistersPerMultiprocessor
    case 83: return 1;                                    // ManagedMemory
    case 87: return gpu.single_to_double;                 // SingleToDoublePrecisionPerfRatio
    case 89: return 1;                                    // ConcurrentManagedAccess
    case 90: return 1;                                    // ComputePreemptionSupported
    case 91: return 1;                                    // CanUseHostPointerForRegisteredMem
    case 95: return 1;                                    // CooperativeLaunch
    case 96: return 1;                                    // CooperativeMultiDeviceLaunch
    case 97: return gpu.max_shared_bytes();               // MaxSharedMemoryPerBlockOptin
    case 99: return 1;                                    // HostRegisterSupported
    case 102: return 1;                                   // VirtualMemoryManagementSupported
    case 103: return 1;                                   // HandleTypePosixFileDescriptorSupported
    case 106: return gpu.blocks_per_multiprocessor;       // MaxBlocksPerMultiprocessor
    case 107: return is_ampere;                           // GenericCompressionSupported
    case 108: return is_ampere ? gpu.l2_bytes / 8 * 5 : 0;  // MaxPersistingL2CacheSize
    case 109: return is_ampere ? 134217728 : 0;             // MaxAccessPolicyWindowSize
    case 110: return gpu.has_ecc;                           // GPUDirectRDMAWithCudaVMMSupported
    case 111: return gpu.reserved_shared_bytes;             // ReservedSharedMemoryPerBlock
    case 112: return 1;                                     // SparseCudaArraySupported
    case 113: return 1;                                     // HostRegisterReadOnlySupported
    case 114: return 1;                                     // TimelineSemaphoreInteropSupported
    case 115: return 1;                                     // MemoryPoolsSupported
    case 116: return gpu.has_ecc;                           // GPUDirectRDMASupported
    case 117: return 1;                                     // GPUDirectRDMAFlushWritesOptions
    case 118: return is_ampere ? 100 : 0;                   // GPUDirectRDMAWritesOrdering
    case 119: return is_fabric ? 9 : 1;                     // MemoryPoolSupportedHandleTypes
    case 120: return is_hopper;                             // ClusterLaunch
    case 121: return 1;                                     // DeferredMappingCudaArraySupported
    case 122: return 1;                                     // CanUse64BitStreamMemOps
    case 123: return 1;                                     // CanUseStreamWaitValueNor
    case 124: return gpu.has_ecc;                           // DmaBufSupported
    case 125: return 1;                                     // IpcEventSupport
    case 126: return is_hopper ? 4 : 1;                     // MemSyncDomainCount
    case 127: return is_hopper;                             // TensorMapAccessSupported
    case 128: return is_fabric;                             // HandleTypeFabricSupported
    case 129: return is_hopper;                             // UnifiedFunctionPointers
    case 131: return ~0U;                                   // NumaId
    case 139: return gpu.pci_id << 16 | kVendor;            // GpuPciDeviceId
    case 141: return 1;  // HostNumaVirtualMemoryManagementSupported
    case 142: return 1;  // HostNumaMemoryPoolsSupported
    case 144: return 1;  // HostMemoryPoolsSupported
    case 145: return 1;  // HostVirtualMemoryManagementSupported
    default: return 0;   // a feature that these cards lack, or where the card is plugged in
  }
  // NOLINTEND(bugprone-branch-clone)
}

}  // namespace kassay::emulator
