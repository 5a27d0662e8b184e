// Contract: contracts/ops/select/moe.cpp
// Kernels: cuda/select/moe_combine.cu, moe_permute.cu, moe_route.cu
// Check: kassay check moe_combine moe_permute moe_route
#pragma once

#include "reference/elementary.hpp"
#include "reference/select/rows.hpp"

namespace kassay::reference {

inline std::vector<double> expert_scores(std::span<const double> logits, bool sigmoid) {
  const double top = *std::ranges::max_element(logits);
  std::vector<double> scores;
  for (const double logit : logits) scores.push_back(sigmoid ? logistic(logit) : exp(logit - top));
  const double total = sigmoid ? 1 : std::reduce(scores.begin(), scores.end());
  for (double& score : scores) score /= total;
  return scores;
}

struct Routing {
  bool sigmoid, renormalize;
  double scale;
};

inline void moe_route(Matrix<double> logits, Matrix<double> bias, const Routing& p,
                      Matrix<double> weights, Matrix<double> indices) {
  for_each_row(logits, [&](Index r) {
    const std::vector<double> scores = expert_scores(row_of(logits, r), p.sigmoid);
    std::vector<double> biased = scores;
    for (Index e = 0; e < logits.cols(); ++e) biased[e] += bias(e);
    for (Index j = 0; const Index expert : largest(biased, indices.cols())) {
      weights(r, j) = scores[expert];
      indices(r, j++) = static_cast<double>(expert);
    }
    if (p.renormalize) weights.row(r) /= weights.row(r).sum();
    weights.row(r) *= p.scale;
  });
}

inline bool is_below(double index, Index count) {
  return index >= 0 && index < static_cast<double>(count);
}

// A counting sort. Choices of no expert come last.
inline void moe_permute(Matrix<double> x, Matrix<double> indices, Matrix<double> y,
                        Matrix<double> offsets, Matrix<double> places, Matrix<double> sources) {
  const Index experts = offsets.size() - 1;
  const auto expert_of = [&](Index choice) {
    return is_below(indices(choice), experts) ? static_cast<Index>(indices(choice)) : experts;
  };
  std::vector<Index> next(experts + 2);
  for (Index choice = 0; choice < indices.size(); ++choice) ++next[expert_of(choice) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::copy_n(next.begin(), experts + 1, offsets.data());
  for (Index choice = 0; choice < indices.size(); ++choice) {
    const Index place = next[expert_of(choice)]++;
    y.row(place) = x.row(choice / indices.cols());
    places(choice) = expert_of(choice) < experts ? static_cast<double>(place) : -1;
    sources(place) = static_cast<double>(choice);
  }
}

// The row of x for each choice, or −1.
inline Index place_of(Matrix<double> places, bool has_places, Index choice) {
  if (!has_places) return choice;
  return is_below(places(choice), places.size()) ? static_cast<Index>(places(choice)) : -1;
}

inline void moe_combine(Matrix<double> x, Matrix<double> weights, Matrix<double> places,
                        bool has_places, Matrix<double> y) {
  for_each_row(y, [&](Index r) {
    y.row(r).setZero();
    for (Index j = 0; j < weights.cols(); ++j) {
      const Index place = place_of(places, has_places, r * weights.cols() + j);
      if (place >= 0) y.row(r) += weights(r, j) * x.row(place);
    }
  });
}

}  // namespace kassay::reference
