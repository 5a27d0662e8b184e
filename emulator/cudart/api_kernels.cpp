// The runtime API: modules, kernels and launches.
#include <fmt/core.h>

#include <algorithm>

#include "cudart/api.hpp"
#include "cudart/per_thread.hpp"
#include "device/launch_limits.hpp"
#include "isa/symbols.hpp"
#pragma GCC visibility push(default)
#include "kassay/emulator/profiles.hpp"
#pragma GCC visibility pop

using namespace kassay::emulator;

namespace {

// What <<<...>>> leaves for the host stub that it then calls.
struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes;
  cudaStream_t stream;
};
thread_local std::vector<Configuration> configurations;

struct FatbinWrapper {
  int magic;
  int version;
  const char* image;
};
constexpr int kWrapperMagic = 0x466243b1;

LaunchShape shape_of(dim3 grid, dim3 block, std::size_t shared_bytes) {
  return {{{grid.x, grid.y, grid.z}}, {{block.x, block.y, block.z}}, shared_bytes};
}

cudaError_t launch(const void* function, const Configuration& how, void** arguments,
                   bool cooperative) {
  return api_call([&](Device& device) {
    LaunchShape shape = shape_of(how.grid, how.block, how.shared_bytes);
    shape.cooperative = cooperative;
    device.launch(device.loaded.kernel(function), shape, arguments, how.stream);
  });
}

bool changes_only_speed(const cudaLaunchAttribute& attribute) {
  switch (attribute.id) {
    case cudaLaunchAttributeIgnore:
    case cudaLaunchAttributePriority:
    case cudaLaunchAttributeAccessPolicyWindow:
    case cudaLaunchAttributeClusterSchedulingPolicyPreference:
    case cudaLaunchAttributePreferredClusterDimension:
    case cudaLaunchAttributeMemSyncDomain:
    case cudaLaunchAttributeMemSyncDomainMap:
    case cudaLaunchAttributePreferredSharedMemoryCarveout: return true;
    default: return false;
  }
}

std::string describe(const cudaLaunchAttribute& attribute) {
  static const std::map<int, const char*> names{
#define KASSAY_ATTRIBUTE(name) {name, #name},
#include "cuda_launch_attributes.inc"
#undef KASSAY_ATTRIBUTE
  };
  const auto found = names.find(attribute.id);
  return found != names.end() ? fmt::format("a launch with {}", found->second)
                              : "a launch with an unknown attribute";
}

LaunchShape shape_of(Device& device, const cudaLaunchConfig_t* how) {
  require(how != nullptr);
  LaunchShape shape = shape_of(how->gridDim, how->blockDim, how->dynamicSmemBytes);
  for (const cudaLaunchAttribute& attribute : std::span(how->attrs, how->numAttrs)) {
    const cudaLaunchAttributeValue& value = attribute.val;
    if (attribute.id == cudaLaunchAttributeCooperative) {
      shape.cooperative = value.cooperative != 0;
    } else if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization) {
      shape.is_dependent = value.programmaticStreamSerializationAllowed != 0;
    } else if (attribute.id == cudaLaunchAttributeClusterDimension) {
      const auto [x, y, z] = value.clusterDim;
      shape.has_explicit_cluster = (x | y | z) != 0;
      shape.cluster = shape.has_explicit_cluster ? Extent{{x, y, z}} : Extent{};
    } else if (!changes_only_speed(attribute)) {
      device.refuse_as_unsupported(describe(attribute));
    }
  }
  return shape;
}

// Keeps the cause of a failed load for Control::load_error.
template <class Body>
cudaError_t load_call(Body body) {
  return api_call([&](Device& device) {
    device.last_load_error.clear();
    try {
      body(device);
    } catch (const PtxError& error) {
      device.last_load_error = error.what();
      throw Refusal{Status::invalid_ptx};
    } catch (const Unsupported& gap) {
      device.last_load_error = fmt::format("{}: the emulator cannot run {}", gap.line, gap.what());
      throw Refusal{Status::not_supported};
    } catch (const ptx::FatbinError& error) {
      device.last_load_error = fmt::format("1: {}", error.what());
      throw Refusal{Status::invalid_kernel_image};
    }
  });
}

std::vector<std::string> kernel_names(Module& module) {
  std::vector<std::string> names;
  for (const auto& [name, function] : module.syntax().functions) {
    if (function.is_kernel && function.body) names.emplace_back(name);
  }
  return names;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// NOLINTBEGIN(bugprone-reserved-identifier): these are the names that nvcc's host code calls.
void** __cudaRegisterFatBinary(void* wrapper) {
  const auto& fields = *static_cast<const FatbinWrapper*>(wrapper);
  const char* image =
      fields.magic == kWrapperMagic ? fields.image : static_cast<const char*>(wrapper);
  return reinterpret_cast<void**>(&ApiLock().device.loaded.register_fatbin(image));
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void** module) {
  api_call([&](Device& device) { device.loaded.unload(static_cast<void*>(module)); });
}
char __cudaInitModule(void** module) {
  api_call([&](Device&) { reinterpret_cast<Module*>(module)->initialise_managed(); });
  return 1;
}

void __cudaRegisterFunction(void** module, const char* host_function, char*, const char* name, int,
                            uint3*, uint3*, dim3*, dim3*, int*) {
  ApiLock().device.loaded.add_kernel(*reinterpret_cast<Module*>(module), name, host_function);
}
void __cudaRegisterVar(void** module, char* host_variable, char*, const char* name, int,
                       std::size_t, int, int) {
  ApiLock().device.loaded.add_variable(*reinterpret_cast<Module*>(module), name, host_variable);
}

void __cudaRegisterManagedVar(void** module, void** host_pointer, char*, const char* name, int,
                              std::size_t size, int, int) {
  Module& owner = *reinterpret_cast<Module*>(module);
  *host_pointer = pointer_to(owner.add_managed(name, size));
  ApiLock().device.loaded.add_variable(owner, name, *host_pointer);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes,
                                       void* stream) {
  return api_call([&](Device&) {
    require(!configurations.empty(), Status::missing_configuration);
    *grid = configurations.back().grid;
    *block = configurations.back().block;
    *shared_bytes = configurations.back().shared_bytes;
    *static_cast<cudaStream_t*>(stream) = configurations.back().stream;
    configurations.pop_back();
  });
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  return cudaGetKernel(kernel, function);
}
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared_bytes, cudaStream_t stream) {
  return launch(kernel, {grid, block, shared_bytes, stream}, arguments, false);
}
KASSAY_PER_THREAD(__cudaLaunchKernel, _ptsz, 6);
// NOLINTEND(bugprone-reserved-identifier)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
cudaError_t cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  return api_result(kernel, [&](Device& device) {
    return reinterpret_cast<cudaKernel_t>(&device.loaded.kernel(function));
  });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  return launch(function, {grid, block, shared_bytes, stream}, arguments, false);
}
cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block,
                                        void** arguments, std::size_t shared_bytes,
                                        cudaStream_t stream) {
  return launch(function, {grid, block, shared_bytes, stream}, arguments, true);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* function,
                                void** arguments) {
  return api_call([&](Device& device) {
    const LaunchShape shape = shape_of(device, how);
    device.launch(device.loaded.kernel(function), shape, arguments, how->stream);
  });
}
KASSAY_PER_THREAD(cudaLaunchKernel, _ptsz, 6);
KASSAY_PER_THREAD(cudaLaunchCooperativeKernel, _ptsz, 6);
KASSAY_PER_THREAD(cudaLaunchKernelExC, _ptsz, 3);

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  return load_call([&](Device& device) {
    require(library != nullptr && code != nullptr);
    *library = reinterpret_cast<cudaLibrary_t>(&device.loaded.load(static_cast<const char*>(code)));
  });
}
cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return api_call([&](Device& device) { device.loaded.unload(library); });
}

// Malformed PTX fails here. PTX that the emulator lacks fails at the launch, as a finding.
cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return load_call([&](Device& device) {
    Module& module = device.loaded.module(library);
    if (const std::vector<std::string> names = kernel_names(module);
        std::ranges::count(names, name) == 0) {
      device.last_load_error = fmt::format("1: no kernel is named '{}'", name);
      for (std::size_t i = 0; i < std::min<std::size_t>(names.size(), 8); ++i) {
        device.last_load_error += (i == 0 ? "; it has " : ", ") + names[i];
      }
      throw Refusal{Status::symbol_not_found};
    }
    Kernel& found = device.loaded.add_kernel(module, name);
    *kernel = reinterpret_cast<cudaKernel_t>(&found);
    found.is_supported();
  });
}
cudaError_t cudaLibraryGetGlobal(void** address, std::size_t* size, cudaLibrary_t library,
                                 const char* name) {
  return api_call([&](Device& device) {
    const auto [start, bytes] = device.loaded.module(library).variable(name);
    if (address != nullptr) *address = pointer_to(start);
    if (size != nullptr) *size = bytes;
  });
}

cudaError_t cudaFuncGetParamInfo(const void* function, std::size_t index, std::size_t* offset,
                                 std::size_t* size) {
  return api_call([&](Device& device) {
    const ptx::Function& declaration = device.loaded.kernel(function).declaration();
    require(index < declaration.parameters.size());
    if (offset != nullptr) *offset = lay_out_parameters(declaration)[index];
    if (size != nullptr) *size = declaration.parameters[index].size;
  });
}
cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return api_result(name,
                    [&](Device& device) { return device.loaded.kernel(function).name().c_str(); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return api_result(attributes, [&](Device& device) {
    Kernel& kernel = device.loaded.kernel(function);
    const Program& program = kernel.program();
    device.was_asked = true;
    cudaFuncAttributes found{};
    found.sharedSizeBytes = program.static_shared_bytes;
    found.localSizeBytes = program.local_bytes;
    found.maxThreadsPerBlock = max_block_threads(device.gpu, kernel);
    found.numRegs = assumed_registers(kernel);
    found.ptxVersion = kernel.module().syntax().target;
    found.binaryVersion = device.gpu.capability;
    found.maxDynamicSharedSizeBytes = kernel.max_dynamic_shared_bytes();
    found.preferredShmemCarveout = cudaSharedmemCarveoutDefault;
    const std::vector<u64>& cluster = kernel.declaration().required_cluster;
    if (!cluster.empty()) {
      found.requiredClusterWidth = cluster[0];
      found.requiredClusterHeight = cluster[1];
      found.requiredClusterDepth = cluster[2];
    }
    found.clusterDimMustBeSet = kernel.declaration().needs_cluster;
    found.nonPortableClusterSizeAllowed = kernel.allows_large_clusters;
    return found;
  });
}
cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return api_call([&](Device& device) {
    Kernel& kernel = device.loaded.kernel(function);
    if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed)
      kernel.allows_large_clusters = value != 0;
    if (const unsigned axis = attribute - cudaFuncAttributeRequiredClusterWidth; axis < 3)
      kernel.cluster_set_by_host[axis] = value;
    require(attribute >= cudaFuncAttributeMaxDynamicSharedMemorySize &&
            attribute < cudaFuncAttributeMax);
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    if (!kernel.module().has_ptx() || !kernel.is_supported()) return;  // the launch is refused
    require(value >= 0 && value + kernel.program().static_shared_bytes <=
                              gpu_for(device.gpu, kernel).max_shared_bytes());
    kernel.dynamic_shared_limit = value;
  });
}
cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute,
                                            int value, int) {
  return cudaFuncSetAttribute(kernel, attribute, value);
}
cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache) {
  return api_call([&](Device& device) { device.loaded.kernel(function); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int threads, std::size_t shared_bytes) {
  return api_result(blocks, [&](Device& device) {
    device.was_asked = true;
    return resident_blocks_per_multiprocessor(device.gpu, device.loaded.kernel(function), threads,
                                              shared_bytes);
  });
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* blocks, const void* function, int threads, std::size_t shared_bytes, unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes);
}
cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                           const cudaLaunchConfig_t* how) {
  return api_result(clusters, [&](Device& device) {
    Kernel& kernel = device.loaded.kernel(function);
    LaunchShape shape = shape_of(device, how);
    settle_cluster(device.gpu, kernel, shape);
    constexpr u64 kMostBlocks = 8;  // of clusters, on a multiprocessor
    return resident_clusters(device.gpu, shape.cluster.count(),
                             std::min(kMostBlocks, resident_blocks_per_multiprocessor(
                                                       device.gpu, kernel, shape.block.count(),
                                                       shape.dynamic_shared_bytes)));
  });
}
cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* function,
                                                 const cudaLaunchConfig_t*) {
  return api_result(
      size, [&](Device& device) { return max_cluster_blocks(device.loaded.kernel(function)); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

std::uint64_t kassay_emulator_digest() { return ApiLock().device.dry_run_digest(); }

bool kassay_emulator_was_asked() { return ApiLock().device.was_asked; }

}  // extern "C"
#pragma GCC visibility pop
