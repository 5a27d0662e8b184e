// What the functions of the driver API share. Its handles and error numbers are the runtime's, so
// most of them are one call of the runtime's front.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "cudart/api.hpp"

namespace kassay::emulator {

// The driver's errors are not the runtime's last error.
template <class Call>
CUresult via_runtime(Call call) noexcept {
  const ApiLock lock;
  const Status last = lock.device.last_error(false);
  const cudaError_t error = call();
  lock.device.note_error(last);
  return static_cast<CUresult>(error);
}

template <class Body>
CUresult driver_call(Body body) noexcept {
  return via_runtime([&] { return api_call(body); });
}

template <class Value, class Compute>
CUresult driver_result(Value* result, Compute compute) noexcept {
  return via_runtime([&] { return api_result(result, compute); });
}

template <class Value>
CUresult driver_value(Value* result, std::type_identity_t<Value> value, CUdevice ordinal = 0) {
  return driver_result(result, [&](Device&) {
    require(ordinal == 0, Status::invalid_device);
    return value;
  });
}

// Within the body of a call: goes on only if the runtime succeeded.
inline void must(cudaError_t error) { require(error == cudaSuccess, static_cast<Status>(error)); }

}  // namespace kassay::emulator

#define KASSAY_VIA_RUNTIME(call) kassay::emulator::via_runtime([&] { return call; })
