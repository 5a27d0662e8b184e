// Packed tensors on the host.
#pragma once

#include <algorithm>
#include <boost/core/noinit_adaptor.hpp>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace kassay {

using Size = std::int64_t;
using Shape = std::vector<Size>;

// The order of std::string. Names are short and mostly differ at once, so a call to memcmp would be
// most of a lookup, which budgets make for every row.
struct NameOrder {
  using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name

  bool operator()(std::string_view left, std::string_view right) const {
    const auto [here, there] = std::ranges::mismatch(left, right);
    return there != right.end() &&
           (here == left.end() || std::char_traits<char>::lt(*here, *there));
  }
};

template <class Value>
using ByName = std::map<std::string, Value, NameOrder>;

// Left uninitialised, so that a large one is first touched by the threads that fill it.
template <class Element>
using Storage = std::vector<Element, boost::noinit_adaptor<std::allocator<Element>>>;

// All axes but the last, as one.
Size row_count(const Shape& shape);
inline Size element_count(const Shape& shape) { return row_count(shape) * shape.back(); }
// "[2, 17]", the position of a packed tensor's element.
std::string position(const Shape& shape, Size index);

// Calls body(first, count) on runs that together cover `total` items, on every core.
template <class Body>
void in_parallel(Size total, Body body) {
  constexpr Size kRun = 1 << 12;
#pragma omp parallel for if (total > kRun)
  for (Size first = 0; first < total; first += kRun) body(first, std::min(kRun, total - first));
}

template <class Body>
void for_each_index(Size total, Body body) {
  in_parallel(total, [&](Size first, Size count) {
    for (Size index = first; index < first + count; ++index) body(index);
  });
}

template <class Real>
struct TensorOf {
  TensorOf() = default;
  explicit TensorOf(const Shape& shape) : shape(shape), values(element_count(shape)) {}
  TensorOf(const Shape& shape, Real value) : TensorOf(shape) {
    for_each_index(size(), [&](Size index) { values[index] = value; });
  }

  [[nodiscard]] Size size() const { return static_cast<Size>(values.size()); }

  Shape shape;
  Storage<Real> values;
};

using Tensor = TensorOf<double>;

}  // namespace kassay
