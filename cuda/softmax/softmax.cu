// Softmax, cross-entropy and softmax's backward on the row skeleton. In a row that fits the
// registers the exponentials replace x, so each is computed once. Longer rows go to staged.cu, and
// those too long for that are split: each piece sums below its own maximum, and the merge rescales.
//
// References: reference/softmax/cross_entropy.hpp, softmax.hpp
// Contract: contracts/ops/softmax/softmax.cpp
// Check: kassay check cross_entropy softmax softmax_backward

#include <cmath>
#ifndef X_STAGED
#define X_STAGED 56000
#endif

#include "cuda/skeleton/row_reduce.cuh"
#include "cuda/softmax/problem.cuh"
#include "kassay/kernels/softmax.h"

namespace kassay::cuda {
namespace {

constexpr int kLongestHeldRow = 12288;
// Past this, a staged row has a multiprocessor to itself for too long.
constexpr Size kLongestStagedRow = X_STAGED;

template <class T>
struct Softmax {
  static constexpr int kHeldElements = 32;
  // In a larger team nothing would overlap its loads and stores.
  static constexpr int kMostThreads = kLongestHeldRow / kHeldElements;
  static constexpr Size kLongestShortRow = 64;
  static constexpr int kPieceElements = kUsualPieceElements<T>;

  SoftmaxProblem<T> p;

  [[nodiscard]] bool writes_rows() const { return p.y.data != nullptr; }

  // The largest logit, the sum of the exponentials below it, and the sum of the logits.
  template <class Row, class Logits>
  __device__ Floats<3> merged(const Row& row, const Logits& logits) const {
    const auto own = [&] {
      const float largest = row.max(logits);
      const float total = row.sum(each(p.terms_below(largest), logits));
      return Floats<3>{{largest, total, p.smoothing != 0.0F ? row.sum(logits) : 0.0F}};
    };
    return row.across(own, [&](const auto& pieces) {
      const float largest = pieces.reduce(
          Larger{}, [](const Floats<3>& piece, float) { return Floats<1>{piece[0]}; })[0];
      const Floats<2> sums = pieces.reduce(Plus{}, [&](const Floats<3>& piece, float) {
        return Floats<2>{{piece[1] * p.terms_below(largest)(piece[0]), piece[2]}};
      });
      return Floats<3>{{largest, sums[0], sums[1]}};
    });
  }

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const Size live = p.live_columns(row.index(), row.width());
    const auto logits = row.load_prefix(p.x, live, -kInfinity);
    bool scores = Row::kWrites && p.loss && threadIdx.x == 0 && live > 0;
    const Size label = scores ? p.label(row.index(), live) : live;
    if constexpr (Row::kSplit) {
      // In place, only the piece that has the target's logit can count on finding it.
      const Size col = p.y && label < live ? label : 0;
      scores = scores && col >= row.first() && col < row.first() + row.cols();
    }
    const bool counts = scores && label < live;
    const float chosen = counts ? static_cast<float>(*p.x.at(row.index(), label)) : 0.0F;
    // In place, another lane of this warp is about to write over that logit.
    __syncwarp();

    const auto finish = [&](float largest, float total, float sum, const auto& powers) {
      if (scores) p.loss[row.index()] = p.loss_of(counts, chosen, largest, total, sum);
      const float inverse = p.inverse_of(total);
      if (p.y) row.store(p.y, each([=](float power) { return power * inverse; }, powers));
    };
    if constexpr (Row::kSplit) {
      const Floats<3> whole = merged(row, logits);
      finish(whole[0], whole[1], whole[2], each(p.below(whole[0]), logits));
    } else {
      const float largest = row.max(logits);
      const float sum = p.smoothing != 0.0F ? row.sum(logits) : 0.0F;
      const auto powers = row.keep(each(p.below(largest), logits));
      finish(largest, row.sum(powers), sum, powers);
    }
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

float validated_scale(double scale, double factor) {
  const auto product = static_cast<float>(static_cast<float>(scale) * factor);
  if (scale < 0 || !std::isnormal(product))
    refuse("scale is %g, and must be a positive f32", scale);
  return product;
}

void run_softmax(Call& call, const SoftmaxOperands& operands) {
  const Tensor& x = operands.x;
  if (x.cols <= kLongestHeldRow || x.cols > kLongestStagedRow || !can_stage(x))
    return run_rows<Softmax>(call, {x, operands.y}, operands);
  if (call.ready()) run_staged(call, operands);
}

void softmax(const kassay_softmax_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Size seg = segment_rows(args.seg, x.rows);
  const Tensor key_len = call.input("key_len", args.key_len, {ceil_div(x.rows, seg)},
                                    {.type = Type::u32, .optional = true});
  const Tensor y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&x}});
  run_softmax(call, {.x = x,
                     .key_len = key_len,
                     .y = y,
                     .seg = seg,
                     .scale_log2 = validated_scale(args.scale, kLog2E)});
}

void cross_entropy(const kassay_cross_entropy_args& args, Call& call) {
  const Tensor logits = call.input("logits", args.logits, {kAny, kAny});
  if (logits.cols == 0) refuse("logits has no columns");
  const Tensor target = call.input("target", args.target, {logits.rows}, {.type = Type::u32});
  const Tensor loss = call.output("loss", args.loss, {logits.rows}, {.type = Type::f32});
  const Tensor probs = call.output("probs", args.probs, {logits.rows, logits.cols},
                                   {.optional = true, .over = {&logits}});
  run_softmax(call, {.x = logits,
                     .y = probs,
                     .target = target,
                     .loss = loss,
                     .scale_log2 = float{kLog2E},
                     .ignored = args.ignore_index,
                     .smoothing = validated_smoothing(args.label_smoothing)});
}

void softmax_backward(const kassay_softmax_backward_args& args, Call& call) {
  const Tensor y = call.input("y", args.y, {kAny, kAny});
  const Tensor dy = call.input("dy", args.dy, {y.rows, y.cols});
  const Tensor dx = call.output("dx", args.dx, {y.rows, y.cols}, {.optional = true, .over = {&dy}});
  run_rows<SoftmaxBackward>(call, {dx, y, dy}, y, dy, dx, validated_scale(args.scale, 1),
                            args.accumulate != 0);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(softmax)
KASSAY_EXPORT(softmax_backward)
KASSAY_EXPORT(cross_entropy)
