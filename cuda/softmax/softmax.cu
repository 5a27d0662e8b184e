// Softmax and its backward on the row skeleton. The exponentials replace x in the registers, so
// each is computed once.

#include <cmath>

#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/softmax.h"

namespace kassay::cuda {
namespace {

template <class T>
struct Softmax {
  static constexpr int kHeldElements = 32;
  static constexpr int kMostThreads = 1024;

  View<const T> x;
  View<const std::uint32_t> key_len;
  View<T> y;
  Divisor seg;
  float scale_log2;  // scale·log2(e)

  template <class Row>
  __device__ void operator()(const Row& row) const {
    Size live = row.cols();
    if (key_len && live > 0) live = min(live, Size{key_len[seg.divide(row.index()).quotient]});
    const auto logits = row.load_prefix(x, live, -kInfinity);

    // The scale is positive, so it can wait until after the subtraction, which is then exact for
    // the entries that matter. A row with no live entry comes out as zeros.
    const float largest = row.max(logits);
    const float shift = largest == -kInfinity ? 0.0F : largest;
    const auto powers = row.keep(each(
        [=, scale = scale_log2](float logit) { return exp2f((logit - shift) * scale); }, logits));
    const float total = row.sum(powers);
    const float inverse = total == 0.0F ? 0.0F : 1.0F / total;
    row.store(y, each([=](float power) { return power * inverse; }, powers));
  }
};

template <class T>
struct SoftmaxBackward {
  static constexpr int kHeldElements = 16;
  static constexpr int kMostThreads = 1024;

  View<const T> y, dy;
  View<T> dx;
  float scale;
  bool accumulate;

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto probabilities = row.load(y);
    const auto upstream = row.load(dy);
    const float dot =
        row.sum(each([](float p, float d) { return p * d; }, probabilities, upstream));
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

void softmax(const kassay_softmax_args& args, Call& call) {
  const Operand x = call.input("x", args.x, {kAny, kAny});
  const Size seg = segment_rows(args.seg, x.rows);
  const Operand key_len = call.input("key_len", args.key_len, {ceil_div(x.rows, seg)},
                                     {.type = Type::u32, .optional = true});
  const Operand y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&x}});
  run_rows<Softmax>(call, {x, y}, x, key_len, y, Divisor(seg), validated_scale(args.scale, kLog2E));
}

void softmax_backward(const kassay_softmax_backward_args& args, Call& call) {
  const Operand y = call.input("y", args.y, {kAny, kAny});
  const Operand dy = call.input("dy", args.dy, {y.rows, y.cols});
  const Operand dx =
      call.output("dx", args.dx, {y.rows, y.cols}, {.optional = true, .over = {&dy}});
  run_rows<SoftmaxBackward>(call, {dx, y, dy}, y, dy, dx, validated_scale(args.scale, 1),
                            args.accumulate != 0);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(softmax)
KASSAY_EXPORT(softmax_backward)
