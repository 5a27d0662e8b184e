// The tensor cores' instructions, for one warp. Lane 4g + t belongs to group g, at place t.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

// A 16 × 8 block of sums. Element 2h + i is row g + 8h, column 2t + i.
using Sums = Floats<4>;

// Four blocks of 8 rows by 16 bytes, of which a lane has bytes 4t to 4t + 3 of row g. As a left
// operand they are the upper left, lower left, upper right and lower right of 16 rows by 32 bytes.
using Fragment = Array<std::uint32_t, 4>;

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarp); }
__device__ inline int lane_group() { return lane_index() / 4; }
__device__ inline int lane_place() { return lane_index() % 4; }

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// Lanes 8b to 8b + 7 name the rows of block b. Transposing is for elements of two bytes.
template <bool Transposed = false>
__device__ Fragment load_blocks(std::uint32_t row) {
  Fragment f;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(row)
                 : "memory");
  }
  return f;
}

// A matrix in shared memory. Its rows are 16 bytes longer than their elements, which puts the
// eight rows of a block in different banks.
template <class T, int Cols>
struct SharedMatrix {
  static constexpr int kPitch = Cols + kPackSize<T>;
  static constexpr int kRowBytes = kPitch * sizeof(T);
  // The columns that one instruction sums over.
  static constexpr int kDepth = 2 * kPackSize<T>;

  T* data;

  __device__ T* at(int row, int col) const { return data + row * kPitch + col; }
  __device__ SharedMatrix from_row(int row) const { return {at(row, 0)}; }

  // Each of these reads 16 rows by kDepth columns.
  __device__ Fragment left(int row, int col) const {
    return load_blocks(down_first() + bytes_to(row, col));
  }
  __device__ Fragment left_of_transpose(int row, int col) const {
    return load_blocks<true>(across_first() + bytes_to(row, col));
  }
  // Two right operands, for the first and the last 8 columns.
  __device__ Fragment right(int row, int col) const {
    return load_blocks<true>(down_first() + bytes_to(row, col));
  }
  // Two right operands, for the first and the last 8 rows.
  __device__ Fragment right_of_transpose(int row, int col) const {
    return load_blocks(across_first() + bytes_to(row, col));
  }

 private:
  __device__ static int bytes_to(int row, int col) { return row * kRowBytes + col * sizeof(T); }
  __device__ std::uint32_t down_first() const {
    return shared_address(data) + lane_index() % 16 * kRowBytes + lane_index() / 16 * kPackBytes;
  }
  __device__ std::uint32_t across_first() const {
    const int lane = lane_index();
    return shared_address(data) + (lane % 8 + lane / 16 * 8) * kRowBytes +
           lane / 8 % 2 * kPackBytes;
  }
};

// sums += a · (right operand `which` of b). For float, the operands are cut down to TF32.
template <class T>
__device__ void multiply_add(Sums& sums, const Fragment& a, const Fragment& b, int which) {
#define KASSAY_MMA(shape, type)                                              \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * which]), "r"(b[2 * which + 1]))
  if constexpr (std::is_same_v<T, float>) {
    KASSAY_MMA("m16n8k8", "tf32");
  } else if constexpr (std::is_same_v<T, __half>) {
    KASSAY_MMA("m16n8k16", "f16");
  } else {
    KASSAY_MMA("m16n8k16", "bf16");
  }
#undef KASSAY_MMA
}

template <class Half>
__device__ std::uint32_t rounded_pair(float first, float second) {
  return Words<Half, 2>::round(Floats<2>{{first, second}}).word[0];
}

// Two blocks of sums side by side, rounded, as a left operand. Each lane already has its elements.
template <class Half>
__device__ Fragment as_left(const Sums& first, const Sums& second) {
  return {{rounded_pair<Half>(first[0], first[1]), rounded_pair<Half>(first[2], first[3]),
           rounded_pair<Half>(second[0], second[1]), rounded_pair<Half>(second[2], second[3])}};
}

// 2^x, flushed below 2^-126.
__device__ inline float power_of_two(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

template <class Body>
void with_half_storage(const Call& call, Body body) {
  if (call.storage() == Type::f16) return body.template operator()<__half>();
  body.template operator()<__nv_bfloat16>();
}

}  // namespace kassay::cuda
