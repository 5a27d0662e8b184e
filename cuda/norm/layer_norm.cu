// Layer norm on the row skeleton: one read of x, two reductions over registers, one write.
//
// Device code: cuda/norm/forward.cuh
// Reference: reference/norm/layer_norm.hpp
// Contract: contracts/ops/norm/layer_norm.cpp
// Check: kassay check layer_norm

#include "cuda/norm/forward.cuh"
#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

void layer_norm(const kassay_layer_norm_args& args, Call& call) {
  constexpr Rule kStatistic{.type = Type::f32, .optional = true};
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor gamma = call.input("gamma", args.gamma, {x.cols}, {.optional = true});
  const Tensor beta = call.input("beta", args.beta, {x.cols}, {.optional = true});
  const Tensor y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&x}});
  const Tensor mean = call.output("mean", args.mean, {x.rows}, kStatistic);
  const Tensor rstd = call.output("rstd", args.rstd, {x.rows}, kStatistic);
  run_rows<LayerNorm>(call, {x, gamma, beta, y}, x, gamma, beta, y, mean, rstd,
                      validated_eps(args.eps));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(layer_norm)
