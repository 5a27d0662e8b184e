// Keys and values that stay fp8 as far as the registers, where they become halves, exactly.
//
// ldmatrix moves pairs of bytes, so of every 16 columns a lane gets other ones than it would of
// halves. The queries are put in the keys' order, and the sums have the values'.
#pragma once

#include "cuda/attention/cache_feed.cuh"
#include "cuda/attention/products.cuh"

namespace kassay::cuda::sm90 {

// Both pairs of codes in a word.
template <class T, bool E5m2>
__device__ uint2 widened(std::uint32_t word) {
  uint2 halves{__byte_perm(word, 0, 0x1404), __byte_perm(word, 0, 0x3424)};
  if constexpr (!E5m2) {
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2;"
        "cvt.rn.f16x2.e4m3x2 %0, low; cvt.rn.f16x2.e4m3x2 %1, high; }"
        : "=r"(halves.x), "=r"(halves.y)
        : "r"(word));
  }
  if constexpr (std::is_same_v<T, __half>) return halves;
  const auto as_bf16 = [](std::uint32_t pair) {
    const float2 floats = __half22float2(__builtin_bit_cast(__half2_raw, pair));
    return __byte_perm(__float_as_uint(floats.x), __float_as_uint(floats.y), 0x7632);
  };
  return {as_bf16(halves.x), as_bf16(halves.y)};
}

// Of e4m3, or else of e5m2, which is the upper byte of an f16.
template <bool E5m2>
struct Codes {
  // Reads as a SharedMatrix<T, Cols> does, but for the order of the columns.
  template <class T, int Cols>
  struct Matrix {
    SwizzledMatrix<std::uint8_t, Cols> codes;

    __device__ Matrix from_row(int row) const { return {codes.from_row(row)}; }

    // A lane's terms are 4t to 4t + 3.
    __device__ Fragment right_of_transpose(int row, int col) const {
      uint2 words;
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                   : "=r"(words.x), "=r"(words.y)
                   : "r"(own_row(row, col))
                   : "memory");
      const uint2 upper = widened<T, E5m2>(words.x);
      const uint2 lower = widened<T, E5m2>(words.y);
      return {{upper.x, upper.y, lower.x, lower.y}};
    }
    // Two right operands, for the even and the odd columns.
    __device__ Fragment right(int row, int col) const {
      uint2 words;
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                   : "=r"(words.x), "=r"(words.y)
                   : "r"(own_row(row, col))
                   : "memory");
      const uint2 upper = widened<T, E5m2>(__byte_perm(words.x, 0, 0x3120));
      const uint2 lower = widened<T, E5m2>(__byte_perm(words.y, 0, 0x3120));
      return {{upper.x, lower.x, upper.y, lower.y}};
    }

   private:
    __device__ std::uint32_t own_row(int row, int col) const {
      return codes.address(lane_index() % 16, 0, row, col);
    }
  };
};

// What PlainTiles is for other caches. Converting takes many instructions, so the queries give up
// their registers to make room for more warps.
template <class T, int Width>
struct CodeTiles {
  using Element = std::uint8_t;
  static constexpr int kDepth = 3;
  using Queries = OwnRows<T, Width, 1, false, Width / 16>;

  // ldmatrix gives a lane words t and t + 4 of each 8.
  __device__ static void fetch_queries(T* row, int col, const T* from, int count, bool is_aligned) {
    auto* const to = reinterpret_cast<std::uint32_t*>(row + col / 16 * 16) + col / 8 % 2 * 2;
    if (is_aligned) {
#pragma unroll
      for (int i = 0; i < 4; ++i) start_copy_of<4>(to + i % 2 * 4 + i / 2, from + 2 * i, count > 0);
    } else {
      const uint4 words = gathered(from, count);
      *reinterpret_cast<uint2*>(to) = {words.x, words.z};
      *reinterpret_cast<uint2*>(to + 4) = {words.y, words.w};
    }
  }
  template <class Use>
  __device__ __forceinline__ static auto read(const Caches& caches, CacheTile<Element, Width> tile,
                                              Use use) {
    if (caches.is_e5m2) return use(Codes<true>::Matrix<T, Width>{tile});
    return use(Codes<false>::Matrix<T, Width>{tile});
  }
  __device__ static void store(float* to, float2 even, float2 odd) {
    reinterpret_cast<float4*>(to)[lane_place()] = {even.x, odd.x, even.y, odd.y};
  }
};

}  // namespace kassay::cuda::sm90
