// y = x·xᵀ on tensor cores, where x is a square of side n in words, each a pair of bf16. A block of
// 256 threads takes a tile of 128 by 128.
#include <cuda_pipeline.h>

#define KERNEL extern "C" __attribute__((visibility("default"))) __global__ void

namespace {

constexpr int kTile = 128;
constexpr int kWords = 32;  // of a row, in each step

// Groups of 8 rows by 16 bytes, as both instructions take them.
struct Tile {
  __device__ void fetch(const unsigned* rows, int n) {
    for (int i = threadIdx.x; i < kTile * kWords / 4; i += blockDim.x)
      __pipeline_memcpy_async(&pieces[i / 64][i % 8][i / 8 % 8], rows + i / 8 * n + i % 8 * 4, 16);
  }
  __device__ unsigned address(int row, int piece) const {
    return __cvta_generic_to_shared(&pieces[row / 8][piece][row % 8]);
  }

  uint4 pieces[kTile / 8][kWords / 4][8];
};

// Each warp has 16 rows.
template <class Multiply>
__device__ void multiply_tiles(const unsigned* x, float* y, int n, Multiply multiply) {
  __shared__ Tile a, b;
  const int top = blockIdx.x / (n / kTile) * kTile;
  const int left = blockIdx.x % (n / kTile) * kTile;
  float sums[kTile / 2] = {};
  for (int start = 0; start < n; start += kWords) {
    a.fetch(x + top * n + start, n);
    b.fetch(x + left * n + start, n);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    multiply(a, b, sums);
    __syncthreads();
  }
  float* const own =
      y + (top + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4) * n + left + threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = 0; i < kTile / 2; ++i) own[i / 2 % 2 * 8 * n + i / 4 * 8 + i % 2] = sums[i];
}

}  // namespace

#define FOUR(s, i) "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3])
#define SIXTEEN(s, i) FOUR(s, i), FOUR(s, i + 4), FOUR(s, i + 8), FOUR(s, i + 12)

KERNEL mma(const unsigned* x, float* y, int n) {
  multiply_tiles(x, y, n, [](const Tile& a, const Tile& b, float* sums) {
    const int lane = threadIdx.x % 32;
    const auto load = [](unsigned(&words)[4], unsigned address) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                   : "r"(address));
    };
    for (int piece = 0; piece < kWords / 4; piece += 2) {
      unsigned left[4], right[4];
      load(left, a.address(threadIdx.x / 32 * 16 + lane % 16, piece + lane / 16));
#pragma unroll
      for (int i = 0; i < kTile / 8; ++i) {
        if (i % 2 == 0) load(right, b.address(8 * i + lane % 16, piece + lane / 16));
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, "
            "%7}, {%8, %9}, {%0, %1, %2, %3};"
            : FOUR(sums, 4 * i)
            : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[i % 2]),
              "r"(right[i % 2 + 2]));
      }
    }
  });
}

KERNEL wgmma(const unsigned* x, float* y, int n) {
  multiply_tiles(x, y, n, [](const Tile& a, const Tile& b, float* sums) {
    const auto descriptor = [](unsigned address) {
      return address / 16 | 8ULL << 16 | 64ULL << 32;
    };
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int piece = 0; piece < kWords / 4; piece += 2) {
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, "
          "%8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, "
          "%26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, "
          "%43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, "
          "%60, %61, %62, %63}, %64, %65, 1, 1, 1, 0, 0;"
          : SIXTEEN(sums, 0), SIXTEEN(sums, 16), SIXTEEN(sums, 32), SIXTEEN(sums, 48)
          : "l"(descriptor(a.address(threadIdx.x / 128 * 64, piece))),
            "l"(descriptor(b.address(0, piece))));
    }
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : SIXTEEN(sums, 0), SIXTEEN(sums, 16), SIXTEEN(sums, 32),
                   SIXTEEN(sums, 48)::"memory");
  });
}
