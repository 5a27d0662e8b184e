// A register is a row of 32 words, one for each lane of a warp. A 64-bit register is two rows, a
// 16-bit one the low half of a row, and a predicate a row of all zeros or all ones.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#ifdef __AVX2__
#include <immintrin.h>
#endif

// Before a loop over lanes whose rows may be the same row, but never overlap in part.
#ifdef __clang__
#define KASSAY_INDEPENDENT_LANES
#else
#define KASSAY_INDEPENDENT_LANES _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

namespace kassay::emulator {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

inline constexpr unsigned kLanes = 32;
using Mask = u32;
inline constexpr Mask kAllLanes = ~Mask{0};

template <class T>
using PerLane = std::array<T, kLanes>;

struct alignas(64) Row : PerLane<u32> {};

constexpr Mask lane_bit(unsigned lane) { return Mask{1} << lane; }
constexpr bool has_lane(Mask mask, unsigned lane) { return (mask >> lane & 1) != 0; }
constexpr unsigned first_lane(Mask mask) { return std::countr_zero(mask); }
constexpr u64 round_up(u64 value, u64 multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// for (const unsigned lane : Lanes{mask})
struct Lanes {
  Mask mask;
  [[nodiscard]] Lanes begin() const { return *this; }
  [[nodiscard]] static Lanes end() { return {0}; }
  unsigned operator*() const { return first_lane(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Lanes&) const = default;
};

// The lanes in which a predicate holds.
inline Mask true_lanes(const Row& row) {
#ifdef __AVX2__
  // Packing keeps each sign, and leaves the groups of four lanes interleaved.
  const auto* eights = reinterpret_cast<const __m256i*>(row.data());
  const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(eights[0], eights[1]),
                                           _mm256_packs_epi32(eights[2], eights[3]));
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  return _mm256_movemask_epi8(_mm256_permutevar8x32_epi32(bytes, order));
#else
  Mask mask = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) mask |= row[lane] >> 31 << lane;
  return mask;
#endif
}

inline Mask lanes_equal_to(const Row& row, u32 value) {
  Row equal;
  for (unsigned lane = 0; lane < kLanes; ++lane) equal[lane] = row[lane] == value ? ~0U : 0;
  return true_lanes(equal);
}

// Whether some lane has one of these bits set.
inline bool any_has(const Row& row, u32 bits) {
#ifdef __AVX2__
  const auto* eights = reinterpret_cast<const __m256i*>(row.data());
  const __m256i all = eights[0] | eights[1] | eights[2] | eights[3];
  return _mm256_testz_si256(all, _mm256_set1_epi32(static_cast<int>(bits))) == 0;
#else
  u32 all = 0;
  for (const u32 word : row) all |= word;
  return (all & bits) != 0;
#endif
}

// One lane of the predicate that holds in `mask`. The table lets a loop over lanes vectorise.
inline u32 predicate_of(Mask mask, unsigned lane) {
  static constexpr PerLane<Mask> kBits = [] {
    PerLane<Mask> bits{};
    for (unsigned each = 0; each < kLanes; ++each) bits[each] = lane_bit(each);
    return bits;
  }();
  return (mask & kBits[lane]) != 0 ? ~0U : 0U;
}

inline u32 select(u32 a, u32 b, u32 predicate) { return (a & predicate) | (b & ~predicate); }

// Calls visit(lane, predicate) for all 32 lanes. A whole warp has a loop of its own, from which the
// compiler drops the selection.
template <class Visit>
inline void sweep(Mask mask, Visit visit) {
  if (mask == kAllLanes) {
    KASSAY_INDEPENDENT_LANES
    for (unsigned lane = 0; lane < kLanes; ++lane) visit(lane, ~0U);
  } else {
    KASSAY_INDEPENDENT_LANES
    for (unsigned lane = 0; lane < kLanes; ++lane) visit(lane, predicate_of(mask, lane));
  }
}

inline void assign(Row& to, const Row& from, Mask mask) {
  sweep(mask, [&](unsigned lane, u32 chosen) { to[lane] = select(from[lane], to[lane], chosen); });
}

inline void assign(Row& to, u32 value, Mask mask) {
  sweep(mask, [&](unsigned lane, u32 chosen) { to[lane] = select(value, to[lane], chosen); });
}

}  // namespace kassay::emulator
