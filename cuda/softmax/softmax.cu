// Softmax, cross-entropy and softmax's backward on the row skeleton, as rows.cuh has them. In a row
// that fits the registers the exponentials replace x, so each is computed once. Longer rows go to
// staged.cu, sm90/rows.cu and long_rows.cu.
//
// References: reference/softmax/cross_entropy.hpp, softmax.hpp
// Contract: contracts/ops/softmax/softmax.cpp
// Check: kassay check cross_entropy softmax softmax_backward

#include <cmath>

#include "cuda/skeleton/row_reduce.cuh"
#include "cuda/softmax/rows.cuh"
#include "kassay/kernels/softmax.h"

namespace kassay::cuda {
namespace {

float validated_scale(double scale, double factor) {
  const auto product = static_cast<float>(static_cast<float>(scale) * factor);
  if (scale < 0 || !std::isnormal(product))
    refuse("scale is %g, and must be a positive f32", scale);
  return product;
}

// Shared memory is quicker for rows that cannot lie end to end in whole packs, and for halves that
// leave some of a warp's registers idle.
bool suits_registers(const Tensor& x) {
  constexpr Size kWarpColumns = kWarp * Softmax<float>::kHeldElements;
  const bool is_odd = x.cols * x.element_bytes % kPackBytes != 0;
  if (x.element_bytes == 4) return x.cols <= (is_odd ? 2 * kWarpColumns : kLongestHeldRow);
  if (is_odd) return x.cols <= kWarpColumns * 3 / 4;
  return x.cols <= (x.cols % kWarpColumns == 0 ? 8 * kWarpColumns : kWarpColumns);
}

void run_softmax(Call& call, const SoftmaxOperands& operands) {
  const Tensor& x = operands.x;
  if (suits_registers(x)) return run_rows<Softmax>(call, {x, operands.y}, operands);
  if (is_hopper() && sm90::try_staged(call, operands)) return;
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
