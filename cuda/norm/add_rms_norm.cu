// add_rms_norm on the row skeleton. It has the bits of rms_norm, since an absent update adds
// nothing, and the norm sees the sum as it is stored.
//
// Reference: reference/norm/rms_norm.hpp
// Contract: contracts/ops/norm/rms_norm.cpp
// Check: kassay check add_rms_norm

#include "cuda/norm/rms.cuh"
#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

template <class T>
struct AddRmsNorm {
  static constexpr int kHeldElements = RmsTuning<T>::kHeldElements;
  static constexpr int kMostThreads = RmsTuning<T>::kMostThreads;
  static constexpr int kPieceElements = RmsTuning<T>::kPieceElements;

  View<const T> x, update;
  View<T> residual;
  RmsScaling<T> scale;

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto exact = each(Plus{}, row.load(x), row.load(update, kNothing));
    row.expect(scale.gamma);
    const auto sum = row.keep([=](auto k) { return as_stored<T, Row::N>(exact(k)); });
    // In place, a piece may be written only once its summary is known to be done.
    if (!Row::kSplit) row.store(residual, sum);
    scale(row, sum);
    if (Row::kSplit) row.store(residual, sum);
  }
};

void add_rms_norm(const kassay_add_rms_norm_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor update = call.input("update", args.update, {x.rows, x.cols}, {.optional = true});
  const Tensor gamma = call.input("gamma", args.gamma, {x.cols}, {.optional = true});
  const Tensor residual = call.output("residual", args.residual, {x.rows, x.cols}, {.over = {&x}});
  const Tensor y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&update}});
  const Tensor rstd =
      call.output("rstd", args.rstd, {x.rows}, {.type = Type::f32, .optional = true});
  run_rows<AddRmsNorm>(call, {x, update, gamma, residual, y}, x, update, residual, gamma, y, rstd,
                       validated_eps(args.eps), validated_gamma_offset(args.gamma_offset));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(add_rms_norm)
