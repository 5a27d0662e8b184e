// e4m3, e5m2 and i8, four to a word. sm_80 has no instruction that converts fp8.
#pragma once

#include "cuda/common/any_layout.cuh"
#include "kassay/kernels/choices.h"

namespace kassay::cuda {

// Bytes 1 and 3 as a pair of f16, each 2^-8 of its e4m3 value. Adding 1 to the seven bits of a NaN
// carries into the top of the wider exponent.
__device__ inline std::uint32_t odd_e4m3_as_halves(std::uint32_t word) {
  const std::uint32_t sizes = word >> 1 & 0x3f803f80U;
  return sizes | ((sizes + 0x00800080U) & 0x40004000U) | (word & 0x80008000U);
}

class ByteFormat {
 public:
  explicit ByteFormat(Type type)
      : type_(type),
        largest_(type == Type::i8     ? 127
                 : type == Type::e4m3 ? 448
                                      : 57344),
        dropped_bits_(type == Type::e4m3 ? 20 : 21),
        least_normal_((type == Type::e4m3 ? 127U - 6 : 127U - 14) << 23U),
        magic_((dropped_bits_ << 23U) - (least_normal_ >> dropped_bits_)) {}

  [[nodiscard]] __device__ float largest() const { return largest_; }

  [[nodiscard]] __device__ Floats<4> decode(std::uint32_t word) const {
    if (type_ == Type::i8)
      return generate<4>([=](int i) -> float { return static_cast<std::int8_t>(word >> 8 * i); });
    const auto odd_bytes = [&](std::uint32_t bits) {
      const std::uint32_t halves =
          type_ == Type::e4m3 ? odd_e4m3_as_halves(bits) : bits & 0xff00ff00U;
      return __half22float2(__builtin_bit_cast(__half2_raw, halves));
    };
    const float2 even = odd_bytes(word << 8);
    const float2 odd = odd_bytes(word);
    const float factor = type_ == Type::e4m3 ? 256 : 1;
    return {{even.x * factor, odd.x * factor, even.y * factor, odd.y * factor}};
  }

  // To nearest, ties to even, saturating.
  [[nodiscard]] __device__ static std::uint32_t as_i8(const Floats<4>& values) {
    return bytes_of(0, generate<4>([&](int i) {
                      return fminf(fmaxf(values[i], -128.0F), 127.0F) + 0x1.8p23F;
                    }));
  }
  // The same. An addition does the rounding: the other term has the format's spacing as its last
  // place, and the code of the exponent in its lowest bits.
  [[nodiscard]] __device__ std::uint32_t as_fp8(const Floats<4>& values) const {
    const auto sums = generate<4>([&](int i) {
      float size;
      asm("min.NaN.f32 %0, %1, %2;" : "=f"(size) : "f"(fabsf(values[i])), "f"(largest_));
      const std::uint32_t binade = max(__float_as_uint(size) & 0x7f800000U, least_normal_);
      return size + __uint_as_float(binade + (binade >> dropped_bits_) + magic_);
    });
    return (bytes_of(0, sums) & 0x7f7f7f7fU) | (bytes_of(3, values) & 0x80808080U);
  }

  // The first `count` of a pack, from and to any address.
  template <int N>
  [[nodiscard]] __device__ static Array<std::uint32_t, N / 4> load(const std::uint8_t* from,
                                                                   Size count) {
    if (count >= N && reinterpret_cast<std::uintptr_t>(from) % N == 0)
      return __builtin_bit_cast(Array<std::uint32_t, N / 4>,
                                *reinterpret_cast<const Vector<N>*>(from));
    Array<std::uint32_t, N / 4> words{};
    if (count <= 0) return words;
#pragma unroll
    for (int i = 0; i < N; ++i) words[i / 4] |= (i < count ? from[i] : 0U) << i % 4 * 8;
    return words;
  }
  template <int Count>
  [[nodiscard]] __device__ Floats<4 * Count> decode(
      const Array<std::uint32_t, Count>& words) const {
    const auto fours = generate<Count>([&](int w) { return decode(words[w]); });
    return generate<4 * Count>([&](int i) { return fours[i / 4][i % 4]; });
  }
  // With `Whole`, the pack is whole and aligned if it is there at all.
  template <bool Whole = false, int N>
  __device__ void store(std::uint8_t* to, const Floats<N>& values, Size count) const {
    if (count <= 0) return;
    const auto encoded = [&](auto encode_four) {
      return generate<N / 4>([&](int w) {
        return encode_four(generate<4>([&](int i) { return values[4 * w + i]; }));
      });
    };
    const auto words = type_ == Type::i8 ? encoded([&](const auto& four) { return as_i8(four); })
                                         : encoded([&](const auto& four) { return as_fp8(four); });
    if (Whole || (count >= N && reinterpret_cast<std::uintptr_t>(to) % N == 0)) {
      __stwb(reinterpret_cast<Vector<N>*>(to), __builtin_bit_cast(Vector<N>, words));
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (i < count) to[i] = words[i / 4] >> i % 4 * 8;
      }
    }
  }

 private:
  template <int N>
  using Vector = std::conditional_t<N == 4, unsigned, std::conditional_t<N == 8, uint2, uint4>>;

  // Byte `which` of each.
  __device__ static std::uint32_t bytes_of(int which, const Floats<4>& values) {
    const auto pair = [&](int i) {
      return __byte_perm(__float_as_uint(values[i]), __float_as_uint(values[i + 1]),
                         0x40 + 0x11 * which);
    };
    return __byte_perm(pair(0), pair(2), 0x5410);
  }

  Type type_;
  float largest_;
  std::uint32_t dropped_bits_;  // of an f32's fraction
  std::uint32_t least_normal_, magic_;
};

// The scales of a matrix: one for each tile.
class Scales {
 public:
  // `validate(shape)` gives the operand. A group is a whole number of `unit` columns.
  template <class Validate>
  Scales(const Tensor& matrix, const char* choice, Size scaling, Size group_size, Size unit,
         Validate validate) {
    constexpr Size kAll = Size{1} << 48;
    setting(choice, scaling, KASSAY_PER_ROW, KASSAY_PER_BLOCK);
    if (setting("group_size", group_size, unit) % unit != 0)
      refuse("group_size must be a multiple of %d", static_cast<int>(unit));
    is_grouped = scaling >= KASSAY_PER_GROUP;
    tile_rows = scaling == KASSAY_PER_TENSOR ? kAll : scaling == KASSAY_PER_BLOCK ? group_size : 1;
    tile_cols = is_grouped ? group_size : kAll;
    const Size down = scaling == KASSAY_PER_TENSOR ? 1 : ceil_div(matrix.rows, tile_rows);
    const Tensor operand = is_grouped ? validate(Shape{down, ceil_div(matrix.cols, group_size)})
                                      : validate(Shape{down});
    data_ = static_cast<float*>(operand.data);
    stride_ = is_grouped ? operand.stride : 1;
    by_rows_ = Divisor(tile_rows);
    by_cols_ = Divisor(tile_cols);
  }

  __device__ float& of_tile(Size down, Size across) const { return data_[down * stride_ + across]; }
  __device__ float& of(Size row, Size col) const {
    return of_tile(by_rows_.divide(row).quotient, by_cols_.divide(col).quotient);
  }

  bool is_grouped;
  Size tile_rows, tile_cols;

 private:
  float* data_;
  Size stride_;
  Divisor by_rows_{1};
  Divisor by_cols_{1};
};

}  // namespace kassay::cuda
