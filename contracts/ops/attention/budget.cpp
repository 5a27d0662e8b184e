// Scores and all sums are in the declared arithmetic. The weights, and the scores' gradients, may
// be rounded to the storage type before they are multiplied, since tensor cores take nothing else.
#include "contracts/ops/attention/budget.hpp"

namespace kassay::ops {
namespace {

using Attention = reference::Attention<double>;
using Block = Attention::Block;
using Column = Attention::Column;
using Table = reference::Array<double>;

// Absolute, since a tanh may be built from exponentials. tanh.approx is good to 2^-11.
double tanh_error(const Budget& b) { return 8 * b.u + (b.fast ? 0x1p-11 : 0); }

// The weights of a block, and how far off a kernel's may be.
struct Weights {
  Weights(const Budget& b, const Attention& op, const Block& block,
          const reference::Matrix<double>& all_lse, double key_roundings = 0,
          bool few_weigh = false)
      : rounding(b.storing_error(1)), flushed(b.sum_error(0, 0)) {
    const Table z = op.scores(block);
    const Column lse = Attention::finite(block.per_query(all_lse));
    live = (z > -Attention::kInfinity).cast<double>();
    p = Attention::exp(z.colwise() - lse);
    // A score is a sum, whose terms may be split in two (8u) and are scaled and taken to base 2
    // (4u). The maximum or the log-sum-exp is subtracted, and rounds at its own size, and the
    // exponential takes 2 ulp. Past e^50 every result passes anyway.
    const Table size =
        op.scale * Attention::times(block.of_queries(op.q).abs(),
                                    Attention::transposed(block.of_keys(op.k).abs()));
    const Column top = 8 * (1 + lse.abs() + std::log(static_cast<double>(block.keys)));
    of_scores = (b.u * (b.c(op.q.cols()) + 12) + key_roundings * rounding) * size;
    if (key_roundings > 0) {
      of_scores.colwise() +=
          op.scale * b.storing_error(0) * block.of_queries(op.q).abs().rowwise().sum();
    }
    // The cap's slope is at most 1.
    of_scores += op.softcap * tanh_error(b);
    const Table exponent = (of_scores.colwise() + b.u * top).min(50);
    const Table growth =
        (exponent < 1).all() ? Table(exponent * (1 + exponent)) : Attention::exp(exponent);
    // The total adds a term for each key, and an online softmax may rescale as often, by 3u.
    of_total = (p * growth).rowwise().sum() + 4 * b.u * b.c(block.keys);
    error = p * ((growth.colwise() * (1 + of_total)).colwise() + of_total);
    // A weight loses no more than itself, so thousands that are all but zero add nothing.
    if (few_weigh) live = live.min((p + error) / flushed);
    error += flushed * live;
  }

  // What rounding to the storage type adds to values of that size.
  [[nodiscard]] Table stored(const Budget& b, const Table& size) const {
    return rounding * size + size.min(b.storing_error(0)) + flushed * live;
  }

  double rounding;  // relative, to the storage type
  double flushed;   // what one term may lose to underflow
  Table live, p, error, of_scores;
  Column of_total;  // relative
};

}  // namespace

Size most_weights(const Attention& op) {
  constexpr double kLogOfNothing = -40;
  Size most = 0;
  op.for_each_block([&](const Block& block) {
    const Table z = op.scores(block);
    if (z.size() == 0) return;
    const Column top = z.rowwise().maxCoeff();
    const Size own = (z.colwise() - top > kLogOfNothing).rowwise().count().maxCoeff();
#pragma omp critical
    most = std::max(most, own);
  });
  return most;
}

// The total may be that of the rounded weights, which doubles their share.
void bound_attention(const Budget& b, const Attention& op, const Attended& truth,
                     const Attended& bounds, const MoreRoundings& more) {
  op.for_each_block([&](const Block& block) {
    const Weights w(b, op, block, truth.lse, more.of_keys, b.counts_terms());
    const Table stored = w.stored(b, w.p + w.error);
    const Column of_stored_total = stored.rowwise().sum();
    const Table error =
        w.error + stored + (b.u * b.c(block.keys) + more.of_terms * w.rounding) * w.p;
    const double underflow =
        more.of_terms > 0 ? b.storing_error(0) * static_cast<double>(block.keys + 1) : 0;
    block.of_queries(bounds.y) = Attention::times(error, block.of_keys(op.v).abs()) +
                                 block.of_queries(truth.y).abs().colwise() * of_stored_total +
                                 (b.sum_error(block.keys, 0) + underflow);
    // An approximate logarithm adds up to 2^-21, which the 8u of the exponent covers.
    block.per_query(bounds.lse) = w.of_total;
  });
}

// A kernel may take the mean of dp from the saved y, which is rounded, or sum it again from its own
// weights. The scale may be applied before or after a gradient is rounded.
void bound_attention_gradients(const Budget& b, const Attention& op, const Attended& saved,
                               reference::Matrix<double> dy, const AttentionGradients& bounds) {
  const auto y = saved.y;
  const double over_head = b.u * (b.c(op.q.cols()) + 8);
  // The unfused form repeats k and v for each head of a group. So it stores each head's share of
  // their gradients before it adds them, which costs one more rounding of every term.
  const bool stores_shares = b.stores_steps() && op.group > 1;
  const double over_queries =
      b.u * (b.c(op.group * op.queries) + 8) + (stores_shares ? b.storing_error(1) : 0);
  op.for_each_block([&](const Block& block) {
    const Weights w(b, op, block, saved.lse);
    const double over_keys = b.u * (b.c(block.keys) + 8);
    const Table upstream = block.of_queries(dy).abs();
    const Table dp_size =
        Attention::times(upstream, Attention::transposed(block.of_keys(op.v).abs()));
    const Table p_error = w.error + w.stored(b, w.p + w.error);
    const Column mean_error =
        (upstream * (w.rounding * block.of_queries(y).abs() + b.storing_error(0))).rowwise().sum() +
        ((w.error + (over_head + over_keys) * w.p) * dp_size).rowwise().sum() +
        b.sum_error(op.q.cols(), 0);
    const Table centred = op.centred(block, y, dy).abs();
    Table dz = w.p * centred;
    Table dz_error =
        p_error * centred + (w.p + p_error) * ((over_head * dp_size).colwise() + mean_error);
    if (op.softcap > 0) {
      // 1 − tanh² moves by at most twice the error of the tanh.
      const Table slopes = op.slopes(block);
      dz_error =
          dz_error * slopes + (dz + dz_error) * (2 * w.of_scores / op.softcap + 4 * b.u).min(1);
      dz *= slopes;
    }
    dz_error = op.scale * (dz_error + w.stored(b, dz + dz_error)) +
               (op.scale * (dz + dz_error)).min(b.storing_error(0));

    block.of_queries(bounds.dq) =
        Attention::times(dz_error + op.scale * over_keys * dz, block.of_keys(op.k).abs());
    block.of_keys(bounds.dk) +=
        Attention::times(Attention::transposed(dz_error + op.scale * over_queries * dz),
                         block.of_queries(op.q).abs());
    block.of_keys(bounds.dv) +=
        Attention::times(Attention::transposed(p_error + over_queries * w.p), upstream);
  });
  if (stores_shares) {
    for (reference::Matrix<double> gradient : {bounds.dk, bounds.dv})
      gradient += static_cast<double>(op.group) * b.storing_error(0);
  }
}

}  // namespace kassay::ops
