// add_rms_norm on the row skeleton. It has the bits of rms_norm, since an absent update adds
// nothing, and the norm sees the sum as it is stored.
//
// Device code: cuda/norm/forward.cuh
// Reference: reference/norm/rms_norm.hpp
// Contract: contracts/ops/norm/rms_norm.cpp
// Check: kassay check add_rms_norm

#include "cuda/norm/forward.cuh"
#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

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
