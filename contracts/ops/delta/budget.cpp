// A worst-case bound on a recurrence grows until it accepts anything. But a step never lengthens a
// column of the state, and so never lengthens its error either: errors only add up, and fade with
// the decay. Each column is bounded by its length, and an output by that times the query's.
#include "contracts/ops/delta/budget.hpp"

#include <numeric>
#include <utility>

namespace kassay::ops {
namespace {

using reference::Index;
using DeltaRule = reference::DeltaRule<double>;
using PerColumn = Eigen::Array<double, 1, Eigen::Dynamic>;

// The longest chunk of a chunked form, which takes decays from differences of running sums.
constexpr int kChunk = 64;

PerColumn column_lengths(const DeltaRule::State& state) {
  PerColumn squares = PerColumn::Zero(state.cols());
  for (Index r = 0; r < state.rows(); ++r) squares += state.row(r).array().square();
  return squares.sqrt();
}

// What a track still remembers, each part fading with the decay.
struct Memory {
  explicit Memory(const DeltaRule::State& state)
      : peak(state.colwise().norm()), largest(peak), changes(0 * peak), recent_changes(changes) {}

  // `change` has the squared length of each column's change, and `given` what the step was given.
  void include(double log_decay, const DeltaRule::State& state, const PerColumn& change,
               const PerColumn& given) {
    const double decay = std::exp(log_decay);
    window.at(count++ % kChunk) = std::abs(log_decay);
    steps = decay * steps + 1;
    log_decays = std::max(decay * log_decays, std::reduce(window.begin(), window.end()));
    peak = (decay * peak).max(column_lengths(state));
    largest = largest.max(peak).max(given);
    changes = decay * decay * changes + change;
    recent_changes = decay * decay * (1 - 1.0 / kChunk) * recent_changes + change;
  }

  void include(const DeltaRule& op, const DeltaRule::Step& step, const DeltaRule::State& state) {
    include(op.g(step.row), state, step.key.squaredNorm() * step.change.array().square(),
            op.v.row(step.row).abs());
  }

  double steps = 0;                   // m
  double log_decays = 0;              // G
  PerColumn peak;                     // P
  PerColumn largest;                  // of the peaks and the values, which does not fade
  PerColumn changes, recent_changes;  // W² and R²
  std::array<double, kChunk> window{};
  std::size_t count = 0;
};

struct ColumnError {
  PerColumn rounding;   // scales with the query
  PerColumn underflow;  // does not shrink with it
};

// Two sums over the key and the normalisations take c + 24. The updates round at random, which
// gives 4√m; the decay's 2 ulp and its product round the same way at every step of equal gates,
// which gives 3m. A decay from running sums of g is off by 4u times their size.
ColumnError of_recurrence(const Budget& b, const Memory& m, Index key_size) {
  const double units = b.c(key_size) + 24 + 4 * std::sqrt(m.steps) + 3 * m.steps + 4 * m.log_decays;
  return {b.u * units * m.peak,
          (b.sum_error(key_size, 0) + b.sum_error(0, 0) * m.steps) * (1 + m.largest)};
}

// Every operand of a product may be rounded to the storage type. The query, the state and the key
// on its way in and out give 4P, since later steps correct an error along a key as they do the
// state. A chunk's changes reach an output through three rounded factors, uncorrected: 3R. A
// rounded key also writes each change slightly askew. Those errors add up at random, and point
// anywhere, so one direction has 4 / √key_size of them at most.
// A factor that underflows in f16, as a short key's product with a query does, multiplies a state
// or a value, however short the key.
ColumnError of_chunks(const Budget& b, const Memory& m, Index key_size) {
  const double root = std::sqrt(static_cast<double>(key_size));
  ColumnError error = of_recurrence(b, m, key_size);
  error.rounding += b.storing_error(1) * (4 * m.peak + 3 * m.recent_changes.sqrt() +
                                          2 * std::min(1.0, 4 / root) * m.changes.sqrt());
  error.underflow += 4 * b.storing_error(0) * (root + m.steps) * (1 + m.largest + m.changes.sqrt());
  return error;
}

void bound(Budget& b, ColumnError (*error_of)(const Budget&, const Memory&, Index)) {
  const DeltaRule op = delta_rule_of(b.truth);
  auto y = b.bounds["y"];
  op.for_each_track([&](const DeltaRule::Track& track) {
    DeltaRule::State state = op.state_in(op.initial_state, track);
    Memory memory(state);
    for (Index token = track.first; token < track.end; ++token) {
      const DeltaRule::Step step = op.advance(state, track, token);
      memory.include(op, step, state);
      const auto [rounding, underflow] = error_of(b, memory, state.rows());
      y.row(step.row) =
          step.query.norm() * (rounding + underflow) + std::max(op.scale, 1.0) * underflow;
    }
    const auto [rounding, underflow] = error_of(b, memory, state.rows());
    op.state_in(b.bounds["final_state"], track).rowwise() = rounding + underflow;
  });
}

using Backward = reference::DeltaBackward<double>;
using Table = reference::Array<double>;

double length(const PerColumn& x) { return x.matrix().norm(); }

// Sums over the columns add their errors at random, unless the columns are alike. This says by how
// much the true sums of a step exceed random ones.
double coherence(const Backward& backward, const Backward::At& at) {
  const PerColumn of_state = column_lengths(at.state);
  const PerColumn of_gradient = column_lengths(at.dstate);
  // After strong decays, the squares in a length underflow where the sum does not.
  const auto ratio = [](double sum, const PerColumn& terms) {
    return length(terms) > 0 ? sum / length(terms) : 0;
  };
  const auto along = [&](const DeltaRule::State& matrix, const PerColumn& lengths,
                         const PerColumn& weights) {
    return ratio((matrix * weights.matrix().transpose()).norm(), lengths * weights);
  };
  return std::max(
      {1.0, along(at.state, of_state, backward.dy.row(at.step.row)),
       along(at.state, of_state, at.dchange), along(at.dstate, of_gradient, at.step.change),
       along(at.dstate, of_gradient, backward.op.v.row(at.step.row)),
       ratio(std::abs(at.state.cwiseProduct(at.dstate).sum()), of_state * of_gradient)});
}

// The gradient of the state follows the same recurrence from the other end, with q^T dy for what a
// step adds. So its columns are bounded as the state's are.
class TrackOfBackward {
 public:
  TrackOfBackward(Budget& b, const Backward& backward, const DeltaRule::Track& track)
      : b_(b),
        backward_(backward),
        op_(backward.op),
        track_(track),
        memory_(op_.state_in(backward.dfinal_state, track)),
        terms_of_dg_(track.end - track.first) {
    DeltaRule::State state = op_.state_in(op_.initial_state, track);
    Memory memory(state);
    for (Index token = track.first; token < track.end; ++token) {
      const DeltaRule::Step step = op_.advance(state, track, token);
      memory.include(op_, step, state);
      forward_.push_back({error_of(memory), memory.peak, memory.log_decays, step});
      longest_query_ = std::max(longest_query_, step.query.norm() / std::min(op_.scale, 1.0));
    }
  }

  // Of the shares are their values and their errors.
  void bound(Backward::Shares& shares, Backward::Shares& errors) {
    const DeltaRule::State last = backward_.walk(track_, [&](const Backward::At& at) {
      shares.query.row(at.step.row) = at.dquery;
      shares.key.row(at.step.row) = at.dkey;
      bound_step(at, errors);
    });
    memory_.include(later_log_decay_, last, 0 * memory_.peak, 0 * memory_.peak);
    op_.state_in(b_.bounds["dinitial_state"], track_).rowwise() = error_of(memory_);

    // A running sum through a chunk, from either end. Equal terms err alike, by 32r at most.
    const Index steps = terms_of_dg_.size();
    for (Index step = 0; step < steps; ++step) {
      const Index first = std::max<Index>(step - kChunk, 0);
      b_.bounds["dg"]((track_.first + step) * op_.value_heads + track_.head) +=
          length(terms_of_dg_.segment(first, std::min(steps, step + kChunk) - first));
    }
  }

 private:
  struct Remembered {
    PerColumn error, peak;
    double log_decays;
    DeltaRule::Step step;
  };

  // A chunked form first sums what later steps read through a key, and only then takes away what
  // was corrected in between. Where keys are alike, that sum far exceeds the change's gradient.
  struct Uncorrected {
    PerColumn gradient;  // the largest such sum, wherever the chunk ends
    PerColumn values;    // of the steps around, as far as their keys overlap this one's
  };

  [[nodiscard]] Uncorrected uncorrected(Index step) const {
    const DeltaRule::Step& own = forward_[step].step;
    const PerColumn zeros = PerColumn::Zero(op_.v.cols());
    Uncorrected found{zeros, zeros};
    for (const Index direction : {-1, 1}) {
      PerColumn sum = zeros;
      double decay = 1;
      for (Index at = step; at >= 0 && at < std::ssize(forward_) && std::abs(at - step) < kChunk;
           at += direction) {
        const DeltaRule::Step& other = forward_[at].step;
        if (at != step) decay *= std::exp(op_.g(forward_[direction > 0 ? at : at + 1].step.row));
        const double overlap = at == step ? 0 : decay * own.key.dot(other.key);
        found.values += (overlap * op_.v.row(direction > 0 ? own.row : other.row)).square();
        if (direction < 0) continue;
        sum += decay * own.key.dot(other.query) * backward_.dy.row(other.row);
        found.gradient = found.gradient.max(sum.abs());
      }
    }
    found.values = found.values.sqrt();
    return found;
  }

  [[nodiscard]] PerColumn error_of(const Memory& memory) const {
    const auto [rounding, underflow] = of_chunks(b_, memory, op_.k.cols());
    return rounding + underflow + b_.c(op_.v.cols()) * b_.u * memory.peak;
  }

  void bound_step(const Backward::At& at, Backward::Shares& errors) {
    const Index row = at.step.row;
    const Index step = row / op_.value_heads - track_.first;
    const Remembered& state = forward_[step];
    const double r = b_.storing_error(1);
    const double beta = op_.beta(row);
    const double key = at.step.key.norm();
    const double query = at.step.query.norm();
    const PerColumn dy = backward_.dy.row(row).abs();
    const PerColumn v = op_.v.row(row).abs();
    const PerColumn dchange = at.dchange.array().abs();
    memory_.include(std::exchange(later_log_decay_, op_.g(row)), at.dstate,
                    (query * dy).square() + (key * beta * dchange).square(),
                    std::max(op_.scale, 1.0) * dy.max(longest_query_));
    // A running sum of g also has the steps before this one.
    const PerColumn of_gradient = error_of(memory_) + 4 * b_.u * state.log_decays * memory_.peak;
    const double tiny = b_.storing_error(0) + b_.sum_error(op_.k.cols(), 0);
    const auto [direct, overlapping] = uncorrected(step);
    const PerColumn of_dchange =
        key * of_gradient + r * (dchange + 2 * direct) + tiny * (kChunk + memory_.largest);
    // v and k S may each be rounded before their difference is taken.
    const PerColumn parts = v + (at.step.key * at.decayed).array().abs();
    const PerColumn of_residual = key * state.error + 2 * r * parts + tiny * (kChunk + state.peak);
    const PerColumn of_change = beta * of_residual + tiny * kChunk;
    // Products of two steps' rows underflow, and then multiply a query or a key.
    const double floor = kChunk * tiny * std::max(op_.scale, 1.0) * (2 + longest_query_);
    const double alike = coherence(backward_, at);

    // The gradient of the chunk's inverse is rounded, and then goes through that inverse twice.
    const double of_inverse = 4 * r * alike * length(direct * overlapping);

    errors.query.row(row) = alike * op_.scale * length(dy * state.error) + floor;
    const double of_key = beta * length(parts * of_gradient) + beta * length(dchange * state.error);
    for (Index i = 0; i < at.state.rows(); ++i) {
      errors.key(row, i) = floor + alike * (of_key + length(at.dstate.row(i).array() * of_change) +
                                            beta * length(at.decayed.row(i).array() * of_dchange));
    }
    if (key > 0) errors.key.row(row) += of_inverse / (key * key) * at.step.key.array().abs();
    b_.bounds["dv"].row(row) = beta * of_dchange + tiny;
    b_.bounds["dbeta"](row) =
        floor + of_inverse +
        alike * (length(parts * of_dchange) + length((dchange + of_dchange) * of_residual));
    b_.bounds["dg"](row) =
        alike * (length(state.peak * of_gradient) + length(memory_.peak * state.error));

    // q·dq and the two parts of k·dk, which cancel in dg: as they are, and as they are by chance.
    const double by_chance =
        alike * (query * length(dy * state.peak) +
                 key * beta * (length(parts * memory_.peak) + length(dchange * state.peak)));
    const double as_they_are = std::abs(at.dquery.dot(at.step.query)) / op_.scale +
                               std::abs(at.dchange.dot(at.step.change)) +
                               beta * std::abs(at.dchange.dot(at.step.key * at.decayed));
    terms_of_dg_(step) =
        of_inverse +
        4 * r * std::max(as_they_are, by_chance / std::sqrt(static_cast<double>(op_.k.cols()))) +
        floor;
  }

  Budget& b_;
  const Backward& backward_;
  const DeltaRule& op_;
  DeltaRule::Track track_;
  std::vector<Remembered> forward_;
  Memory memory_;
  PerColumn terms_of_dg_;
  double longest_query_ = 0;
  double later_log_decay_ = 0;
};

// The norm's backward takes away the part along x, for which x may be rounded.
void bound_sums_of_shares(const Budget& b, const DeltaRule& op, reference::Matrix<double> x,
                          const Table& shares, const Table& errors,
                          reference::Matrix<double> bounds) {
  const double r = b.storing_error(1);
  for_each_row(x, [&](Index row) {
    const PerColumn size = shares.middleRows(row * op.group, op.group).abs().colwise().sum();
    bounds.row(row) = errors.middleRows(row * op.group, op.group).colwise().sum() + 2 * r * size;
    if (!op.l2norm) return;
    const PerColumn unit = op.normalised(x.row(row)).array().abs();
    bounds.row(row) += unit * (length(unit * bounds.row(row)) + 2 * r * (unit * size).sum());
    bounds.row(row) /= op.length_of(x.row(row));
  });
}

}  // namespace

void chunked_backward_budget(Budget& b) {
  const Backward backward = delta_backward_of(b.truth);
  const DeltaRule& op = backward.op;
  Backward::Shares shares = backward.no_shares();
  Backward::Shares errors = shares;
  op.for_each_track([&](const DeltaRule::Track& track) {
    TrackOfBackward(b, backward, track).bound(shares, errors);
  });
  bound_sums_of_shares(b, op, op.q, shares.query, errors.query, b.bounds["dq"]);
  bound_sums_of_shares(b, op, op.k, shares.key, errors.key, b.bounds["dk"]);
}

void recurrence_budget(Budget& b) { bound(b, of_recurrence); }
void chunked_budget(Budget& b) { bound(b, of_chunks); }

}  // namespace kassay::ops
