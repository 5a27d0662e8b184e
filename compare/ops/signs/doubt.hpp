// How far a sound search may be from the reference's, for as long as it decides alike.
#pragma once

#include "compare/ops/linalg/spectra.hpp"
#include "reference/signs/signs.hpp"

namespace kassay::ops {

using Row = reference::Row<double>;
using Signs = reference::Signs<double>;

class Doubt {
 public:
  Doubt(const Signs& signs, double u, double tiny)
      : signs_(signs), u_(u), tiny_(tiny), peak_(signs.gram_s.abs()) {}

  // Call it before each decision, and at the end.
  void follow() {
    if (std::exchange(seen_, signs_.flips) != signs_.flips) peak_ = peak_.max(signs_.gram_s.abs());
  }

  // Each flip is one addition. Its sum is the running value, or that of a block of flips, which is
  // the difference of two running values.
  [[nodiscard]] double of_gram_s(Index i) const {
    return static_cast<double>(signs_.flips + 4) * (2 * u_ * peak_(i) + tiny_);
  }

  // Of a gain against its threshold, given the doubts of the scale and the target.
  [[nodiscard]] double of_gain(Index i, double scale_doubt = 0, double target_doubt = 0) const {
    const double scale = std::abs(signs_.scale) + scale_doubt;
    const double target = std::abs(signs_.target(i));
    const double own = std::abs(signs_.gram(i, i));
    const double square = std::abs(signs_.gram_s(i)) + own * (1 + signs_.tolerance);
    const double rounding = 8 * u_ * (scale * square + target);
    return 4 * scale * (scale * of_gram_s(i) + target_doubt + rounding) +
           4 * scale_doubt * (2 * scale * square + target) +
           8 * u_ * std::abs(signs_.least_gain(i)) +
           16 * tiny_ * (1 + scale) * (1 + square + target);
  }

 private:
  const Signs& signs_;
  double u_, tiny_;
  Row peak_;
  Index seen_ = 0;
};

// `clean` flips are certain, and those after near-ties number from `least` to `most`.
struct FlipCount {
  double clean = 0, least = 0, most = 0;

  void judge(Criteria& criteria) const;
};

inline void FlipCount::judge(Criteria& criteria) const {
  if (!criteria.has("flips")) return;
  const double got = criteria.got["flips"](0);
  if (got < clean + least || got > clean + most) {
    criteria.fail("flips is " + std::to_string(static_cast<Size>(got)) + ", but the signs took " +
                  (most > least ? "at least " : "") +
                  std::to_string(static_cast<Size>(clean + least)));
  }
}

inline void make_signs(View s) {
  s = (s < 0).select(-1, reference::Array<double>::Ones(s.rows(), s.cols()));
}

// s·gram, in an order that is the same on any machine.
inline Row times_gram(const Row& s, const View& gram) {
  Row product = Row::Zero(s.size());
  for (Index i = 0; i < s.size(); ++i) {
    if (s(i) != 0) product += s(i) * gram.row(i);
  }
  return product;
}

// A positive definite Gram matrix, signs, and their product.
inline void arrange_signs(View gram, View s, View gram_s, Data data, Random& random) {
  arrange_definite(gram, data, random);
  gram = gram.cast<float>().cast<double>();
  for (double& sign : s.reshaped<Eigen::RowMajor>()) sign = random.chance(0.5) ? 1 : -1;
  for_each_row(s, [&](Index r) { gram_s.row(r) = times_gram(s.row(r), gram); });
}

inline Parameter tolerance() { return real("tolerance", "1e-6", "tolerance >= 0", {0, 1e-3, 0.5}); }

inline Operand flips_operand() { return out("flips", "1").stored_as(DType::u32).optional(); }

}  // namespace kassay::ops
