// The tensor cores' products for a warpgroup: 64 rows by Cols columns, over 32 bytes of terms. Each
// warp has 16 of the rows, laid out as for mma.sync, and gets the very bits that it would from
// that.
#pragma once

#include "cuda/common/panel.cuh"
#include "cuda/sm90/tile.cuh"

namespace kassay::cuda::sm90 {

inline constexpr int kStepBytes = 32;

template <int Cols>
using Slab = Array<Sums, Cols / 8>;

struct E4m3;

// Which way an operand's terms run in its tile. Only halves can run down.
enum Terms { kAlong, kDown };

namespace spelling {
template <class T>
inline constexpr char kTypes[] = "k32.f32.e4m3.e4m3";
template <>
inline constexpr char kTypes<__half>[] = "k16.f32.f16.f16";
template <>
inline constexpr char kTypes<__nv_bfloat16>[] = "k16.f32.bf16.bf16";

template <class T, Terms... Ways>
inline constexpr char kWays[] = {',', ('0' + Ways)..., '\0'};
template <class T, Terms Left, Terms Right>
inline constexpr char kWays<T, Left, Right>[] = {',', '0' + Left, ',', '0' + Right, '\0'};
template <>
inline constexpr char kWays<E4m3, kAlong, kAlong>[] = "";
}  // namespace spelling

// The instruction names each of its registers.
#define KASSAY_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define KASSAY_NAMES_32 KASSAY_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define KASSAY_NAMES_64                                                           \
  KASSAY_NAMES_32                                                                 \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, " \
  "%31"
#define KASSAY_NAMES_96                                                           \
  KASSAY_NAMES_64                                                                 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, " \
  "%47"
#define KASSAY_NAMES_128                                                          \
  KASSAY_NAMES_96                                                                 \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, " \
  "%63"
#define KASSAY_NAMES_160 \
  KASSAY_NAMES_128       \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define KASSAY_NAMES_192 \
  KASSAY_NAMES_160       \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define KASSAY_NAMES_224                                                                     \
  KASSAY_NAMES_192                                                                           \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, " \
  "%111"
#define KASSAY_NAMES_256                                                                   \
  KASSAY_NAMES_224                                                                         \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, " \
  "%126, %127"
#define KASSAY_BLOCK(b) "+f"(sums[b][0]), "+f"(sums[b][1]), "+f"(sums[b][2]), "+f"(sums[b][3])
#define KASSAY_SUMS(b) KASSAY_BLOCK(b), KASSAY_BLOCK(b + 1)
#define KASSAY_SUMS_16 KASSAY_SUMS(0)
#define KASSAY_SUMS_32 KASSAY_SUMS_16, KASSAY_SUMS(2)
#define KASSAY_SUMS_64 KASSAY_SUMS_32, KASSAY_SUMS(4), KASSAY_SUMS(6)
#define KASSAY_SUMS_96 KASSAY_SUMS_64, KASSAY_SUMS(8), KASSAY_SUMS(10)
#define KASSAY_SUMS_128 KASSAY_SUMS_96, KASSAY_SUMS(12), KASSAY_SUMS(14)
#define KASSAY_SUMS_160 KASSAY_SUMS_128, KASSAY_SUMS(16), KASSAY_SUMS(18)
#define KASSAY_SUMS_192 KASSAY_SUMS_160, KASSAY_SUMS(20), KASSAY_SUMS(22)
#define KASSAY_SUMS_224 KASSAY_SUMS_192, KASSAY_SUMS(24), KASSAY_SUMS(26)
#define KASSAY_SUMS_256 KASSAY_SUMS_224, KASSAY_SUMS(28), KASSAY_SUMS(30)

// Each starts sums = left · right + (adds ? sums : 0). The left operand may be in registers.
#define KASSAY_WGMMA(cols, types, ways, flag, b, a0, a1, a2, a3)                                   \
  template <class T, Terms Left = kAlong, Terms Right = kAlong>                                    \
  __device__ void start_product(Slab<cols>& sums, Descriptor left, Descriptor right,               \
                                bool adds = true) {                                                \
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %" #flag                                    \
                 ", 0; wgmma.mma_async.sync.aligned.m64n" #cols "%" #types                         \
                 " {" KASSAY_NAMES_##cols "}, %" #a0 ", %" #b ", adds, 1, 1%" #ways "; }"          \
                 : KASSAY_SUMS_##cols                                                              \
                 : "C"(spelling::kTypes<T>), "C"(spelling::kWays<T, Left, Right>), "r"(int{adds}), \
                   "l"(right.bits()), "l"(left.bits()));                                           \
  }                                                                                                \
  template <class T, Terms Right = kAlong>                                                         \
  __device__ void start_product(Slab<cols>& sums, const Fragment& left, Descriptor right,          \
                                bool adds = true) {                                                \
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %" #flag                                    \
                 ", 0; wgmma.mma_async.sync.aligned.m64n" #cols "%" #types                         \
                 " {" KASSAY_NAMES_##cols "}, {%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #b      \
                                          ", adds, 1, 1%" #ways "; }"                              \
                 : KASSAY_SUMS_##cols                                                              \
                 : "C"(spelling::kTypes<T>), "C"(spelling::kWays<T, Right>), "r"(int{adds}),       \
                   "l"(right.bits()), "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]));     \
  }

KASSAY_WGMMA(16, 8, 9, 10, 11, 12, 13, 14, 15)
KASSAY_WGMMA(32, 16, 17, 18, 19, 20, 21, 22, 23)
KASSAY_WGMMA(64, 32, 33, 34, 35, 36, 37, 38, 39)
KASSAY_WGMMA(96, 48, 49, 50, 51, 52, 53, 54, 55)
KASSAY_WGMMA(128, 64, 65, 66, 67, 68, 69, 70, 71)
KASSAY_WGMMA(160, 80, 81, 82, 83, 84, 85, 86, 87)
KASSAY_WGMMA(192, 96, 97, 98, 99, 100, 101, 102, 103)
KASSAY_WGMMA(224, 112, 113, 114, 115, 116, 117, 118, 119)
KASSAY_WGMMA(256, 128, 129, 130, 131, 132, 133, 134, 135)

// Keeps the compiler from moving a use of these registers across this point.
template <int Blocks>
__device__ void pin(Array<Sums, Blocks>& sums) {
#pragma unroll
  for (int block = 0; block < Blocks; ++block) asm volatile("" : KASSAY_BLOCK(block)::"memory");
}
template <int Steps>
__device__ void pin(Array<Fragment, Steps>& left) {
#pragma unroll
  for (Fragment& f : left.items)
    asm volatile("" : "+r"(f[0]), "+r"(f[1]), "+r"(f[2]), "+r"(f[3])::"memory");
}

// The products that issue() starts make one group. `registers` are those that they use.
template <class Issue, class... Registers>
__device__ __forceinline__ void start_group(Issue issue, Registers&... registers) {
  (pin(registers), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  issue();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all groups but the newest few, which frees the registers that they use.
template <int Pending, class... Registers>
__device__ void wait_for_groups(Registers&... registers) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
  (pin(registers), ...);
}

}  // namespace kassay::cuda::sm90
