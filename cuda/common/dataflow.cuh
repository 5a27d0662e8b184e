// Blocks of one launch that wait for each other. A block takes its task by ticket, and a task waits
// only for earlier tickets, whose blocks are already running. So no order of starting deadlocks.
#pragma once

#include "cuda/common/math.cuh"

namespace kassay::cuda {

using Counter = unsigned;

inline Counter* scratch_counters(Call& call, Size count) {
  return reinterpret_cast<Counter*>(call.scratch(count));
}

// Zeroes the counters, and `status` unless it is null.
void clear_counters(const Call& call, Counter* counters, Size count, Counter* status = nullptr);

// What thread 0 gives, for every thread of the block.
template <class Give>
__device__ Counter from_first_thread(Give give) {
  __shared__ Counter given;
  __syncthreads();
  if (threadIdx.x == 0) given = give();
  __syncthreads();
  return given;
}

__device__ inline Counter take_ticket(Counter* tickets) {
  return from_first_thread([=] { return atomicAdd(tickets, 1U); });
}

// Sets a counter once all that the block has written can be seen.
__device__ inline void publish(Counter* counter, Counter value) {
  __syncthreads();
  if (threadIdx.x == 0)
    asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(counter), "r"(value) : "memory");
}

// For one thread: waits until the counter is past `seen`, and returns it.
__device__ inline Counter await_past(const Counter* counter, Counter seen) {
  Counter value = 0;
  do {
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  } while (value <= seen);
  return value;
}

// The first of the pivots that failed. It is kept as a complement, so that a cleared counter is
// none.
struct FirstFailure {
  Counter* complement;

  __device__ void report(Size pivot) const { atomicMax(complement, ~static_cast<Counter>(pivot)); }
  // Counted from 1, and 0 for none.
  __device__ Counter status() const { return ~atomicMax(complement, 0U) + 1; }
};

}  // namespace kassay::cuda
