// rms_norm on the row skeleton: one read of x, one reduction over registers, one write.
//
// Reference: reference/norm/rms_norm.hpp
// Contract: contracts/ops/norm/rms_norm.cpp
// Check: kassay check rms_norm

#include "cuda/norm/rms.cuh"
#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

template <class T>
struct RmsNorm {
  static constexpr int kHeldElements = RmsTuning<T>::kHeldElements;
  static constexpr int kMostThreads = RmsTuning<T>::kMostThreads;
  static constexpr int kPieceElements = RmsTuning<T>::kPieceElements;

  View<const T> x;
  RmsScaling<T> scale;

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto values = row.load(x);
    row.expect(scale.gamma);
    scale(row, values);
  }
};

void rms_norm(const kassay_rms_norm_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor gamma = call.input("gamma", args.gamma, {x.cols}, {.optional = true});
  const Tensor y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&x}});
  const Tensor rstd =
      call.output("rstd", args.rstd, {x.rows}, {.type = Type::f32, .optional = true});
  run_rows<RmsNorm>(call, {x, gamma, y}, x, gamma, y, rstd, validated_eps(args.eps),
                    validated_gamma_offset(args.gamma_offset));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(rms_norm)
