// rms_norm and add_rms_norm as one kernel on the row skeleton, which gives them the same bits: an
// absent update adds nothing, and the norm sees the sum as it is stored.

#include "cuda/norm/rms.cuh"
#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

template <class T>
struct RmsNorm {
  static constexpr int kHeldElements = RmsTuning::kHeldElements;
  static constexpr int kMostThreads = RmsTuning::kMostThreads;

  View<const T> x, update, gamma;
  View<T> residual, y;
  View<float> saved_rstd;
  float eps;

  template <class Row>
  __device__ auto add(const Row& row) const {
    const auto exact = each(Plus{}, row.load(x), row.load(update, kNothing));
    const auto sum = row.keep([=](auto k) { return as_stored<T, Row::N>(exact(k)); });
    if (residual) row.store(residual, sum);
    if constexpr (Row::kHeld) {
      return sum;
    } else {
      // The residual may have replaced x, so later passes read it back, other threads' part too.
      __syncthreads();
      return row.stream(residual ? View<const T>(residual) : x);
    }
  }

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto values = add(row);
    const float rstd = row_rstd(row, values, eps);
    row.store_statistic(saved_rstd, rstd);
    row.store(y, each([=](float value, float gain) { return rms_scaled(value, rstd, gain); },
                      values, row.stream(gamma, 1.0F)));
  }
};

constexpr Rule kStatistic{.type = Type::f32, .optional = true};

void rms_norm(const kassay_rms_norm_args& args, Call& call) {
  const Operand x = call.input("x", args.x, {kAny, kAny});
  const Operand gamma = call.input("gamma", args.gamma, {x.cols}, {.optional = true});
  const Operand y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&x}});
  const Operand rstd = call.output("rstd", args.rstd, {x.rows}, kStatistic);
  run_rows<RmsNorm>(call, {x, gamma, y}, x, Operand{}, gamma, Operand{}, y, rstd,
                    validated_eps(args.eps));
}

void add_rms_norm(const kassay_add_rms_norm_args& args, Call& call) {
  const Operand x = call.input("x", args.x, {kAny, kAny});
  const Operand update = call.input("update", args.update, {x.rows, x.cols}, {.optional = true});
  const Operand gamma = call.input("gamma", args.gamma, {x.cols}, {.optional = true});
  const Operand residual = call.output("residual", args.residual, {x.rows, x.cols}, {.over = {&x}});
  const Operand y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&update}});
  const Operand rstd = call.output("rstd", args.rstd, {x.rows}, kStatistic);
  run_rows<RmsNorm>(call, {x, update, gamma, residual, y}, x, update, gamma, residual, y, rstd,
                    validated_eps(args.eps));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(rms_norm)
KASSAY_EXPORT(add_rms_norm)
