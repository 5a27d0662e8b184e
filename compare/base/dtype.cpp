#include "compare/base/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "compare/base/error.hpp"

namespace kassay {
namespace {

struct Bfloat16 {
  std::uint16_t bits = 0;

  Bfloat16() = default;
  explicit Bfloat16(double value)
      : bits(std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16U) {}
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

// Only for values of the type, which need no rounding: the compiler's conversion is a slow call.
struct Float16 {
  static constexpr std::uint32_t kInfinity = 0x7c00;
  static constexpr std::uint32_t kLeastNormal = 0x400;
  static constexpr std::uint32_t kBiasGap = (127 - 15) << 10U;
  std::uint16_t bits = 0;

  Float16() = default;
  explicit Float16(double value) {
    const auto size = static_cast<float>(std::abs(value));
    const std::uint32_t field =
        std::isnan(size) ? 0x7e00
        : size < 0x1p-14F
            ? static_cast<std::uint32_t>(size * 0x1p24F)
            : std::min((std::bit_cast<std::uint32_t>(size) >> 13U) - kBiasGap, kInfinity);
    bits = field | (std::signbit(value) ? 0x8000U : 0U);
  }
  explicit operator double() const {
    const std::uint32_t field = bits & 0x7fffU;
    const std::uint32_t size =
        field < kLeastNormal ? std::bit_cast<std::uint32_t>(static_cast<float>(field) * 0x1p-24F)
                             : (field + (field < kInfinity ? 1 : 2) * kBiasGap) << 13U;
    return std::bit_cast<float>(size | (bits & 0x8000U) << 16U);
  }
};

template <class Body>
void with_stored_type(DType type, Body body) {
  switch (type) {
    case DType::f32: return body(float{});
    case DType::f16: return body(Float16{});
    case DType::bf16: return body(Bfloat16{});
    case DType::f64: return body(double{});
    case DType::u8: return body(std::uint8_t{});
    case DType::i32: return body(std::int32_t{});
    case DType::u32: return body(std::uint32_t{});
    case DType::i64: return body(std::int64_t{});
    case DType::u64: return body(std::uint64_t{});
  }
}

DType parse_among(std::string_view name, std::size_t count) {
  std::vector<std::string> names;
  for (std::size_t index = 0; index < count; ++index) {
    if (kDTypes.at(index).name == name) return static_cast<DType>(index);
    names.emplace_back(kDTypes.at(index).name);
  }
  throw InputError(unknown("dtype", name, names));
}

}  // namespace

DType parse_dtype(std::string_view name) { return parse_among(name, kDTypes.size()); }
DType parse_storage_type(std::string_view name) { return parse_among(name, kStorageTypes.size()); }

double round_to(DType type, double value) {
  if (type == DType::f32) return static_cast<float>(value);
  const DTypeInfo& format = info(type);
  if (format.digits == 0) {
    const double least = format.name.starts_with('u') ? 0 : -format.largest;
    return std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), least, format.largest);
  }
  if (type == DType::f64 || std::isnan(value)) return value;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (std::abs(value) >= 2 * format.largest) return std::copysign(kInfinity, value);
  // Beside `shift`, doubles are spaced as the type is at `value`, so the addition does the
  // rounding.
  const double shift = spacing(type, value) * 0x1p52;
  const double rounded = (std::abs(value) + shift) - shift;
  return std::copysign(rounded > format.largest ? kInfinity : rounded, value);
}

[[gnu::flatten]] void round_each(DType type, std::span<double> values) {
  for (double& value : values) value = round_to(type, value);
}

void encode(DType type, std::span<const double> values, std::byte* to) {
  with_stored_type(type, [&]<class Stored>(Stored) {
    for (const double value : values) {
      const auto stored = static_cast<Stored>(value);
      std::memcpy(to, &stored, sizeof stored);
      to += sizeof stored;
    }
  });
}

void decode(DType type, const std::byte* from, std::span<double> values) {
  with_stored_type(type, [&]<class Stored>(Stored stored) {
    for (double& value : values) {
      std::memcpy(&stored, from, sizeof stored);
      value = static_cast<double>(stored);
      from += sizeof stored;
    }
  });
}

}  // namespace kassay
