// An activation of one operand times another, on the map skeleton. An activation gives its value
// when called, and both value and slope from with_slope().
#pragma once

#include "cuda/skeleton/map.cuh"
#include "kassay/kernels/activation.h"

namespace kassay::cuda {

struct Activated {
  float value, slope;
};

template <class Activation>
struct Gated {
  __device__ float operator()(float gate, float up) const { return Activation{}(gate)*up; }
};

template <class Activation>
struct GatedBackward {
  __device__ Floats<2> operator()(float gate, float up, float dy) const {
    const auto [value, slope] = Activation::with_slope(gate);
    return {{dy * up * slope, dy * value}};
  }
};

template <class Activation, class Args>
void run_gated(const Args& args, Call& call) {
  const Tensor gate = call.input("gate", args.gate, {kAny, kAny});
  const Tensor up = call.input("up", args.up, {gate.rows, gate.cols});
  const Tensor y = call.output("y", args.y, {gate.rows, gate.cols}, {.over = {&gate, &up}});
  run_map(call, Gated<Activation>{}, y, gate, up);
}

template <class Activation, class Args>
void run_gated_backward(const Args& args, Call& call) {
  const Tensor gate = call.input("gate", args.gate, {kAny, kAny});
  const Shape shape = {gate.rows, gate.cols};
  const Tensor up = call.input("up", args.up, shape);
  const Tensor dy = call.input("dy", args.dy, shape);
  const Tensor dgate = call.output("dgate", args.dgate, shape, {.optional = true, .over = {&gate}});
  const Tensor dup = call.output("dup", args.dup, shape, {.optional = true, .over = {&up}});
  run_map(call, GatedBackward<Activation>{}, std::tuple(dgate, dup), args.accumulate != 0, gate, up,
          dy);
}

}  // namespace kassay::cuda
