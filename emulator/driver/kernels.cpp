// The driver API: modules, libraries, kernels and launches.
#include <fmt/core.h>

#include <fstream>
#include <span>

#include "cudart/per_thread.hpp"
#include "device/launch_limits.hpp"
#include "driver/api.hpp"
#include "isa/symbols.hpp"
#include "program/journal_writer.hpp"

using namespace kassay::emulator;

namespace {

bool is_machine_code(const char* image) {
  if (ptx::is_fatbin(image)) {
    return std::ranges::none_of(ptx::list_code(ptx::fatbin_at(image)),
                                [](const ptx::EmbeddedCode& code) { return code.target.is_ptx; });
  }
  return std::strncmp(image, "\177ELF", 4) == 0;
}

// Machine code loads, since a program may never launch it.
template <class Handle>
CUresult load_image(Handle* module, const void* code) {
  return driver_result(module, [&](Device& device) {
    require(code != nullptr);
    const auto* const image = static_cast<const char*>(code);
    if (is_machine_code(image)) return reinterpret_cast<Handle>(&device.loaded.register_fatbin(""));
    cudaLibrary_t library = nullptr;
    const cudaError_t error =
        cudaLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (error != cudaSuccess)
      queue_gap("a module", "the emulator cannot read its PTX, at line " + device.last_load_error);
    must(error);
    return reinterpret_cast<Handle>(library);
  });
}

template <class Handle>
CUresult load_file(Handle* module, const char* path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return CUDA_ERROR_FILE_NOT_FOUND;
  return load_image(module, std::string(std::istreambuf_iterator<char>(file), {}).c_str());
}

// The checker knows instructions by their addresses, which the next module may get.
CUresult unload_image(const void* module) {
  return driver_call([&](Device& device) {
    device.loaded.unload(module);
    device.monitor.unwritten.finish();
  });
}

// Whatever is wrong with its body is for the launch to say.
template <class Handle>
CUresult find_kernel(Handle* kernel, const void* module_handle, const char* name) {
  return driver_result(kernel, [&](Device& device) {
    Module& module = device.loaded.module(module_handle);
    require(name != nullptr);
    require(!module.has_ptx() || module.has_kernel(name), Status::symbol_not_found);
    return reinterpret_cast<Handle>(&device.loaded.add_kernel(module, name));
  });
}

CUresult find_global(CUdeviceptr* address, std::size_t* size, void* module, const char* name) {
  const CUresult result = KASSAY_VIA_RUNTIME(cudaLibraryGetGlobal(
      reinterpret_cast<void**>(address), size, static_cast<cudaLibrary_t>(module), name));
  return static_cast<int>(result) == cudaErrorInvalidSymbol ? CUDA_ERROR_NOT_FOUND : result;
}

// A launch may give its parameters as one buffer, in a list of keys and values.
std::vector<void*> parameters_in(void** extra, Kernel& kernel) {
  char* buffer = nullptr;
  std::size_t size = 0;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<char*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<std::size_t*>(extra[1]);
  }
  const std::vector<u64> offsets = lay_out_parameters(kernel.declaration());
  std::vector<void*> parameters;
  for (const auto& parameter : kernel.declaration().parameters) {
    const u64 offset = offsets[parameters.size()];
    if (buffer == nullptr || offset + parameter.size > size) return {};  // the launch is refused
    parameters.push_back(buffer + offset);
  }
  return parameters;
}

cudaLaunchConfig_t for_runtime(const CUlaunchConfig* how) {
  static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
  require(how != nullptr);
  return {{how->gridDimX, how->gridDimY, how->gridDimZ},
          {how->blockDimX, how->blockDimY, how->blockDimZ},
          how->sharedMemBytes,
          how->hStream,
          reinterpret_cast<cudaLaunchAttribute*>(how->attrs),
          how->numAttrs};
}

int attribute_in(const cudaFuncAttributes& all, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return all.maxThreadsPerBlock;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return all.sharedSizeBytes;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: return all.constSizeBytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return all.localSizeBytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return all.numRegs;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return all.ptxVersion;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return all.binaryVersion;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return all.maxDynamicSharedSizeBytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return all.preferredShmemCarveout;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET: return all.clusterDimMustBeSet;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: return all.requiredClusterWidth;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: return all.requiredClusterHeight;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: return all.requiredClusterDepth;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      return all.nonPortableClusterSizeAllowed;
    default: return 0;
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
extern "C" {

CUresult cuModuleLoad(CUmodule* module, const char* path) { return load_file(module, path); }
CUresult cuModuleLoadData(CUmodule* module, const void* code) { return load_image(module, code); }
CUresult cuModuleLoadDataEx(CUmodule* module, const void* code, unsigned, CUjit_option*, void**) {
  return load_image(module, code);
}
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* code) {
  return load_image(module, code);
}
CUresult cuModuleUnload(CUmodule module) { return unload_image(module); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return find_kernel(function, module, name);
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, std::size_t* size, CUmodule module,
                           const char* name) {
  return find_global(address, size, module, name);
}
CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return driver_value(mode, CU_MODULE_LAZY_LOADING);
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  return load_image(library, code);
}
CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option*, void**,
                               unsigned, CUlibraryOption*, void**, unsigned) {
  return load_file(library, path);
}
CUresult cuLibraryUnload(CUlibrary library) { return unload_image(library); }
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return find_kernel(kernel, library, name);
}
CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return driver_value(module, reinterpret_cast<CUmodule>(library));
}
CUresult cuLibraryGetGlobal(CUdeviceptr* address, std::size_t* size, CUlibrary library,
                            const char* name) {
  return find_global(address, size, library, name);
}
CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return driver_value(function, reinterpret_cast<CUfunction>(kernel));
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return driver_result(value, [&](Device& device) {
    Kernel& kernel = device.loaded.kernel(function);
    // Triton asks these of each kernel that it loads. Its blocks fit whatever ptxas would count.
    if (!kernel.declaration().required_threads.empty() && !kernel.module().from_library) {
      if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS) return 32;
      if (attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) return 0;
      if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        return static_cast<int>(max_block_threads(device.gpu, kernel));
    }
    cudaFuncAttributes all{};
    must(cudaFuncGetAttributes(&all, function));
    return attribute_in(all, attribute);
  });
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  // Triton tries attributes of later drivers, and does without them.
  if (attribute > CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE)
    return CUDA_ERROR_INVALID_VALUE;
  return KASSAY_VIA_RUNTIME(
      cudaFuncSetAttribute(function, static_cast<cudaFuncAttribute>(attribute), value));
}
CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache preference) {
  return KASSAY_VIA_RUNTIME(
      cudaFuncSetCacheConfig(function, static_cast<cudaFuncCache>(preference)));
}
CUresult cuFuncGetName(const char** name, CUfunction function) {
  return KASSAY_VIA_RUNTIME(cudaFuncGetName(name, function));
}
CUresult cuFuncGetParamInfo(CUfunction function, std::size_t index, std::size_t* offset,
                            std::size_t* size) {
  return KASSAY_VIA_RUNTIME(cudaFuncGetParamInfo(function, index, offset, size));
}
CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel,
                              CUdevice) {
  return cuFuncGetAttribute(value, attribute, reinterpret_cast<CUfunction>(kernel));
}
CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice) {
  return cuFuncSetAttribute(reinterpret_cast<CUfunction>(kernel), attribute, value);
}
CUresult cuKernelSetCacheConfig(CUkernel kernel, CUfunc_cache preference, CUdevice) {
  return cuFuncSetCacheConfig(reinterpret_cast<CUfunction>(kernel), preference);
}
CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  return cuFuncGetName(name, reinterpret_cast<CUfunction>(kernel));
}
CUresult cuKernelGetParamInfo(CUkernel kernel, std::size_t index, std::size_t* offset,
                              std::size_t* size) {
  return cuFuncGetParamInfo(reinterpret_cast<CUfunction>(kernel), index, offset, size);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     std::size_t shared_bytes) {
  return KASSAY_VIA_RUNTIME(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes));
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction function,
                                                              int threads, std::size_t shared_bytes,
                                                              unsigned) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes);
}
CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function,
                                      const CUlaunchConfig* how) {
  return driver_call([&](Device&) {
    const cudaLaunchConfig_t configuration = for_runtime(how);
    must(cudaOccupancyMaxActiveClusters(clusters, function, &configuration));
  });
}
CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction function, const CUlaunchConfig*) {
  return KASSAY_VIA_RUNTIME(cudaOccupancyMaxPotentialClusterSize(size, function, nullptr));
}
// The largest block of those that put the most threads on a multiprocessor.
CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction function,
                                          CUoccupancyB2DSize shared_for, std::size_t shared_bytes,
                                          int limit) {
  return driver_call([&](Device& device) {
    require(grid != nullptr && block != nullptr && limit >= 0);
    cudaFuncAttributes all{};
    must(cudaFuncGetAttributes(&all, function));
    const int largest =
        limit == 0 ? all.maxThreadsPerBlock : std::min(limit, all.maxThreadsPerBlock);
    int most = *grid = *block = 0;
    for (int threads = largest; threads > 0; threads = (threads - 1) / kLanes * kLanes) {
      int blocks = 0;
      must(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
          &blocks, function, threads, shared_for != nullptr ? shared_for(threads) : shared_bytes));
      if (blocks * threads <= most) continue;
      most = blocks * threads;
      *grid = blocks * device.gpu.multiprocessors;
      *block = threads;
    }
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* how, CUfunction function, void** parameters,
                          void** extra) {
  return driver_call([&](Device& device) {
    require(parameters == nullptr || extra == nullptr);
    std::vector<void*> unpacked;
    if (extra != nullptr) unpacked = parameters_in(extra, device.loaded.kernel(function));
    const cudaLaunchConfig_t configuration = for_runtime(how);
    must(cudaLaunchKernelExC(&configuration, function,
                             extra != nullptr ? unpacked.data() : parameters));
  });
}
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  const CUlaunchConfig how{grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream};
  return cuLaunchKernelEx(&how, function, parameters, extra);
}
CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void** parameters) {
  return KASSAY_VIA_RUNTIME(cudaLaunchCooperativeKernel(function, {grid_x, grid_y, grid_z},
                                                        {block_x, block_y, block_z}, parameters,
                                                        shared_bytes, stream));
}

KASSAY_PER_THREAD(cuLaunchKernel, _ptsz, 11);
KASSAY_PER_THREAD(cuLaunchKernelEx, _ptsz, 4);
KASSAY_PER_THREAD(cuLaunchCooperativeKernel, _ptsz, 10);

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
