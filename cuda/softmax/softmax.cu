// Softmax, cross-entropy and softmax's backward on the row skeleton. In a row that fits the
// registers the exponentials replace x, so each is computed once. Longer rows go to staged.cu and
// long_rows.cu.
//
// References: reference/softmax/cross_entropy.hpp, softmax.hpp
// Contract: contracts/ops/softmax/softmax.cpp
// Check: kassay check cross_entropy softmax softmax_backward

#include <cmath>

#include "cuda/skeleton/row_reduce.cuh"
#include "cuda/softmax/problem.cuh"
#include "kassay/kernels/softmax.h"

namespace kassay::cuda {
namespace {

constexpr int kLongestHeldRow = 12288;

template <class T>
struct Softmax {
  static constexpr int kHeldElements = 32;
  // In a larger team nothing would overlap its loads and stores.
  static constexpr int kMostThreads = kLongestHeldRow / kHeldElements;
  static constexpr Size kLongestShortRow = 64;
  static constexpr bool kOnlyHeld = true;

  SoftmaxProblem<T> p;

  template <class Row>
  __device__ void operator()(const Row& row) const {
    static_assert(Row::kHeld == kOnlyHeld);
    const Size live = p.live_columns(row.index(), row.cols());
    const auto logits = row.load_prefix(p.x, live, -kInfinity);
    const bool scores = p.loss && threadIdx.x == 0 && live > 0;
    const Size label = scores ? p.label(row.index(), live) : live;
    const float chosen = label < live ? static_cast<float>(*p.x.at(row.index(), label)) : 0.0F;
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
  if (x.cols <= kLongestHeldRow) return run_rows<Softmax>(call, {x, operands.y}, operands);
  if (!can_stage(x)) return run_long_rows(call, operands);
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
