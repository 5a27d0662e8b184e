// Contract: contracts/ops/delta/delta_rule.cpp
// Kernel: cuda/delta/backward.cu
// Check: kassay check delta_rule_chunked_backward
#pragma once

#include "reference/delta/delta_rule.hpp"

namespace kassay::reference {

template <class Real>
struct DeltaBackward {
  using Op = DeltaRule<Real>;
  using Row = typename Op::Row;
  using State = typename Op::State;

  struct Gradients {
    Matrix<Real> q, k, v, g, beta, initial_state;
  };
  // Each value head's gradients of its normalised query and key.
  struct Shares {
    Array<Real> query, key;
  };
  // One step. The state is `decayed` before its change, and `dstate` is its gradient after.
  struct At {
    const typename Op::Step& step;
    const State &decayed, &state, &dstate;
    Row dchange, dquery, dkey;
  };

  Op op;
  Matrix<Real> dy, dfinal_state;

  // Calls visit(At) from the last step to the first, and returns the initial state's gradient. Only
  // the states of one run of steps are kept at a time.
  template <class Visit>
  State walk(const typename Op::Track& track, Visit visit) const {
    constexpr Index kRun = 32;
    std::vector<State> starts{op.state_in(op.initial_state, track).matrix()};
    for (Index token = track.first; token + kRun < track.end; token += kRun) {
      starts.push_back(State(starts.back()));
      for (Index t = token; t < token + kRun; ++t) op.advance(starts.back(), track, t);
    }
    State dstate = op.state_in(dfinal_state, track);
    for (Index run = std::ssize(starts); run-- > 0;) {
      const Index first = track.first + run * kRun;
      std::vector<State> states{std::move(starts[run])};
      std::vector<typename Op::Step> steps;
      for (Index token = first; token < std::min(track.end, first + kRun); ++token) {
        states.push_back(State(states.back()));
        steps.push_back(op.advance(states.back(), track, token));
      }
      for (Index t = std::ssize(steps); t-- > 0;)
        retreat(steps[t], states[t], states[t + 1], dstate, visit);
    }
    return dstate;
  }

  template <class Visit>
  void retreat(const typename Op::Step& step, const State& old, const State& after, State& dstate,
               Visit visit) const {
    const Real decay = std::exp(op.g(step.row));
    const Row upstream = dy.row(step.row);
    const State before = decay * old;
    dstate.noalias() += step.query.transpose() * upstream;
    const Row dchange = step.key * dstate;
    const Row dv = op.beta(step.row) * dchange;
    visit(At{step, before, after, dstate, dchange, op.scale * upstream * after.transpose(),
             step.change * dstate.transpose() - dv * before.transpose()});
    dstate.noalias() -= step.key.transpose() * dv;
    dstate *= decay;
  }

  [[nodiscard]] Shares no_shares() const {
    const Array<Real> zeros = Array<Real>::Zero(op.k.rows() * op.group, op.k.cols());
    return {zeros, zeros};
  }

  void sum_shares(Matrix<Real> x, const Array<Real>& shares, Matrix<Real> dx) const {
    for_each_row(dx, [&](Index r) {
      Row sum = shares.middleRows(r * op.group, op.group).colwise().sum();
      if (op.l2norm) {
        const Row unit = op.normalised(x.row(r));
        if (x.row(r).square().sum() + op.eps > Op::kLeastSquares) sum -= unit * unit.dot(sum);
        sum /= op.length_of(x.row(r));
      }
      dx.row(r) = sum;
    });
  }

  void run(Gradients d) const {
    for (Matrix<Real>* gradient : {&d.v, &d.g, &d.beta}) gradient->setZero();
    Shares shares = no_shares();
    op.for_each_track([&](const typename Op::Track& track) {
      op.state_in(d.initial_state, track) = walk(track, [&](const At& at) {
        const Index row = at.step.row;
        const Row recalled = at.step.key * at.decayed;
        shares.query.row(row) = at.dquery;
        shares.key.row(row) = at.dkey;
        d.v.row(row) = op.beta(row) * at.dchange;
        d.beta(row) = at.dchange.dot(op.v.row(row).matrix() - recalled);
        d.g(row) =
            at.dstate.cwiseProduct(at.decayed).sum() - op.beta(row) * at.dchange.dot(recalled);
      });
    });
    sum_shares(op.q, shares.query, d.q);
    sum_shares(op.k, shares.key, d.k);
  }
};

}  // namespace kassay::reference
