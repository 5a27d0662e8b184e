// What softmax and cross-entropy share, whichever way a row is held. They are one kernel, since
// the loss is a by-product of the maximum and the sum.
#pragma once

#include <cmath>

#include "cuda/common/math.cuh"
#include "cuda/common/view.cuh"

namespace kassay::cuda {

inline float validated_smoothing(double smoothing) {
  if (!(smoothing >= 0 && static_cast<float>(smoothing) < 1))
    refuse("label_smoothing is %g, and must be from 0 to below 1", smoothing);
  return static_cast<float>(smoothing);
}

// Either y or loss may be absent.
struct SoftmaxOperands {
  Tensor x, key_len, y, target, loss;
  Size seg = 1;
  float scale_log2 = 0;  // scale·log2(e)
  Size ignored = -1;     // a target that does not count
  float smoothing = 0;
};

template <class T>
struct SoftmaxProblem {
  View<const T> x;
  View<const std::uint32_t> key_len;
  View<T> y;
  View<const std::uint32_t> target;
  View<float> loss;
  Divisor seg;
  float scale_log2;
  Size ignored;
  float smoothing, inverse_cols;

  SoftmaxProblem(const SoftmaxOperands& o)
      : x(o.x),
        key_len(o.key_len),
        y(o.y),
        target(o.target),
        loss(o.loss),
        seg(o.seg),
        scale_log2(o.scale_log2),
        ignored(o.ignored),
        smoothing(o.smoothing),
        inverse_cols(1.0F / static_cast<float>(o.x.cols)) {}

  __device__ Size live_columns(Size row, Size cols) const {
    return key_len && cols > 0 ? min(cols, Size{key_len[seg.divide(row).quotient]}) : cols;
  }

  // exp(scale·(logit − largest)). The scale is positive, so it can wait until after the
  // subtraction, which is then exact for the entries that matter.
  __device__ auto below(float largest) const {
    return [shift = largest == -kInfinity ? 0.0F : largest, scale = scale_log2](float logit) {
      return exp2f((logit - shift) * scale);
    };
  }

  // The same for the terms of a sum that is at least 1, which may flush.
  __device__ auto terms_below(float largest) const {
    return [shift = largest == -kInfinity ? 0.0F : largest, scale = scale_log2](float logit) {
      return flushing_exp2((logit - shift) * scale);
    };
  }

  // The row's target, or `live` if it does not count.
  __device__ Size label(Size row, Size live) const {
    const Size given = target[row];
    return given == ignored ? live : given;
  }

  // A row with no live entry has a total of 0, and comes out as zeros.
  __device__ static float inverse_of(float total) { return total == 0.0F ? 0.0F : 1.0F / total; }
  // `sum` is that of the logits, which only smoothing needs.
  __device__ float loss_of(bool counts, float chosen, float largest, float total, float sum) const {
    float gap = largest - chosen;
    if (smoothing != 0.0F)
      gap = fmaf(smoothing, fmaf(-sum, inverse_cols, largest), (1.0F - smoothing) * gap);
    return counts && total != 0.0F ? gap + logf(total) : 0.0F;
  }
};

// For rows that registers do not hold well: those that fit shared memory, and the others.
bool can_stage(const Tensor& x);
void run_staged(const Call& call, const SoftmaxOperands& operands);
void run_long_rows(Call& call, const SoftmaxOperands& operands);

namespace sm90 {
// For those that fit the shared memory of a cluster. False if it leaves the call to the others.
bool try_staged(Call& call, const SoftmaxOperands& operands);
}  // namespace sm90

}  // namespace kassay::cuda
