// Contracts: contracts/ops/select/rows.cpp, sample.cpp
// Kernels: cuda/select/argmax.cu, cumsum.cu, sample.cu, top_k.cu
// Check: kassay check argmax cumsum sample top_k
#pragma once

#include <numeric>
#include <span>

#include "reference/matrix.hpp"

namespace kassay::reference {

// NaN is above every number, as in PyTorch.
inline bool is_above(double a, double b) { return a > b || (std::isnan(a) && !std::isnan(b)); }

inline std::span<const double> row_of(const Matrix<double>& x, Index r) {
  return {x.data() + r * x.cols(), static_cast<std::size_t>(x.cols())};
}

// The positions of the k largest, the largest first. Among equals, the first comes first.
inline std::vector<Index> largest(std::span<const double> row, Index k) {
  std::vector<Index> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](Index a, Index b) {
    return is_above(row[a], row[b]) || (!is_above(row[b], row[a]) && a < b);
  });
  order.resize(k);
  return order;
}

inline void top_k(Matrix<double> x, Index k, Matrix<double> values, Matrix<double> indices) {
  for_each_row(x, [&](Index r) {
    for (Index place = r * k; const Index c : largest(row_of(x, r), k)) {
      values(place) = x(r, c);
      indices(place++) = static_cast<double>(c);
    }
  });
}

template <class Real>
void cumsum(Matrix<Real> x, Matrix<Real> y) {
  for_each_row(x, [&](Index r) {
    Real sum = 0;
    for (Index c = 0; c < x.cols(); ++c) y(r, c) = sum += x(r, c);
  });
}

// One row's distribution, before any token is left out.
struct Distribution {
  Distribution(std::span<const double> x, bool from_probs, double temperature) {
    for (const double entry : x) z.push_back((from_probs ? std::log(entry) : entry) / temperature);
    order = largest(z, std::ssize(z));
    for (const double entry : z) weights.push_back(std::exp(entry - z[order.front()]));
  }

  [[nodiscard]] double mass_of_largest(Index count) const {
    double mass = 0;
    for (Index place = 0; place < count; ++place) mass += weights[order[place]];
    return mass;
  }

  // The fewest of the k largest whose share reaches p, and all that tie with the last of them.
  [[nodiscard]] double least_kept(Index k, double p, bool joint) const {
    const double wanted = p * mass_of_largest(joint ? std::ssize(z) : k);
    Index last = 0;
    for (double mass = weights[order[0]]; last + 1 < k && mass < wanted;)
      mass += weights[order[++last]];
    return z[order[last]];
  }

  // The first kept token at which the cumulative share passes `uniform`.
  [[nodiscard]] Index draw(double least, double uniform) const {
    double total = 0;
    for (std::size_t c = 0; c < z.size(); ++c) total += z[c] >= least ? weights[c] : 0;
    double mass = 0;
    for (Index c = 0; c < std::ssize(z); ++c) {
      mass += z[c] >= least ? weights[c] : 0;
      if (mass > uniform * total) return c;
    }
    return order.front();
  }

  std::vector<double> z, weights;
  std::vector<Index> order;
};

}  // namespace kassay::reference
