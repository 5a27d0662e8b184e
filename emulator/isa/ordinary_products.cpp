#include "isa/ordinary_products.hpp"

#include <cstring>

#include "isa/vectors.hpp"

namespace kassay::emulator {
namespace {

constexpr unsigned kRows = 16;
constexpr unsigned kSideBySide = 8;
using DoubleBits = u64 __attribute__((vector_size(64)));

template <std::size_t Count>
struct Numbers {
  alignas(32) std::array<float, Count> values;
  alignas(32) std::array<s32, Count> exponents;

  void find_exponents(s32 least) {
    for (std::size_t i = 0; i < Count; ++i) exponents[i] = exponent_of(values[i], least);
  }
};

// A register holds 8 lines of kRun · 4 terms.
template <class Format>
struct Layout {
  static constexpr unsigned kRun = 2;
  static constexpr s32 kLeastExponent = std::is_same_v<Format, Float16> ? -14 : -126;
  static float element(u32 word, unsigned index) { return Format::widen(word >> 16 * index); }
};

template <>
struct Layout<float> {
  static constexpr unsigned kRun = 1;
  static constexpr s32 kLeastExponent = -126;
  static float element(u32 word, unsigned /*index*/) { return float_from(word & ~0x1fffU); }
};

// Each of the Parts along the sum is two registers of A, and one of B.
template <class Format, unsigned Parts>
bool multiply(Warp& warp, const MatrixProduct& product) {
  using Own = Layout<Format>;
  constexpr unsigned kRun = Own::kRun;
  constexpr unsigned kTerms = 4 * kRun;
  Numbers<std::size_t{Parts} * kRows * kTerms> a;        // [part][row][term]
  Numbers<std::size_t{Parts} * kTerms * kSideBySide> b;  // [part][term][column]
  Numbers<std::size_t{kRows} * kSideBySide> c;
  for (unsigned index = 0; index < 2 * Parts; ++index) {
    const Row& words = warp[product.a[index]];
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      for (unsigned i = 0; i < kRun; ++i)
        a.values[(index * kLanes + lane) * kRun + i] = Own::element(words[lane], i);
    }
  }
  for (unsigned part = 0; part < Parts; ++part) {
    const Row& words = warp[product.b[part]];
    Row by_place;
    for (unsigned column = 0; column < kSideBySide; ++column) {
      for (unsigned place = 0; place < 4; ++place)
        by_place[place * kSideBySide + column] = words[4 * column + place];
    }
    for (unsigned term = 0; term < kTerms; ++term) {
      for (unsigned column = 0; column < kSideBySide; ++column) {
        b.values[(part * kTerms + term) * kSideBySide + column] =
            Own::element(by_place[term / kRun * kSideBySide + column], term % kRun);
      }
    }
  }
  for (std::size_t half = 0; half < 2; ++half) {
    const Row& even = warp[product.c[2 * half]];
    const Row& odd = warp[product.c[2 * half + 1]];
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      c.values[2 * (half * kLanes + lane)] = float_from(even[lane]);
      c.values[2 * (half * kLanes + lane) + 1] = float_from(odd[lane]);
    }
  }
  a.find_exponents(Own::kLeastExponent);
  b.find_exponents(Own::kLeastExponent);
  c.find_exponents(-126);

  for (std::size_t row = 0; row < kRows; ++row) {
    const auto for_each_term = [&](auto visit) {
#pragma GCC unroll 16
      for (std::size_t term = 0; term < std::size_t{Parts} * kTerms; ++term)
        visit(term, (term / kTerms * kRows + row) * kTerms + term % kTerms, term * kSideBySide);
    };
    auto largest = vector_at<Integers>(c.exponents[row * kSideBySide]);
    for_each_term([&](std::size_t, std::size_t left, std::size_t right) {
      const Integers exponent = a.exponents[left] + vector_at<Integers>(b.exponents[right]);
      largest = larger_of(largest, exponent);
    });
    largest = largest < kOfZero / 2 ? 0 : largest;
    if (any_of((largest < -kOrdinary) | (largest > kOrdinary))) return false;

    // A term is below 2^27 units, so 32 bits hold half of them.
    const Reals units = power_of_two(kKeptBits - largest);
    const auto cut = [&](Reals term) { return __builtin_convertvector(term * units, Integers); };
    std::array<Integers, 2> halves{cut(vector_at<Reals>(c.values[row * kSideBySide])), Integers{}};
    for_each_term([&](std::size_t term, std::size_t left, std::size_t right) {
      halves[term % 2] += cut(a.values[left] * vector_at<Reals>(b.values[right]));
    });
    const Doubles sum =
        __builtin_convertvector(halves[0], Doubles) + __builtin_convertvector(halves[1], Doubles);
    // Towards zero, by dropping the bits that an f32 lacks.
    const auto kept = reinterpret_cast<Doubles>(reinterpret_cast<DoubleBits>(sum) >> 29 << 29);
    const Reals result = __builtin_convertvector(kept, Reals) * power_of_two(largest - kKeptBits);
    std::memcpy(&c.values[row * kSideBySide], &result, sizeof result);
  }

  for (std::size_t half = 0; half < 2; ++half) {
    Row even;
    Row odd;
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      even[lane] = bits_of(c.values[2 * (half * kLanes + lane)]);
      odd[lane] = bits_of(c.values[2 * (half * kLanes + lane) + 1]);
    }
    warp[product.d[2 * half]] = even;
    warp[product.d[2 * half + 1]] = odd;
  }
  return true;
}

bool holds_zeros(const Warp& warp, std::span<const RowIndex> rows) {
  return std::ranges::none_of(rows, [&](RowIndex row) { return any_has(warp[row], ~0U); });
}

template <class Format>
bool is_finite(const Warp& warp, std::span<const RowIndex> rows) {
  u32 others = 0;
  for (const RowIndex row : rows) {
    for (const u32 word : warp[row]) {
      for (unsigned i = 0; i < Layout<Format>::kRun; ++i)
        others |= u32{(bits_of(Layout<Format>::element(word, i)) & kInfinity) == kInfinity};
    }
  }
  return others == 0;
}

// A tensor core's sum has no negative zero.
void add_nothing(Warp& warp, const MatrixProduct& product) {
  std::array<Row, 4> sums;
  for (std::size_t index = 0; index < sums.size(); ++index) {
    for (unsigned lane = 0; lane < kLanes; ++lane)
      sums[index][lane] = bits_of(canonical(float_from(warp[product.c[index]][lane]) + 0.0F));
  }
  for (std::size_t index = 0; index < sums.size(); ++index) warp[product.d[index]] = sums[index];
}

template <class Format>
bool multiply(Warp& warp, const MatrixProduct& product) {
  // Most of a tile is padding in a small case.
  if ((holds_zeros(warp, product.a) && is_finite<Format>(warp, product.b)) ||
      (holds_zeros(warp, product.b) && is_finite<Format>(warp, product.a))) {
    add_nothing(warp, product);
    return true;
  }
  return product.b.size() == 1 ? multiply<Format, 1>(warp, product)
                               : multiply<Format, 2>(warp, product);
}

// Four lanes hold a row of A or a column of B, and a sum is unwritten if any of its terms is.
void pass_on_unwritten(RegisterShadow& shadow, const MatrixProduct& product) {
  Source source = 0;
  const auto lanes_of = [&](RowIndex row) {
    if (shadow.lanes(row) != 0) source = std::max(source, shadow.source(row));
    return shadow.lanes(row);
  };
  std::array<Mask, 2> of_a{};
  Mask of_b = 0;
  for (std::size_t index = 0; index < product.a.size(); ++index)
    of_a[index % 2] |= lanes_of(product.a[index]);
  for (const RowIndex row : product.b) of_b |= lanes_of(row);
  std::array<Mask, 4> of_sums{};
  for (std::size_t index = 0; index < of_sums.size(); ++index)
    of_sums[index] = lanes_of(product.c[index]);
  for (unsigned line = 0; line < kSideBySide && (of_a[0] | of_a[1] | of_b) != 0; ++line) {
    const Mask holders = 0xfU << 4 * line;
    for (std::size_t index = 0; index < of_sums.size(); ++index) {
      if ((of_a[index / 2] & holders) != 0) of_sums[index] |= holders;
      if ((of_b & holders) != 0 && line % 2 == index % 2) of_sums[index] |= 0x11111111U << line / 2;
    }
  }
  for (std::size_t index = 0; index < of_sums.size(); ++index) {
    shadow.clear(product.d[index], kAllLanes);
    shadow.spoil(product.d[index], of_sums[index], source);
  }
}

}  // namespace

bool multiply_ordinary(Warp& warp, const MatrixProduct& product) {
  const bool is_ordinary = product.factors == Type::f16    ? multiply<Float16>(warp, product)
                           : product.factors == Type::bf16 ? multiply<BFloat16>(warp, product)
                                                           : multiply<float>(warp, product);
  if (is_ordinary) pass_on_unwritten(warp.shadow, product);
  return is_ordinary;
}

}  // namespace kassay::emulator
