// Every function that the runtime's headers declare. Those that the stand-in defines take the place
// of these. The rest let a library load, and fail by name when they are called.
#include "device/api_lock.hpp"

extern "C" [[gnu::visibility("default")]] int kassay_emulator_refuse(const char* name) {
  using namespace kassay::emulator;
  const ApiLock lock;
  Device& device = lock.device;
  device.note_unsupported(std::string("the emulator lacks ") + name);
  device.note_error(Status::not_supported);
  return static_cast<int>(Status::not_supported);
}

#define KASSAY_MISSING(symbol, name)                                  \
  extern "C" [[gnu::weak, gnu::visibility("default")]] int symbol() { \
    return kassay_emulator_refuse(name);                              \
  }
#define KASSAY_FUNCTION(name)        \
  KASSAY_MISSING(name, #name)        \
  KASSAY_MISSING(name##_ptsz, #name) \
  KASSAY_MISSING(name##_ptds, #name)
#include "cuda_functions.inc"
