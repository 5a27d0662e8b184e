// What the contracts of attention's forms share.
#pragma once

#include "contracts/contract/vocabulary.hpp"
#include "contracts/ops/attention/budget.hpp"
#include "contracts/types/random.hpp"

namespace kassay::ops {

using reference::Index;

inline Dimension kv_heads_dimension() {
  return {.name = "kv_heads", .tried_up_to = 33, .costly = true, .outer = true};
}
inline Dimension group_dimension() {
  return {.name = "group", .least = 1, .tried_up_to = 8, .costly = true, .outer = true};
}
inline Dimension head_size_dimension() {
  return {.name = "head_size", .least = 1, .tried_up_to = 256};
}

inline Parameter score_scale() {
  return real("scale", "1 / sqrt(head_size)", "scale > 0", {1, 0.125, 0.3});
}
// It counts the query's own position, so FlashAttention's window_left is one less. 0 is none.
inline Parameter window(const std::string& keys) {
  const std::string half = keys + " / 2 + 1";
  return integer("window", "0", "window >= 0", {"0", "0", "1", "2", "7", "16", "33", half.c_str()});
}
inline Parameter softcap() { return real("softcap", "0", "softcap >= 0", {0, 1, 5, 50}); }

inline double longest_row(reference::Matrix<double> x) {
  return x.size() > 0 ? std::sqrt(x.square().rowwise().sum().maxCoeff()) : 0;
}

// Halving rounds nothing above the subnormals.
inline void halve_until_products_fit(reference::Matrix<double> x, double factor) {
  constexpr double kLargestProduct = 1e4;
  const double excess = factor * longest_row(x) / kLargestProduct;
  if (excess > 1) x *= std::exp2(-std::ceil(std::log2(excess)));
}

inline Assumption bounded_scores() {
  return {"bounded_scores", "scale |q| |k| is at most 10^4 for any two rows.",
          [](Values<double>& v) {
            halve_until_products_fit(v["q"], v.real("scale") * longest_row(v["k"]));
          }};
}

inline Assumption bounded_gradients() {
  return {"bounded_gradients",
          "max(scale, 1) |dy| |v| is at most 10^4 for any two rows, so that f16 holds dz.",
          [](Values<double>& v) {
            halve_until_products_fit(v["dy"], std::max(v.real("scale"), 1.0) * longest_row(v["v"]));
          }};
}

inline constexpr double kSunkQuery = (200 + 100) * 32;

// Every score then lies far below any finite stand-in for −∞ from which a maximum might start.
inline void sink_scores(const Values<double>& v, const std::string& keys, Data data) {
  if (data != Data::negative || !v.may_reach(kSunkQuery)) return;
  v["q"] = (v["q"].max(-200) - 100) * 32;
  v[keys] = v[keys].abs().min(8) + 1;
}

// The same for f16 arithmetic: an unscaled score stays under 21000, which leaves room for a cache's
// scale and for base 2. It is off by whole units, so this suits no backward, whose exp(z - lse)
// would overflow.
inline void sink_scores_within_f16(const Values<double>& v, const std::string& keys, Data data) {
  if (data != Data::negative || v.may_reach(kSunkQuery)) return;
  for (const std::string& name : {std::string("q"), keys}) v[name] = v[name].abs().min(1) / 8 + 1;
  v["q"] *= -0x1p14 / static_cast<double>(v.integer("head_size"));
}

// One key among many hides in the rounding of the others' weights. So some cases keep values only
// at the ends of a sequence and of its last window, and at a few places between.
inline bool thins_values(Data data, Random& random) {
  return data == Data::sparse || data == Data::spikes ||
         (data == Data::normal && random.chance(0.5));
}
inline bool keeps_value(Index key, Index keys, Index window, Random& random) {
  const Index to_window = window > 0 ? std::abs(keys - window - key) : keys;
  return key == 0 || key + 1 >= keys || to_window <= 1 || random.between(0, keys) < 2;
}

// For spikes, in which a key with no value has no weight either. It leaves each query its first and
// last elements, and returns the first element for such a key. That fits fp8, and its product f16.
inline double aim_queries(reference::Matrix<double> q, double scale) {
  constexpr double kGap = 64;
  const double key = std::min(kGap / scale, 256.0);
  q.middleCols(1, std::max<Index>(q.cols() - 2, 0)) = 0;
  q.col(0) = std::min(kGap / scale / key, 128.0);
  return -key;
}

}  // namespace kassay::ops
