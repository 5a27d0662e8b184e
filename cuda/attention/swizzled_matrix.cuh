// A tile of keys or values in shared memory. The packs of each line are permuted by its row, which
// spreads the rows over the banks. Padding would too, but cp.async then splits its lines: an H200
// made 2.8 times as many requests to L2, for 1.7 times as many sectors.
#pragma once

#include "cuda/common/mma.cuh"

namespace kassay::cuda {

inline constexpr int kLineBytes = 128;

// It starts on a line, and reads as a SharedMatrix does.
template <class T, int Cols>
struct SwizzledMatrix {
  static constexpr int kPitch = Cols;

  T* data;

  __device__ T* at(int row, int col) const { return data + row * Cols + (col ^ twist_of(row)); }
  // A multiple of 8.
  __device__ SwizzledMatrix from_row(int row) const { return {data + row * Cols}; }

  __device__ Fragment right(int row, int col) const {
    return load_blocks<true>(address(lane_index() % 16, lane_index() / 16, row, col));
  }
  __device__ Fragment right_of_transpose(int row, int col) const {
    const int lane = lane_index();
    return load_blocks(address(lane % 8 + lane / 16 * 8, lane / 8 % 2, row, col));
  }

  // Of the lane's own row and pack in a block that starts at that row and column.
  __device__ std::uint32_t address(int own_row, int own_pack, int row, int col) const {
    const unsigned byte = col * sizeof(T);
    return (shared_address(at(own_row, own_pack * kPackSize<T>)) ^ byte % kLineBytes) +
           byte / kLineBytes * kLineBytes + row * Cols * sizeof(T);
  }

 private:
  // Rows of half a line take turns in pairs.
  __device__ static int twist_of(unsigned row) {
    return (Cols * sizeof(T) < kLineBytes ? row / 2 % 4 : row % 8) * kPackSize<T>;
  }
};

}  // namespace kassay::cuda
