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

  __device__ int first_whole() const { return begin + threadIdx.x * N; }
  // The thread's column at either end; `cols` or more if it has none.
  __device__ int single() const {
    return threadIdx.x < begin ? threadIdx.x : end + threadIdx.x - begin;
  }
};

}  // namespace kassay::cuda
