// What softmax, cross-entropy and softmax's backward do with a row.
#pragma once

#include "cuda/skeleton/row_listed.cuh"
#include "cuda/softmax/problem.cuh"

namespace kassay::cuda {

inline constexpr int kLongestHeldRow = 12288;

template <class T>
struct Softmax {
  static constexpr int kHeldElements = 32;
  // In a larger team nothing would overlap its loads and stores.
  static constexpr int kMostThreads = kLongestHeldRow / kHeldElements;
  static constexpr Size kLongestShortRow = 64;
  static constexpr bool kOnlyHeld = true;

  SoftmaxProblem<T> p;

  __device__ RowOperands<T, 1, 1> operands() const { return {.loaded = {&p.x}, .stored = {&p.y}}; }

  template <class Row>
  __device__ void operator()(const Row& row) const {
    static_assert(Row::kHeld == kOnlyHeld);
    const Size live = p.live_columns(row.index(), row.width());
    const auto logits = row.load_prefix(p.x, live, -kInfinity);
    const bool scores = p.loss && row.leads() && live > 0;
    const Size label = scores ? p.label(row.index(), live) : live;
    const float chosen = label < live ? row.element(p.x, label) : 0.0F;
    // In place, another lane of this warp is about to write over that logit.
    __syncwarp();

    const float largest = row.max(logits);
    const float sum = p.smoothing != 0.0F ? row.sum(logits) : 0.0F;
    const auto powers = row.keep(each(p.below(largest), logits));
    const float total = row.sum(powers);
    if (scores) p.loss[row.index()] = p.loss_of(label < live, chosen, largest, total, sum);
    const float inverse = p.inverse_of(total);
    if (p.y) row.store(p.y, each([=](float power) { return power * inverse; }, powers));
  }
};

template <class T>
struct SoftmaxBackward {
  static constexpr int kHeldElements = 16;
  static constexpr int kMostThreads = 1024;
  static constexpr int kPieceElements = 16;

  View<const T> y, dy;
  View<T> dx;
  float scale;
  bool accumulate;

  __device__ RowOperands<T, 2, 1> operands() const {
    return {.loaded = {&y, &dy}, .stored = {&dx}, .accumulates = accumulate};
  }

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto probabilities = row.load(y);
    const auto upstream = row.load(dy);
    const float dot =
        row.totals(each([](float p, float d) { return p * d; }, probabilities, upstream))[0];
    row.store(dx,
              each([=, scale = scale](float p, float d) { return p * ((d - dot) * scale); },
                   probabilities, upstream),
              accumulate);
  }
};

}  // namespace kassay::cuda
