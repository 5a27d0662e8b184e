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
#include <vector>

namespace kassay {

// A type's number is its `dtype` in expressions, so new ones go at the end.
enum class DType { f32, f16, bf16, f64, u8, i32, u32, i64, u64, e4m3, e5m2, i8, u4 };

struct DTypeInfo {
  enum class Kind { real, signed_integer, unsigned_integer };
  // What a finite value beyond the range is rounded to.
  enum class Overflow { infinity, nan, largest };

  struct Names {
    std::string_view safetensors;
    std::string_view arrays;  // in NumPy and PyTorch
    std::string_view cuda;
    std::uint8_t dlpack;  // its DLDataTypeCode
  };

  std::string_view name;
  Kind kind;
  std::size_t bits;
  int digits;  // of the significand; 0 for an integer type
  double least_normal;
  double largest;
  Names names;
  bool is_storage = false;  // an op may take it as a case's `dtype`
  Overflow overflow = kind == Kind::real ? Overflow::infinity : Overflow::largest;
  bool has_infinity = overflow == Overflow::infinity;
  bool has_nan = kind == Kind::real;
  // Numbers packed in one element, the first lowest. Shapes count elements, and an element's value
  // is the signed integer with its bits, as checkpoints store it.
  std::size_t lanes = 1;
  std::size_t bytes = bits * lanes / 8;
};

// In the order of DType. Values pass through doubles, which hold integers up to 2^53.
inline constexpr auto kDTypes = [] {
  using enum DTypeInfo::Kind;
  constexpr auto kSaturates = DTypeInfo::Overflow::largest;
  constexpr DTypeInfo::Names kE4m3{"F8_E4M3", "float8_e4m3fn", "__nv_fp8_e4m3", 10};
  constexpr DTypeInfo::Names kE5m2{"F8_E5M2", "float8_e5m2", "__nv_fp8_e5m2", 12};
  constexpr DTypeInfo::Names kU4{"I32", "int32", "uint32_t", 1};
  constexpr double kLargestDouble = std::numeric_limits<double>::max();
  return std::to_array<DTypeInfo>({
      {"f32", real, 32, 24, 0x1p-126, 0x1.fffffep127, {"F32", "float32", "float", 2}, true},
      {"f16", real, 16, 11, 0x1p-14, 65504, {"F16", "float16", "__half", 2}, true},
      {"bf16", real, 16, 8, 0x1p-126, 0x1.fep127, {"BF16", "bfloat16", "__nv_bfloat16", 4}, true},
      {"f64", real, 64, 53, 0x1p-1022, kLargestDouble, {"F64", "float64", "double", 2}},
      {"u8", unsigned_integer, 8, 0, 1, 255, {"U8", "uint8", "uint8_t", 1}},
      {"i32", signed_integer, 32, 0, 1, 0x1p31 - 1, {"I32", "int32", "int32_t", 0}},
      {"u32", unsigned_integer, 32, 0, 1, 0x1p32 - 1, {"U32", "uint32", "uint32_t", 1}},
      {"i64", signed_integer, 64, 0, 1, 0x1p53, {"I64", "int64", "int64_t", 0}},
      {"u64", unsigned_integer, 64, 0, 1, 0x1p53, {"U64", "uint64", "uint64_t", 1}},
      {"e4m3", real, 8, 4, 0x1p-6, 448, kE4m3, false, kSaturates},
      {"e5m2", real, 8, 3, 0x1p-14, 57344, kE5m2, false, kSaturates, true},
      {"i8", signed_integer, 8, 0, 1, 127, {"I8", "int8", "int8_t", 0}},
      {"u4", signed_integer, 4, 0, 1, 0x1p31 - 1, kU4, false, kSaturates, false, false, 8},
  });
}();

// What an op takes unless its contract says otherwise. A new storage type is not added here, since
// that would change every op's cases.
inline constexpr std::array kUsualTypes{DType::f32, DType::f16, DType::bf16};

inline const DTypeInfo& info(DType type) { return kDTypes.at(static_cast<std::size_t>(type)); }
inline std::string name_of(DType type) { return std::string(info(type).name); }
inline bool is_integer(DType type) { return info(type).kind != DTypeInfo::Kind::real; }
inline bool is_signed(DType type) { return info(type).kind != DTypeInfo::Kind::unsigned_integer; }
inline bool is_packed(DType type) { return info(type).lanes > 1; }
// A real type with fewer bits than f32.
inline bool is_narrow(DType type) { return !is_integer(type) && info(type).bits < 32; }

std::vector<DType> storage_types();

// Both throw an InputError that lists the choices.
DType parse_dtype(std::string_view name);
DType parse_storage_type(std::string_view name);

// The distance between a type's values around a magnitude; 0 for an integer type.
class Spacing {
 public:
  explicit Spacing(DType type)
      : least_normal_(info(type).least_normal),
        epsilon_(is_integer(type)
                     ? 0
                     : std::bit_cast<double>(static_cast<std::uint64_t>(1024 - info(type).digits)
                                             << 52U)) {}

  double operator()(double magnitude) const {
    constexpr std::uint64_t kExponent = 0x7ff0000000000000U;
    const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(magnitude) & kExponent);
    return epsilon_ == 0 ? 0 : std::max(binade, least_normal_) * epsilon_;
  }

 private:
  double least_normal_;
  double epsilon_;
};

inline double spacing(DType type, double magnitude) { return Spacing(type)(magnitude); }

// To nearest, ties to even.
double round_to(DType type, double value);
void round_each(DType type, std::span<double> values);

// `values` must be values of the type.
void encode(DType type, std::span<const double> values, std::byte* to);
void decode(DType type, const std::byte* from, std::span<double> values);

}  // namespace kassay
