// The delta rule's gates, as a map with two outputs.
//
// Reference: reference/delta/gates.hpp
// Contract: contracts/ops/delta/gates.cpp
// Check: kassay check delta_gates

#include "cuda/common/approximate.cuh"
#include "cuda/skeleton/map.cuh"
#include "kassay/kernels/delta.h"

namespace kassay::cuda {
namespace {

struct Gates {
  using RowsStayApart = void;

  __device__ Floats<2> operator()(float b, float a, float a_log, float dt_bias) const {
    const float x = a + dt_bias;
    return {{quick_sigmoid(b), -__expf(a_log) * (fmaxf(x, 0.0F) + log1pf(decay_with(x)))}};
  }
};

void delta_gates(const kassay_delta_gates_args& args, Call& call) {
  const Tensor b = call.input("b", args.b, {kAny, kAny});
  const Tensor a = call.input("a", args.a, {b.rows, b.cols});
  const Tensor a_log = call.input("a_log", args.a_log, {b.cols});
  const Tensor dt_bias = call.input("dt_bias", args.dt_bias, {b.cols});
  const Tensor beta = call.output("beta", args.beta, {b.rows, b.cols});
  const Tensor g = call.output("g", args.g, {b.rows, b.cols}, {.type = Type::second});
  with_type(g.type, [&]<class G>() {
    run_map(call, Gates{}, std::tuple(beta, stored_as<G>(g)), b, a, a_log, dt_bias);
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(delta_gates)
