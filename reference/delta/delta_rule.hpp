// Contract: contracts/ops/delta/delta_rule.cpp
// Kernels: cuda/delta/chunked.cu, decode.cu, recurrence.cu
// Check: kassay check delta_rule delta_rule_chunked delta_rule_decode
#pragma once

#include "reference/ragged.hpp"

namespace kassay::reference {

// Where each sequence starts among the tokens, and where the last ends.
inline std::vector<Index> even_bounds(Index batch, Index steps) {
  std::vector<Index> bounds(batch + 1);
  for (Index item = 0; item <= batch; ++item) bounds[item] = item * steps;
  return bounds;
}

template <class Real>
struct DeltaRule {
  using Row = Eigen::Matrix<Real, 1, Eigen::Dynamic>;
  using State = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  static constexpr Real kLeastSquares = 1e-12F;

  // One value head through one sequence.
  struct Track {
    Index head, state_row, first, end;
  };

  // What one step did. `row` is that of v and y.
  struct Step {
    Index row;
    Row query, key, change;
  };

  Matrix<Real> q, k, v, g, beta, initial_state;
  std::vector<Index> bounds;
  Index value_heads, group;
  Real scale;
  bool l2norm;
  Real eps;

  template <class Body>
  void for_each_track(Body body) const {
    const Index tracks = (std::ssize(bounds) - 1) * value_heads;
#pragma omp parallel for
    for (Index track = 0; track < tracks; ++track) {
      const Index item = track / value_heads;
      body(Track{track % value_heads, track * k.cols(), bounds[item], bounds[item + 1]});
    }
  }

  [[nodiscard]] auto state_in(Matrix<Real> states, const Track& track) const {
    return states.middleRows(track.state_row, k.cols());
  }

  [[nodiscard]] Real length_of(const Row& x) const {
    return std::sqrt(std::max(x.squaredNorm() + eps, kLeastSquares));
  }

  [[nodiscard]] Row normalised(Row x) const {
    if (l2norm) x /= length_of(x);
    return x;
  }

  Step advance(State& state, const Track& track, Index token) const {
    const Index row = token * value_heads + track.head;
    Step step{row, scale * normalised(q.row(row / group)), normalised(k.row(row / group)), {}};
    state *= std::exp(g(row));
    step.change = beta(row) * (v.row(row).matrix() - step.key * state);
    state.noalias() += step.key.transpose() * step.change;
    return step;
  }

  void run(Matrix<Real> y, Matrix<Real> final_state) const {
    y.setZero();
    for_each_track([&](const Track& track) {
      State state = state_in(initial_state, track);
      for (Index token = track.first; token < track.end; ++token) {
        const Step step = advance(state, track, token);
        y.row(step.row) = step.query * state;
      }
      state_in(final_state, track) = state;
    });
  }
};

}  // namespace kassay::reference
