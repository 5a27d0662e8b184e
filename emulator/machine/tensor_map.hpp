// The 128 bytes of a tensor map. A GPU's layout is opaque, so this one is the emulator's own. Each
// field has bytes to itself, which makes tensormap.replace a plain store, and zeros are a start
// from which a kernel can build a whole map.
#pragma once

#include "machine/lanes.hpp"

namespace kassay::emulator {

// As tensormap.replace numbers them.
enum class Element : u8 {
  u8,
  u16,
  u32,
  s32,
  u64,
  s64,
  f16,
  f32,
  f32_ftz,
  f64,
  bf16,
  tf32,
  tf32_ftz
};

constexpr u32 size_of(Element element) {
  constexpr std::array<u8, 13> kSizes{1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};
  return kSizes[static_cast<u8>(element)];
}

struct TensorMap {
  static constexpr unsigned kMaxRank = 5;
  static constexpr unsigned kAlignment = 64;

  u64 address;
  u8 last_axis;
  Element element;
  u8 unused;  // CUTLASS and Triton clear a bit here, for the sake of older drivers
  u8 interleave;
  u8 swizzle;  // 1 to 3 for 32 to 128 bytes
  u8 fills_with_nan;
  u8 is_im2col;
  std::array<u64, kMaxRank - 1> strides;  // in bytes, from the second axis on
  std::array<u32, kMaxRank> extents;      // 0 is 2^32
  std::array<u32, kMaxRank> box;          // for im2col, the channels and the pixels
  std::array<u8, 8> steps;
  std::array<s32, 3> lower;  // the corners of im2col
  std::array<s32, 3> upper;
  u64 spare;

  [[nodiscard]] s64 extent(unsigned axis) const { return s64{extents[axis] - 1} + 1; }
};
static_assert(sizeof(TensorMap) == 128);

// Where a swizzle puts the 16 bytes at a shared address. `width` is 16 for none, or up to 128.
constexpr u32 swizzled(u32 address, u32 width, u32 first_row = 0) {
  return address ^ ((address / 128 - first_row) * 16 & (width - 16));
}

}  // namespace kassay::emulator
