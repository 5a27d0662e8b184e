// The runtime API: finding the driver's functions by name.
#include <dlfcn.h>

#include "cudart/api.hpp"

namespace kassay::emulator {

void* driver_library() {
  static void* const library = dlopen("$ORIGIN/libcuda.so.1", RTLD_NOW);
  return library;
}

// A name stands for the newest form of the function that the given version of CUDA had.
void* driver_function(const std::string& name, int version) {
  const auto find = [&](const char* suffix) {
    return dlsym(driver_library(), (name + suffix).c_str());
  };
  if (!name.starts_with("cu")) return nullptr;
  if (name == "cuCtxCreate")
    return find(version >= 12050 ? "_v4" : version >= 11040 ? "_v3" : "_v2");
  if ((name == "cuGetProcAddress" && version < 12000) ||
      ((name == "cuCtxGetDevice" || name == "cuCtxSynchronize") && version < 13000) ||
      (name == "cuStreamGetCtx" && version < 12050))
    return find("");
  void* const second_form = find("_v2");
  return second_form != nullptr ? second_form : find("");
}

}  // namespace kassay::emulator

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the toolkit abbreviates.
#pragma GCC visibility push(default)
extern "C" {

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* outcome) {
  if (name == nullptr || function == nullptr) return cudaErrorInvalidValue;
  *function = kassay::emulator::driver_function(name, version);
  if (outcome != nullptr)
    *outcome =
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* outcome) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, outcome);
}
KASSAY_ALIAS(cudaGetDriverEntryPointByVersion, _ptsz);

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
