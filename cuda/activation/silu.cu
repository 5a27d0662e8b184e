// Reference: reference/activation/activation.hpp
// Contract: contracts/ops/activation/activation.cpp
// Check: kassay check silu_and_mul swiglu swiglu_backward

#include "cuda/activation/gated.cuh"
#include "cuda/common/approximate.cuh"

namespace kassay::cuda {
namespace {

struct Silu {
  __device__ float operator()(float x) const { return x * quick_sigmoid(x); }
  __device__ static Activated with_slope(float x) {
    const float s = quick_sigmoid(x);
    return {x * s, s * fmaf(x, 1.0F - s, 1.0F)};
  }
};

// A type of its own, since its inputs are of another kind.
struct SiluAndMul : Gated<Silu> {};

void swiglu(const kassay_swiglu_args& args, Call& call) { run_gated<Silu>(args, call); }

void swiglu_backward(const kassay_swiglu_backward_args& args, Call& call) {
  run_gated_backward<Silu>(args, call);
}

void silu_and_mul(const kassay_silu_and_mul_args& args, Call& call) {
  Tensor gate = call.input("x", args.x, {kAny, kAny});
  if (gate.cols % 2 != 0) refuse("x has an odd number of columns, and needs two halves");
  gate.cols /= 2;
  Tensor up = gate;
  up.data = static_cast<char*>(gate.data) + gate.cols * gate.element_bytes;
  // As inputs that may be broadcast, their packs may wrap from row to row.
  run_map(call, SiluAndMul{}, call.output("y", args.y, {gate.rows, gate.cols}), MapInput{gate},
          MapInput{up});
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(swiglu)
KASSAY_EXPORT(swiglu_backward)
KASSAY_EXPORT(silu_and_mul)
