// The libcuda.so.1 beside the stand-in runtime. A launcher needs the driver to encode tensor maps,
// so this has those functions. The others let a library load, and are a gap when they are called.
#include <dlfcn.h>

#include <string_view>

namespace {

[[gnu::noinline]] int answer(const char* name) {
  if (std::string_view(name) == "cuInit") return 0;
  void* const runtime = dlopen("libcudart.so.13", RTLD_NOW | RTLD_NOLOAD);  // it has loaded this
  return reinterpret_cast<int (*)(const char*)>(dlsym(runtime, "kassay_emulator_refuse"))(name);
}

}  // namespace

#define KASSAY_FUNCTION(name) \
  extern "C" [[gnu::weak, gnu::visibility("default")]] int name() { return answer(#name); }
#include "driver_functions.inc"
