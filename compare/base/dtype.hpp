// Storage types, and how numbers are rounded to them and laid out in memory.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

namespace kassay {

// The first three are the storage types, and their values are `dtype` in expressions.
enum class DType { f32, f16, bf16, f64, u8, i32, u32, i64, u64 };

inline constexpr std::array kStorageTypes{DType::f32, DType::f16, DType::bf16};

struct DTypeInfo {
  std::string_view name;
  std::string_view safetensors_name;
  std::size_t bytes;
  int digits;  // of the significand; 0 for an integer type
  double least_normal;
  double largest;
};

inline constexpr std::array<DTypeInfo, 9> kDTypes{{
    {"f32", "F32", 4, 24, 0x1p-126, 0x1.fffffep127},
    {"f16", "F16", 2, 11, 0x1p-14, 65504},
    {"bf16", "BF16", 2, 8, 0x1p-126, 0x1.fep127},
    {"f64", "F64", 8, 53, 0x1p-1022, std::numeric_limits<double>::max()},
    {"u8", "U8", 1, 0, 1, 255},
    {"i32", "I32", 4, 0, 1, 0x1p31 - 1},
    {"u32", "U32", 4, 0, 1, 0x1p32 - 1},
    // Values pass through doubles, which hold integers up to here.
    {"i64", "I64", 8, 0, 1, 0x1p53},
    {"u64", "U64", 8, 0, 1, 0x1p53},
}};

inline const DTypeInfo& info(DType type) { return kDTypes.at(static_cast<std::size_t>(type)); }
inline std::string name_of(DType type) { return std::string(info(type).name); }
inline bool is_integer(DType type) { return info(type).digits == 0; }

// Both throw an InputError that lists the choices.
DType parse_dtype(std::string_view name);
DType parse_storage_type(std::string_view name);

// The distance between the type's values around `magnitude`; 0 for an integer type.
inline double spacing(DType type, double magnitude) {
  constexpr std::uint64_t kExponent = 0x7ff0000000000000U;
  const DTypeInfo& format = info(type);
  if (format.digits == 0) return 0;
  const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(magnitude) & kExponent);
  const auto epsilon =
      std::bit_cast<double>(static_cast<std::uint64_t>(1024 - format.digits) << 52U);
  return std::max(binade, format.least_normal) * epsilon;
}

// To nearest, ties to even. Reals overflow to infinity, and integers saturate.
double round_to(DType type, double value);
void round_each(DType type, std::span<double> values);

// `values` must be values of the type.
void encode(DType type, std::span<const double> values, std::byte* to);
void decode(DType type, const std::byte* from, std::span<double> values);

}  // namespace kassay
