// What the functions of the runtime API share. They are declared by the toolkit's own header, so
// the compiler checks every signature.
#pragma once

#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include "device/api_lock.hpp"

namespace kassay::emulator {

inline cudaError_t error_of(Status status) { return static_cast<cudaError_t>(status); }

// The body of an API function: what it throws becomes its result and the last error.
template <class Body>
cudaError_t api_call(Body body) noexcept {
  ApiLock lock;
  Device& device = lock.device;
  Status& status = lock.status;
  try {
    try {
      body(device);
    } catch (const std::runtime_error& cause) {  // PTX that was first needed here
      device.refuse_as_unsupported(cause.what());
    }
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    status = refusal.status;
  } catch (const std::bad_alloc&) {
    status = Status::memory_allocation;
  }
  if (status != Status::not_ready) device.note_error(status);  // that is an answer, and no error
  return error_of(status);
}

// The body of an API function that only gives a value.
template <class Value, class Compute>
cudaError_t api_result(Value* result, Compute compute) noexcept {
  return api_call([&](Device& device) {
    require(result != nullptr);
    *result = compute(device);
  });
}

// The libcuda.so.1 beside this library. Once it is loaded, any library that asks for a driver gets
// it.
void* driver_library();
// Finds a function by the name and CUDA version that cuGetProcAddress takes. Null if there is none.
void* driver_function(const std::string& name, int version);

}  // namespace kassay::emulator

// For a _ptsz or _ptds form that behaves as the plain one does.
#define KASSAY_ALIAS(name, suffix) \
  [[gnu::visibility("default"), gnu::alias(#name)]] decltype(name) name##suffix
