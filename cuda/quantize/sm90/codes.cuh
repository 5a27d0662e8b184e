// Hopper's conversions between f32 and the types of a byte, four to a word.
#pragma once

#include "cuda/common/quantized.cuh"

namespace kassay::cuda {

template <Type Format>
__device__ std::uint32_t encode(const Floats<4>& values) {
  if constexpr (Format == Type::i8) {
    return ByteFormat::as_i8(values);
  } else {
    const auto pairs = generate<2>([&](int i) {
      std::uint16_t pair;
      if constexpr (Format == Type::e4m3) {
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;"
            : "=h"(pair)
            : "f"(values[2 * i + 1]), "f"(values[2 * i]));
      } else {
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;"
            : "=h"(pair)
            : "f"(values[2 * i + 1]), "f"(values[2 * i]));
      }
      return pair;
    });
    std::uint32_t word;
    asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(pairs[0]), "h"(pairs[1]));
    return word;
  }
}

template <Type Format>
__device__ Floats<4> decode(std::uint32_t word) {
  if constexpr (Format == Type::i8) {
    return generate<4>([=](int i) -> float { return static_cast<std::int8_t>(word >> 8 * i); });
  } else {
    const auto pairs = generate<2>([=](int i) {
      const auto codes = static_cast<std::uint16_t>(word >> 16 * i);
      std::uint32_t halves;
      if constexpr (Format == Type::e4m3) {
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(codes));
      } else {
        asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(codes));
      }
      return __half22float2(__builtin_bit_cast(__half2_raw, halves));
    });
    return {{pairs[0].x, pairs[0].y, pairs[1].x, pairs[1].y}};
  }
}

// Calls `body.operator()<Format>()`.
template <class Body>
__device__ auto with_format(Type format, Body body) {
  if (format == Type::e4m3) return body.template operator()<Type::e4m3>();
  if (format == Type::e5m2) return body.template operator()<Type::e5m2>();
  return body.template operator()<Type::i8>();
}

}  // namespace kassay::cuda
