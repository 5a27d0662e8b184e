// The normal distribution's tail is 2^polynomial, which takes one exponential and no branch. That
// keeps the half types at memory speed, and stays accurate relative to the result for negative x.
//
// Reference: reference/activation/activation.hpp
// Contract: contracts/ops/activation/activation.cpp
// Check: kassay check geglu geglu_backward gelu_erf gelu_erf_backward

#include "cuda/activation/gated.cuh"
#include "cuda/elementwise/gelu.cuh"
#include "cuda/elementwise/unary.cuh"

namespace kassay::cuda {
namespace {

struct GeluErf {
  // A minimax fit to log2(2 Φ(−x)) / x. It leaves Φ within one unit of 2^-24, and falls to −∞.
  __device__ static float distribution(float x) {
    constexpr float kFit[]{2.29679408e-5F, -1.13934118e-4F, -2.94457015e-4F, 7.24355364e-3F,
                           -0.0526011176F, -0.459180653F,   -1.15110755F,    -1.0F};
    float exponent = -1.39157032e-6F;
#pragma unroll
    for (const float coefficient : kFit) exponent = fmaf(exponent, fabsf(x), coefficient);
    const float tail = flushing_exp2(exponent);
    return x < 0.0F ? tail : 1.0F - tail;
  }

  __device__ float operator()(float x) const { return x * distribution(x); }
  __device__ static Activated with_slope(float x) {
    constexpr float kLogOfPeak = -1.32574806F;  // log2(1 / sqrt(2π))
    const float gate = distribution(x);
    return {x * gate, fmaf(x, flushing_exp2(fmaf(x * x, float{-kLog2E / 2}, kLogOfPeak)), gate)};
  }
};

struct GeluErfBackward {
  __device__ float operator()(float x, float dy) const { return dy * GeluErf::with_slope(x).slope; }
};

struct GeluTanh : Gelu {
  __device__ static Activated with_slope(float x) { return {Gelu{}(x), GeluBackward{}(x, 1.0F)}; }
};

void gelu_erf(const kassay_gelu_erf_args& args, Call& call) { run_unary(args, call, GeluErf{}); }

void gelu_erf_backward(const kassay_gelu_erf_backward_args& args, Call& call) {
  run_unary_backward(args, call, GeluErfBackward{});
}

void geglu(const kassay_geglu_args& args, Call& call) {
  if (args.erf != 0) return run_gated<GeluErf>(args, call);
  run_gated<GeluTanh>(args, call);
}

void geglu_backward(const kassay_geglu_backward_args& args, Call& call) {
  if (args.erf != 0) return run_gated_backward<GeluErf>(args, call);
  run_gated_backward<GeluTanh>(args, call);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(gelu_erf)
KASSAY_EXPORT(gelu_erf_backward)
KASSAY_EXPORT(geglu)
KASSAY_EXPORT(geglu_backward)
