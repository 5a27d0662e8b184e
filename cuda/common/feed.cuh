// Brings tiles of a matrix to shared memory, for the tensor cores.
#pragma once

#include "cuda/common/mma.cuh"

namespace kassay::cuda {

// Starts to copy 16 bytes to shared memory. Unless `real`, it reads nothing and writes zeros.
__device__ inline void start_copy(void* to, const void* from, bool real = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(real ? kPackBytes : 0)
               : "memory");
}

// Waits for the thread's own copies.
__device__ inline void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// A pack from any address, with zeros after its first `count` elements.
template <class T>
__device__ uint4 gathered(const T* from, int count) {
  const auto element = [=](int index) -> std::uint32_t {
    return index < count ? reinterpret_cast<const BitsOf<T>*>(from)[index] : 0;
  };
  const auto word = [=](int w) {
    return sizeof(T) == 4 ? element(w) : element(2 * w) | element(2 * w + 1) << 16;
  };
  return {word(0), word(1), word(2), word(3)};
}

// Brings a matrix of `rows` by `cols` elements to shared memory, Rows rows at a time, with zeros
// around it. `thread` is one of the Threads that share the work.
template <class T, int Rows, int Cols, int Threads>
class Feed {
 public:
  __device__ Feed(const T* first, Size stride, int rows, int cols, unsigned thread)
      : row_(thread / kAcross),
        col_(thread % kAcross * kPackSize<T>),
        source_(anchored(first + row_ * stride + col_)),
        step_(kDown * stride),
        rows_(rows - row_),
        cols_(cols - col_) {}

  // With `aligned`, rows are whole packs, and the copies are only started.
  __device__ void fetch(SharedMatrix<T, Cols> to, bool aligned) {
    const auto for_each_pack = [&](int r, auto move) {
#pragma unroll
      for (int c = 0; c < Cols; c += kAcross * kPackSize<T>)
        move(to.at(row_ + r, col_ + c), source_ + c, r < rows_ ? cols_ - c : 0);
      source_ += step_;
    };
    if (aligned) {
#pragma unroll
      for (int r = 0; r < Rows; r += kDown)
        for_each_pack(r,
                      [](T* pack, const T* from, int count) { start_copy(pack, from, count > 0); });
    } else {
#pragma unroll 1
      for (int r = 0; r < Rows; r += kDown) {
        for_each_pack(r, [](T* pack, const T* from, int count) {
          *reinterpret_cast<uint4*>(pack) = count > 0 ? gathered(from, count) : uint4{};
        });
      }
    }
    rows_ -= Rows;
  }

 private:
  static constexpr int kAcross = Cols / kPackSize<T> < Threads ? Cols / kPackSize<T> : Threads;
  static constexpr int kDown = Threads / kAcross;
  static_assert(Rows % kDown == 0);

  int row_, col_;
  const T* source_;
  Size step_;
  int rows_, cols_;  // that are left from the thread's own on
};

// What every GPU from sm_80 on gives a block that asks.
inline constexpr int kMostSharedBytes = 99 * 1024;

template <int Bytes, class... Parameters>
void launch_with_shared(const Call& call, void (*kernel)(Parameters...), Size blocks,
                        unsigned threads, std::type_identity_t<Parameters>... arguments) {
  static_assert(Bytes <= kMostSharedBytes);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, Bytes);
  call.launch(kernel, {blocks, threads, 1, Bytes}, arguments...);
}

}  // namespace kassay::cuda
