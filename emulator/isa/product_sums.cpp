// A tensor core multiplies exactly, lines all terms up with the largest exponent, cuts each off
// some bits below it, and adds them at once. For fp8 it keeps far fewer bits, of the sum too.
#include "isa/product_sums.hpp"

#include <cstring>

#include "isa/vectors.hpp"

namespace kassay::emulator {
namespace {

constexpr s32 kKeptBitsOfFp8 = 13;

template <class Vector, class Element>
Vector four_twice(const Element& first) {
#ifdef __AVX2__
  return reinterpret_cast<Vector>(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(&first)));
#else
  using Half = s32 __attribute__((vector_size(16)));
  const auto half = vector_at<Half>(first);
  return reinterpret_cast<Vector>(__builtin_shufflevector(half, half, 0, 1, 2, 3, 0, 1, 2, 3));
#endif
}

// The sums of one element in each lane: rows from A's place `row` on, and columns from B's
// `column`.
class Sums {
 public:
  Sums(const Factors& factors, unsigned row, unsigned column)
      : x_(factors),
        row_(row),
        column_(column),
        kept_(size_of(factors.shape.a) == 1 ? kKeptBitsOfFp8 : kKeptBits) {
    // Most of a tile is padding in a small case, and its products are all zeros.
    const s32 of_a = std::ranges::max(std::span(x_.a.largest).subspan(row / 8, kLanes / 8));
    terms_ = of_a + x_.b.largest[column / 8] < kOfZero / 2 ? 0 : x_.shape.k;
  }

  [[nodiscard]] bool has_terms() const { return terms_ != 0; }

  [[nodiscard]] Row of_integers(const Row& start) const {
    PerLane<float> sums{};  // exact, since they stay below 2^24
    for (unsigned term = 0; term < terms_; ++term) {
      for (unsigned lane = 0; lane < kLanes; lane += 8) {
        const Reals sum =
            vector_at<Reals>(sums[lane]) + vector_at<Reals>(x_.a.values[term][row_ + lane]) *
                                               four_twice<Reals>(x_.b.values[term][column_]);
        std::memcpy(&sums[lane], &sum, sizeof sum);
      }
    }
    Row results;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const s64 sum = static_cast<s64>(sums[lane]) + static_cast<s32>(start[lane]);
      results[lane] = x_.shape.saturates ? std::clamp<s64>(sum, INT32_MIN, INT32_MAX) : sum;
    }
    return results;
  }

  // Before the last rounding.
  [[nodiscard]] PerLane<double> of_floats(const PerLane<float>& start, s32 least) const {
    constexpr unsigned kVectors = kLanes / 8;
    alignas(32) PerLane<s32> exponents;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      exponents[lane] = exponent_of(start[lane], least);
    auto largest = std::bit_cast<std::array<Integers, kVectors>>(exponents);
    for (unsigned term = 0; term < terms_; ++term) {
      const auto of_b = four_twice<Integers>(x_.b.exponents[term][column_]);
#pragma GCC unroll 4
      for (unsigned i = 0; i < kVectors; ++i) {
        const Integers exponent = vector_at<Integers>(x_.a.exponents[term][row_ + 8 * i]) + of_b;
        largest[i] = larger_of(largest[i], exponent);
      }
    }
    Integers unusual{};
    std::array<Reals, kVectors> units;
    std::array<std::array<Integers, kVectors>, 2> halves;  // a term is below 2^27 units
#pragma GCC unroll 4
    for (unsigned i = 0; i < kVectors; ++i) {
      largest[i] = largest[i] < kOfZero / 2 ? 0 : largest[i];
      unusual |= (largest[i] < -kOrdinary) | (largest[i] > kOrdinary);
      units[i] = power_of_two(kept_ - largest[i]);
    }
    if (any_of(unusual)) return of_any_floats(start, std::bit_cast<PerLane<s32>>(largest));
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kVectors; ++i) {
      halves[0][i] = __builtin_convertvector(vector_at<Reals>(start[8 * i]) * units[i], Integers);
      halves[1][i] = Integers{};
    }
    for (unsigned pair = 0; pair < terms_; pair += 2) {
#pragma GCC unroll 2
      for (unsigned half = 0; half < 2; ++half) {
        const auto of_b = four_twice<Reals>(x_.b.values[pair + half][column_]);
#pragma GCC unroll 4
        for (unsigned i = 0; i < kVectors; ++i) {
          halves[half][i] += __builtin_convertvector(
              vector_at<Reals>(x_.a.values[pair + half][row_ + 8 * i]) * of_b * units[i], Integers);
        }
      }
    }
    PerLane<double> sums;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kVectors; ++i) {
      const Doubles sum = (__builtin_convertvector(halves[0][i], Doubles) +
                           __builtin_convertvector(halves[1][i], Doubles)) *
                          __builtin_convertvector(power_of_two(largest[i] - kept_), Doubles);
      std::memcpy(&sums[8 * i], &sum, sizeof sum);
    }
    return sums;
  }

 private:
  [[nodiscard]] PerLane<double> of_any_floats(const PerLane<float>& start,
                                              const PerLane<s32>& largest) const {
    PerLane<double> sums;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      const double units = std::ldexp(1.0, kept_ - std::min(largest[lane], 2 * 127));
      double sum = std::trunc(start[lane] * units);
      for (unsigned term = 0; term < terms_; ++term)
        sum += std::trunc(double{x_.a.values[term][row_ + lane]} *
                          x_.b.values[term][column_ + lane % 4] * units);
      sums[lane] = sum / units + 0;
    }
    return sums;
  }

  const Factors& x_;
  unsigned row_;
  unsigned column_;
  s32 kept_;
  unsigned terms_;
};

// Towards zero, and past the largest number to infinity.
Row singles_of(const PerLane<double>& sums, unsigned fraction_bits) {
  Row results;
  const u64 kept = ~u64{0} << (52 - fraction_bits);
  for (unsigned lane = 0; lane < kLanes; ++lane)
    results[lane] =
        bits_of(static_cast<float>(std::bit_cast<double>(std::bit_cast<u64>(sums[lane]) & kept)));
  u32 is_unusual = 0;  // a subnormal, which may have been rounded up, or a NaN
  for (const u32 bits : results)
    is_unusual |= u32{(bits & ~kSign) - 1 < 1U << 23} | u32{(bits & ~kSign) > kInfinity};
  for (unsigned lane = 0; is_unusual != 0 && lane < kLanes; ++lane) {
    const auto cut = std::bit_cast<double>(std::bit_cast<u64>(sums[lane]) & kept);
    const auto nearest = static_cast<float>(cut);
    results[lane] = bits_of(canonical(nearest)) -
                    (u32{std::abs(nearest) > std::abs(cut)} & u32{std::abs(cut) < 0x1p128});
  }
  return results;
}

Row new_sums(const Factors& x, const Row& start, unsigned row, unsigned column) {
  if (x.shape.d == Type::s32) return Sums(x, row, column).of_integers(start);
  if (x.shape.d == Type::f32) {
    const Sums sums(x, row, column);
    if (!sums.has_terms() && !any_has(start, ~0U)) return start;
    return singles_of(sums.of_floats(std::bit_cast<PerLane<float>>(start), -126),
                      size_of(x.shape.a) == 1 ? kKeptBitsOfFp8 : 23);
  }
  Row results{};
  for (unsigned half = 0; half < 2; ++half) {
    PerLane<float> values;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      values[lane] = Float16::widen(start[lane] >> 16 * half);
    const PerLane<double> sums = Sums(x, row, column + 4 * half).of_floats(values, -14);
    for (unsigned lane = 0; lane < kLanes; ++lane)
      results[lane] |= half_of_sum(sums[lane]) << 16 * half;
  }
  return results;
}

// Those `bits` of a lane's `sum` become unwritten if any of them or of their factors is.
void spoil_sums(const Factors& x, RegisterShadow& shadow, RowIndex sum, unsigned row,
                unsigned column, u32 bits) {
  Mask by_a = 0;
  Mask by_b = 0;
  for (unsigned lane = 0; x.a.is_spoiled && lane < kLanes; lane += 4)
    by_a |= (x.a.spoiled[row + lane] ? 0xfU : 0) << lane;
  for (unsigned lane = 0; x.b.is_spoiled && lane < 4; ++lane)
    by_b |= (x.b.spoiled[column + lane] ? 0x11111111U : 0) << lane;
  const Source source = std::max({shadow.lanes(sum) != 0 ? shadow.source(sum) : 0,
                                  by_a != 0 ? x.a.source : 0, by_b != 0 ? x.b.source : 0});
  if (bits == ~0U) return shadow.spoil(sum, shadow.lanes(sum) | by_a | by_b, source);
  for (const unsigned lane : Lanes{shadow.lanes(sum) | by_a | by_b}) {
    const u32 before = shadow.bits(sum, lane);
    if (has_lane(by_a | by_b, lane) || (before & bits) != 0)
      shadow.set(sum, lane, before | bits, source);
  }
}

}  // namespace

template <std::size_t Places>
void Factor<Places>::convert(Type type, unsigned places, bool negates) {
  const u32 sign = negates ? kSign : 0;
  const auto with = [&](s32 least, auto value_of) {
    const unsigned size = size_of(type);
    Each<s32> of_place;
    std::fill_n(of_place.begin(), places, kOfZero);
    for (unsigned term = 0; term < 4 * kWords / size; ++term) {
      const Each<u32>& source = words[term * size / 4];
      const unsigned shift = term * size % 4 * 8;
      KASSAY_INDEPENDENT_LANES
      for (std::size_t place = 0; place < places; ++place) {
        const float value = float_from(bits_of(value_of(source[place] >> shift)) ^ sign);
        values[term][place] = value;
        exponents[term][place] = exponent_of(value, least);
        of_place[place] = std::max(of_place[place], exponents[term][place]);
      }
    }
    for (std::size_t place = 0; place < places; place += 8)
      largest[place / 8] = std::ranges::max(std::span(of_place).subspan(place, 8));
  };
  switch (type) {
    case Type::f16: return with(-14, [](u32 bits) { return Float16::widen(bits); });
    case Type::bf16: return with(-126, [](u32 bits) { return BFloat16::widen(bits); });
    case Type::tf32: return with(-126, [](u32 bits) { return float_from(bits & ~0x1fffU); });
    case Type::e4m3: return with(-6, [](u32 bits) { return E4m3::widen(bits); });
    case Type::e5m2: return with(-14, [](u32 bits) { return E5m2::widen(bits); });
    case Type::s8:
      return with(0, [](u32 bits) { return static_cast<float>(static_cast<s8>(bits)); });
    default: return with(0, [](u32 bits) { return static_cast<float>(static_cast<u8>(bits)); });
  }
}

template <std::size_t Places>
unsigned Factor<Places>::without_padding(unsigned places) {
  for (; places > 0; places -= 8) {
    Integers bits{};
    for (const Each<u32>& each : words) bits |= vector_at<Integers>(each[places - 8]);
    if (any_of(bits != 0)) break;
    largest[places / 8 - 1] = kOfZero;
  }
  return places;
}

template <std::size_t Places>
bool Factor<Places>::is_finite() const {
  return std::ranges::max(largest) < kNotFinite;
}

template struct Factor<64>;
template struct Factor<256>;

// An accumulator holds a pair of f16, or one wider sum. They go along a pair of columns, then to
// the row 8 further on, and then to the next 8 columns.
void accumulate(const Factors& factors, Warp& warp, std::span<const RowIndex> sums,
                unsigned first) {
  const unsigned held = factors.shape.d == Type::f16 ? 2 : 1;
  unsigned element = first * held;
  for (const RowIndex sum : sums) {
    const unsigned row = element / 2 % 2 * kLanes;
    const unsigned column = element / 4 * 8 + element % 2 * 4;
    element += held;
    warp[sum] = new_sums(factors, warp[factors.adds ? sum : kZeroRow], row, column);
    RegisterShadow& shadow = warp.shadow;
    if (!factors.adds) shadow.clear(sum, kAllLanes);
    if (shadow.lanes(sum) == 0 && !factors.a.is_spoiled && !factors.b.is_spoiled) continue;
    for (unsigned half = 0; half < held; ++half)
      spoil_sums(factors, shadow, sum, row, column + 4 * half,
                 held == 1 ? ~0U : 0xffffU << 16 * half);
  }
}

}  // namespace kassay::emulator
