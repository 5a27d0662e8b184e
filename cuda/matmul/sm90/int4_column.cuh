// Unpacks two 4-bit weights in four instructions, in the order of their terms.
#pragma once

#include "cuda/common/mma.cuh"

namespace kassay::cuda::sm90 {

// One column's scale and zero in one group.
//
// The lane's byte goes to both halves of a word, and a mask leaves its low code in the first and
// its high code, 16 times as large, in the second. In f16 those lie in the fractions of 1024 and of
// 64, and add themselves to that. In bf16 the first lies in that of 128. The second does not fit a
// fraction, so it has no exponent: subnormals run on evenly into the least binade. It is raised to
// a quarter of its code, and its scale makes up for that. So only the last product rounds.
template <class T>
class Column {
 public:
  Column() = default;
  // The scale is in both halves.
  __device__ Column(std::uint32_t scale, std::uint32_t zero)
      : scale_(kIsF16 ? pair(scale) : __hmul2(pair(scale), pair(kOneAndFour))),
        zero_(pair(zero * 0x100001 + kBases)) {
    if constexpr (!kIsF16) zero_ = __hmul2(zero_, pair(kGains));
  }

  __device__ std::uint32_t weights(std::uint32_t word) const {
    std::uint32_t codes;
    asm("lop3.b32 %0, %1, 0x00f0000f, %2, 0xea;"
        : "=r"(codes)
        : "r"(__byte_perm(word, 0, 0x1111 * lane_place())), "r"(kBases));
    const Pair levels =
        kIsF16 ? __hsub2(pair(codes), zero_) : __hfma2(pair(codes), pair(kGains), __hneg2(zero_));
    return __builtin_bit_cast(std::uint32_t, Raw(__hmul2(levels, scale_)));
  }

 private:
  static constexpr bool kIsF16 = std::is_same_v<T, __half>;
  static constexpr std::uint32_t kBases = kIsF16 ? 0x54006400 : 0x00004300;
  static constexpr std::uint32_t kGains = 0x7f003f80;  // 1 and 2^127
  static constexpr std::uint32_t kOneAndFour = 0x40803f80;
  using Pair = std::conditional_t<kIsF16, __half2, __nv_bfloat162>;
  using Raw = std::conditional_t<kIsF16, __half2_raw, __nv_bfloat162_raw>;

  __device__ static Pair pair(std::uint32_t bits) { return __builtin_bit_cast(Raw, bits); }

  Pair scale_, zero_;
};

}  // namespace kassay::cuda::sm90
