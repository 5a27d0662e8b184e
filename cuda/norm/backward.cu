// The backward of layer norm, and of RMS norm, which is the same without the two means of x and g.
// All gradients come from one read of x and dy. A thread holds both rows and its columns' sums for
// dgamma and dbeta, which is why it takes half the elements that the forward does.
//
// Device code: cuda/norm/backward.cuh
// References: reference/norm/layer_norm.hpp, rms_norm.hpp
// Contracts: contracts/ops/norm/layer_norm.cpp, rms_norm.cpp
// Check: kassay check layer_norm_backward rms_norm_backward

#include "cuda/norm/backward.cuh"
#include "cuda/skeleton/row_column_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

// RMS norm has no mean and no dbeta.
template <class Args>
void backward(const Args& args, Call& call, bool centres, const DLTensor* saved_mean,
              const DLTensor* bias_gradient, double gamma_offset) {
  constexpr Rule kOptionalF32{.type = Type::f32, .optional = true};
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor gamma = call.input("gamma", args.gamma, {x.cols}, {.optional = true});
  const Tensor mean = call.input("mean", saved_mean, {x.rows}, kOptionalF32);
  const Tensor rstd = call.input("rstd", args.rstd, {x.rows}, kOptionalF32);
  const Tensor dy = call.input("dy", args.dy, {x.rows, x.cols});
  const Tensor dx = call.output("dx", args.dx, {x.rows, x.cols}, {.optional = true});
  const Tensor dgamma = call.output("dgamma", args.dgamma, {x.cols}, kOptionalF32);
  const Tensor dbeta = call.output("dbeta", bias_gradient, {x.cols}, kOptionalF32);
  const bool accumulate = args.accumulate != 0;
  run_rows_and_columns<NormBackward>(call, {x, gamma, dy, dx}, dgamma, dbeta, accumulate, x, gamma,
                                     dy, mean, rstd, dx, validated_eps(args.eps),
                                     validated_gamma_offset(gamma_offset),
                                     1.0F / static_cast<float>(x.cols), centres, accumulate);
}

void layer_norm_backward(const kassay_layer_norm_backward_args& args, Call& call) {
  backward(args, call, true, args.mean, args.dbeta, 0);
}

void rms_norm_backward(const kassay_rms_norm_backward_args& args, Call& call) {
  backward(args, call, false, nullptr, nullptr, args.gamma_offset);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(layer_norm_backward)
KASSAY_EXPORT(rms_norm_backward)
