// Reference: reference/elementwise/gelu.hpp
// Contract: contracts/ops/elementwise/gelu.cpp
// Check: kassay check gelu gelu_backward

#include "cuda/elementwise/gelu.cuh"
#include "cuda/elementwise/unary.cuh"

namespace kassay::cuda {
namespace {

void gelu(const kassay_gelu_args& args, Call& call) { run_unary(args, call, Gelu{}); }

void gelu_backward(const kassay_gelu_backward_args& args, Call& call) {
  run_unary_backward(args, call, GeluBackward{});
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(gelu)
KASSAY_EXPORT(gelu_backward)
