// rms_norm on the row skeleton: one read of x, one reduction over registers, one write.
//
// Device code: cuda/norm/forward.cuh
// Reference: reference/norm/rms_norm.hpp
// Contract: contracts/ops/norm/rms_norm.cpp
// Check: kassay check rms_norm

#include "cuda/norm/forward.cuh"
#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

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
