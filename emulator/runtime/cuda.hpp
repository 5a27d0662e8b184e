// The toolkit's own declarations, so that the compiler checks every signature of the stand-in.
#pragma once

#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

namespace kassay::emulator {

// Thrown inside the runtime, and returned from the API call that it ends.
struct Refusal {
  cudaError_t code;
};

inline void require(bool condition, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!condition) throw Refusal{otherwise};
}

}  // namespace kassay::emulator
