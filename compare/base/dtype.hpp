// Storage types, and how numbers are rounded to them and laid out in memory.
#pragma once

#include <array>
#include <cstddef>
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

const DTypeInfo& info(DType type);
inline std::string name_of(DType type) { return std::string(info(type).name); }
inline bool is_integer(DType type) { return info(type).digits == 0; }

// Both throw an InputError that lists the choices.
DType parse_dtype(std::string_view name);
DType parse_storage_type(std::string_view name);

// The distance between the type's values around `magnitude`; 0 for an integer type.
double spacing(DType type, double magnitude);
// To nearest, ties to even. Reals overflow to infinity, and integers saturate.
double round_to(DType type, double value);

// `values` must be values of the type.
void encode(DType type, std::span<const double> values, std::byte* to);
void decode(DType type, const std::byte* from, std::span<double> values);

}  // namespace kassay
