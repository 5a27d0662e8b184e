#include "contracts/types/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/integer.hpp>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "contracts/types/error.hpp"
#include "contracts/types/narrow_real.hpp"

namespace kassay {
namespace {

// A real type with the exponent of an f32, and so its upper bits.
struct UpperHalf {
  std::uint16_t bits = 0;

  UpperHalf() = default;
  explicit UpperHalf(double value)
      : bits(std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16U) {}
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

// What holds one element of a row of the table, and converts to and from double.
template <std::size_t Row>
constexpr auto stored_element() {
  constexpr DTypeInfo kFormat = kDTypes[Row];
  if constexpr (kFormat.kind == DTypeInfo::Kind::signed_integer) {
    return typename boost::int_t<8 * kFormat.bytes>::exact{};
  } else if constexpr (kFormat.kind == DTypeInfo::Kind::unsigned_integer) {
    return typename boost::uint_t<kFormat.bits>::exact{};
  } else if constexpr (kFormat.bits >= 32) {
    return std::conditional_t<kFormat.bits == 32, float, double>{};
  } else if constexpr (kFormat.least_normal == std::numeric_limits<float>::min()) {
    return UpperHalf{};
  } else {
    return NarrowReal<kFormat.bits, kFormat.digits, kFormat.has_infinity>{};
  }
}

template <std::size_t Row = 0, class Body>
void with_stored_type(DType type, Body body) {
  if (static_cast<std::size_t>(type) == Row) return body(stored_element<Row>());
  if constexpr (Row + 1 < kDTypes.size()) with_stored_type<Row + 1>(type, body);
}

DType parse_among(std::string_view name, bool only_storage) {
  std::vector<std::string> names;
  for (std::size_t index = 0; index < kDTypes.size(); ++index) {
    if (only_storage && !kDTypes.at(index).is_storage) continue;
    if (kDTypes.at(index).name == name) return static_cast<DType>(index);
    names.emplace_back(kDTypes.at(index).name);
  }
  throw InputError(unknown("dtype", name, names));
}

double beyond_range(const DTypeInfo& format) {
  switch (format.overflow) {
    case DTypeInfo::Overflow::infinity: return std::numeric_limits<double>::infinity();
    case DTypeInfo::Overflow::nan: return std::numeric_limits<double>::quiet_NaN();
    default: return format.largest;
  }
}

// For a real type that is narrower than f64. It has no branch, so that loops of it are vectorised.
double round_real(double value, Spacing spacing_at, double largest, double beyond) {
  const double size = std::min(std::abs(value), 2 * largest);
  // Beside `shift`, doubles are spaced as the type is at `value`, so the addition does the
  // rounding.
  const double shift = spacing_at(size) * 0x1p52;
  const double rounded = (size + shift) - shift;
  return std::copysign(rounded > largest ? beyond : rounded, value);
}

}  // namespace

DType parse_dtype(std::string_view name) { return parse_among(name, false); }
DType parse_storage_type(std::string_view name) { return parse_among(name, true); }

std::vector<DType> storage_types() {
  std::vector<DType> types;
  for (const DTypeInfo& format : kDTypes) {
    if (format.is_storage) types.push_back(parse_dtype(format.name));
  }
  return types;
}

double round_to(DType type, double value) {
  if (type == DType::f32) return static_cast<float>(value);
  const DTypeInfo& format = info(type);
  if (format.digits == 0) {
    const double least = is_signed(type) ? -format.largest - 1 : 0;
    // A packed element may come as an unsigned word.
    if (is_packed(type) && value > format.largest) value += 2 * least;
    return std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), least, format.largest);
  }
  if (std::isnan(value)) return format.has_nan ? value : 0;
  if (type == DType::f64 || (std::isinf(value) && format.has_infinity)) return value;
  return round_real(value, Spacing(type), format.largest, beyond_range(format));
}

// These three see every element of a case, several times.
[[gnu::flatten, gnu::target_clones("avx2", "default")]] void round_each(DType type,
                                                                        std::span<double> values) {
  if (type == DType::f32) {
    for (double& value : values) value = static_cast<float>(value);
  } else if (type == DType::f16 || type == DType::bf16) {
    const Spacing spacing_at(type);
    const double largest = info(type).largest;
    for (double& value : values)
      value = round_real(value, spacing_at, largest, std::numeric_limits<double>::infinity());
  } else {
    for (double& value : values) value = round_to(type, value);
  }
}

[[gnu::flatten, gnu::target_clones("avx2", "default")]] void encode(DType type,
                                                                    std::span<const double> values,
                                                                    std::byte* to) {
  with_stored_type(type, [&]<class Stored>(Stored) {
    for (const double value : values) {
      const auto stored = static_cast<Stored>(value);
      std::memcpy(to, &stored, sizeof stored);
      to += sizeof stored;
    }
  });
}

[[gnu::flatten, gnu::target_clones("avx2", "default")]] void decode(DType type,
                                                                    const std::byte* from,
                                                                    std::span<double> values) {
  with_stored_type(type, [&]<class Stored>(Stored stored) {
    for (double& value : values) {
      std::memcpy(&stored, from, sizeof stored);
      value = static_cast<double>(stored);
      from += sizeof stored;
    }
  });
}

}  // namespace kassay
