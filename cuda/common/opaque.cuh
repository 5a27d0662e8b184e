#pragma once

namespace kassay::cuda {

// The same value, within a loop. Otherwise the compiler works out all that follows from it ahead of
// the loop, and keeps that in registers or spills it.
__device__ inline int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

}  // namespace kassay::cuda
