// The LSTM step and its backward, each one pass of the map over the hidden units.
//
// Reference: reference/cell/cells.hpp
// Contract: contracts/ops/cell/cells.cpp
// Check: kassay check lstm_cell lstm_cell_backward

#include "cuda/cell/blocks.hpp"
#include "cuda/common/approximate.cuh"
#include "cuda/skeleton/map.cuh"
#include "kassay/kernels/cell.h"

namespace kassay::cuda {
namespace {

struct Lstm {
  using RowsStayApart = void;

  // Each gate's four terms: from the input, from the hidden state, and the bias of each.
  __device__ Floats<6> operator()(float xi, float hi, float ai, float bi,  //
                                  float xf, float hf, float af, float bf,  //
                                  float xg, float hg, float ag, float bg,  //
                                  float xo, float ho, float ao, float bo, float cx) const {
    const float i = quick_sigmoid((xi + hi) + (ai + bi));
    const float f = quick_sigmoid((xf + hf) + (af + bf));
    const float g = tanhf((xg + hg) + (ag + bg));
    const float o = quick_sigmoid((xo + ho) + (ao + bo));
    const float cy = fmaf(f, cx, i * g);
    return {{o * tanhf(cy), cy, i, f, g, o}};
  }
};

struct LstmBackward {
  using RowsStayApart = void;

  __device__ Floats<5> operator()(float i, float f, float g, float o, float cx, float cy, float dhy,
                                  float dcy) const {
    const float t = tanhf(cy);
    const float dc = fmaf(dhy * o, fmaf(-t, t, 1.0F), dcy);
    return {{dc * g * fmaf(-i, i, i), dc * cx * fmaf(-f, f, f), dc * i * fmaf(-g, g, 1.0F),
             dhy * t * fmaf(-o, o, o), dc * f}};
  }
};

constexpr Rule kOptional{.optional = true};

void lstm_cell(const kassay_lstm_cell_args& args, Call& call) {
  const Tensor input_gates = call.input("input_gates", args.input_gates, {kAny, kAny});
  const Size batch = input_gates.rows;
  const Size hidden = block_width(input_gates, 4);
  const auto x = blocks_of<4>(input_gates);
  const auto h =
      blocks_of<4>(call.input("hidden_gates", args.hidden_gates, {batch, 4 * hidden}, kOptional));
  const Tensor cx = call.input("cx", args.cx, {batch, hidden});
  const auto a = blocks_of<4>(call.input("input_bias", args.input_bias, {4 * hidden}, kOptional));
  const auto b = blocks_of<4>(call.input("hidden_bias", args.hidden_bias, {4 * hidden}, kOptional));
  const Tensor hy = call.output("hy", args.hy, {batch, hidden});
  const Tensor cy = call.output("cy", args.cy, {batch, hidden}, {.over = {&cx}});
  const auto gates = blocks_of<4>(call.output("gates", args.gates, {batch, 4 * hidden}, kOptional));
  run_map(call, Lstm{}, std::tuple_cat(std::tuple(hy, cy), gates),  //
          x[0], h[0], a[0], b[0], x[1], h[1], a[1], b[1], x[2], h[2], a[2], b[2], x[3], h[3], a[3],
          b[3], cx);
}

void lstm_cell_backward(const kassay_lstm_cell_backward_args& args, Call& call) {
  const Tensor gates = call.input("gates", args.gates, {kAny, kAny});
  const Size batch = gates.rows;
  const Size hidden = block_width(gates, 4);
  const auto [i, f, g, o] = blocks_of<4>(gates);
  const Tensor cx = call.input("cx", args.cx, {batch, hidden});
  const Tensor cy = call.input("cy", args.cy, {batch, hidden});
  const Tensor dhy = call.input("dhy", args.dhy, {batch, hidden}, kOptional);
  const Tensor dcy = call.input("dcy", args.dcy, {batch, hidden}, kOptional);
  const auto dgates =
      blocks_of<4>(call.output("dinput_gates", args.dinput_gates, {batch, 4 * hidden}, kOptional));
  const Tensor dcx =
      call.output("dcx", args.dcx, {batch, hidden}, {.optional = true, .over = {&dcy}});
  run_map(call, LstmBackward{}, std::tuple_cat(dgates, std::tuple(dcx)), args.accumulate != 0, i, f,
          g, o, cx, cy, dhy, dcy);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(lstm_cell)
KASSAY_EXPORT(lstm_cell_backward)
