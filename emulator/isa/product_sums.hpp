// The arithmetic of one warp's part of a wgmma: 16 rows by up to 256 columns, summed over 32 bytes.
#pragma once

#include "isa/matrices.hpp"

namespace kassay::emulator {

// One factor. A line is a row of A or a column of B, and is kept where the lanes that need it look.
template <std::size_t Places>
struct Factor {
  static constexpr unsigned kWords = 8;
  static constexpr unsigned kMostTerms = 32;
  template <class T>
  using Each =
      std::array<T, Places + 16>;  // padded, so that terms fall in different sets of a cache

  // Fills `values`, `exponents` and `largest` from `words`.
  void convert(Type type, unsigned places, bool negates);
  // How many places come before the zeros at the end, in eights. Those get only their `largest`,
  // which is all that is read of them if the other factor is finite.
  unsigned without_padding(unsigned places);
  [[nodiscard]] bool is_finite() const;
  void spoil(unsigned place, Source from) {
    if (!std::exchange(is_spoiled, true)) {
      spoiled = {};
      source = 0;
    }
    spoiled[place] = true;
    source = std::max(source, from);
  }

  alignas(32) std::array<Each<u32>, kWords> words;
  alignas(32) std::array<Each<float>, kMostTerms> values;
  alignas(32) std::array<Each<s32>, kMostTerms> exponents;
  std::array<s32, Places / 8> largest;  // of the exponents at each eight places
  Each<bool> spoiled;
  bool is_spoiled = false;  // anywhere
  Source source = 0;
};

struct Factors {
  // Row r of A is at places 4r to 4r + 3, as its lanes are.
  Factor<64> a;
  // Of each eight columns of B, the even ones come first.
  Factor<256> b;
  static unsigned place_of(unsigned column) {
    return column / 8 * 8 + column % 2 * 4 + column % 8 / 2;
  }

  ProductShape shape;
  bool adds = false;
};

// Adds the product to the accumulators from the one at index `first` on.
void accumulate(const Factors& factors, Warp& warp, std::span<const RowIndex> sums, unsigned first);

}  // namespace kassay::emulator
