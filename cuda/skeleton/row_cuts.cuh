// Moving a run of columns in whole packs, wherever it lies.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

// A run of columns cut at the 16-byte boundaries of its address, for a block to share.
template <class T>
struct Cuts {
  static constexpr int N = kPackSize<T>;
  int lead;        // elements between the boundary and column 0
  int begin, end;  // of the columns in whole packs
  int cols;

  __device__ Cuts(const T* run, int cols)
      : lead(reinterpret_cast<std::uintptr_t>(run) / sizeof(T) % N),
        begin(min((N - lead) % N, cols)),
        end(begin + (cols - begin) / N * N),
        cols(cols) {}

  __device__ int first_whole(int thread = threadIdx.x) const { return begin + thread * N; }
  // The thread's column at either end; `cols` or more if it has none.
  __device__ int single(int thread = threadIdx.x) const {
    return thread < begin ? thread : end + thread - begin;
  }
};

// Starts to copy a whole pack to shared memory.
__device__ inline void copy_pack(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(to))),
               "l"(from)
               : "memory");
}

// Waits for the thread's own copies.
__device__ inline void await_packs() { asm volatile("cp.async.wait_all;" ::: "memory"); }

}  // namespace kassay::cuda
