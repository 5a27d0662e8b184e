// Contract: contracts/ops/attention/attention.cpp
// Kernels: cuda/attention/backward.cu, forward.cu
// Check: kassay check attention attention_backward
#pragma once

#include <limits>

#include "reference/matrix.hpp"

namespace kassay::reference {

template <class Real>
struct Attention {
  using Rows = Eigen::Ref<const Array<Real>>;
  using Column = Eigen::Array<Real, Eigen::Dynamic, 1>;
  static constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

  // A run of queries of one head, and the keys that the last of them sees.
  struct Block {
    Index query_row, queries, key_row, keys;
    Index position;  // of the first query, among the keys

    [[nodiscard]] auto of_queries(Matrix<Real> x) const { return x.middleRows(query_row, queries); }
    [[nodiscard]] auto of_keys(Matrix<Real> x) const { return x.middleRows(key_row, keys); }
    [[nodiscard]] auto per_query(Matrix<Real> x) const {
      return Eigen::Map<Column>(x.data() + query_row, queries);
    }
  };

  Matrix<Real> q, k, v, key_len;
  Index kv_heads, group, queries, keys;
  Real scale;
  bool causal;
  Index start;
  Index window;  // 0 for none, as is the cap
  Real softcap;

  static Array<Real> times(const Rows& a, const Rows& b) { return a.matrix() * b.matrix(); }
  static Array<Real> transposed(const Rows& a) { return a.transpose(); }
  static Array<Real> exp(const Array<Real>& x) {
    return x.unaryExpr([](Real entry) { return std::exp(entry); });
  }
  // What to subtract from a query's scores. One that sees no key has only −∞.
  static Column finite(const Column& top) { return (top == -kInfinity).select(0, top); }

  // Where the keys that an item's query sees end.
  [[nodiscard]] Index seen_by(Index item, Index query) const {
    const Index length = std::min(static_cast<Index>(key_len(item)), keys);
    return causal ? std::clamp<Index>(start + query + 1, 0, length) : length;
  }

  // Blocks that share keys come one after the other, on one thread. Those with no key are left out.
  template <class Body>
  void for_each_block(Body body) const {
    constexpr Index kQueries = 128;
    const Index key_heads = key_len.size() * kv_heads;
#pragma omp parallel for
    for (Index key_head = 0; key_head < key_heads; ++key_head) {
      for (Index head = key_head * group; head < (key_head + 1) * group; ++head) {
        for (Index first = 0; first < queries; first += kQueries) {
          const Index count = std::min(kQueries, queries - first);
          const Index seen = seen_by(key_head / kv_heads, first + count - 1);
          if (seen > 0)
            body(Block{head * queries + first, count, key_head * keys, seen, start + first});
        }
      }
    }
  }

  [[nodiscard]] Array<Real> unmasked(const Block& block) const {
    Array<Real> z = scale * times(block.of_queries(q), transposed(block.of_keys(k)));
    if (softcap == 0) return z;
    return z.unaryExpr([&](Real entry) { return softcap * std::tanh(entry / softcap); });
  }

  // Of the cap, at each score.
  [[nodiscard]] Array<Real> slopes(const Block& block) const {
    if (softcap == 0) return Array<Real>::Ones(block.queries, block.keys);
    return 1 - (unmasked(block) / softcap).square();
  }

  [[nodiscard]] Array<Real> scores(const Block& block) const {
    Array<Real> z = unmasked(block);
    const auto within = [&](Index count) { return std::clamp<Index>(count, 0, block.keys); };
    for (Index i = 0; i < block.queries; ++i) {
      const Index end = block.position + i + 1;
      if (causal) z.row(i).tail(within(block.keys - end)) = -kInfinity;
      if (window > 0) z.row(i).head(within(end - window)) = -kInfinity;
    }
    return z;
  }

  void forward(Matrix<Real> y, Matrix<Real> lse) const {
    y.setZero();
    lse.setConstant(-kInfinity);
    for_each_block([&](const Block& block) {
      const Array<Real> z = scores(block);
      const Column top = finite(z.rowwise().maxCoeff());
      const Array<Real> weights = exp(z.colwise() - top);
      const Column total = weights.rowwise().sum();
      block.of_queries(y) = times(weights, block.of_keys(v)).colwise() / total.max(1);
      block.per_query(lse) = top + total.log();
    });
  }

  // The gradient of the weights, less its mean under them.
  [[nodiscard]] Array<Real> centred(const Block& block, Matrix<Real> y, Matrix<Real> dy) const {
    const Column mean = (block.of_queries(dy) * block.of_queries(y)).rowwise().sum();
    return times(block.of_queries(dy), transposed(block.of_keys(v))).colwise() - mean;
  }

  void backward(Matrix<Real> y, Matrix<Real> lse, Matrix<Real> dy, Matrix<Real> dq, Matrix<Real> dk,
                Matrix<Real> dv) const {
    for (Matrix<Real>* gradient : {&dq, &dk, &dv}) gradient->setZero();
    for_each_block([&](const Block& block) {
      const Array<Real> p = exp(scores(block).colwise() - finite(block.per_query(lse)));
      const Array<Real> dz = p * centred(block, y, dy) * slopes(block);
      block.of_queries(dq) = scale * times(dz, block.of_keys(k));
      block.of_keys(dk) += scale * times(transposed(dz), block.of_queries(q));
      block.of_keys(dv) += times(transposed(p), block.of_queries(dy));
    });
  }
};

}  // namespace kassay::reference
