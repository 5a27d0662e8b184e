// The GRU step and its backward, each one pass of the map over the hidden units.
//
// Reference: reference/cell/cells.hpp
// Contract: contracts/ops/cell/cells.cpp
// Check: kassay check gru_cell gru_cell_backward

#include "cuda/cell/blocks.hpp"
#include "cuda/common/approximate.cuh"
#include "cuda/skeleton/map.cuh"
#include "kassay/kernels/cell.h"

namespace kassay::cuda {
namespace {

struct Gru {
  using RowsStayApart = void;

  // Each gate's four terms: from the input, from the hidden state, and the bias of each.
  __device__ Floats<6> operator()(float xr, float hr, float ar, float br,  //
                                  float xz, float hz, float az, float bz,  //
                                  float xn, float hn, float an, float bn, float hx) const {
    const float r = quick_sigmoid((xr + hr) + (ar + br));
    const float z = quick_sigmoid((xz + hz) + (az + bz));
    const float recurrent = hn + bn;
    const float n = tanhf(fmaf(r, recurrent, xn + an));
    return {{fmaf(z, hx - n, n), r, z, n, hx, recurrent}};
  }
};

struct GruBackward {
  using RowsStayApart = void;

  __device__ Floats<7> operator()(float r, float z, float n, float hx, float recurrent,
                                  float dhy) const {
    const float dz = dhy * (hx - n) * fmaf(-z, z, z);
    const float dn = dhy * (1.0F - z) * fmaf(-n, n, 1.0F);
    const float dr = dn * recurrent * fmaf(-r, r, r);
    return {{dr, dz, dn, dr, dz, dn * r, dhy * z}};
  }
};

constexpr Rule kOptional{.optional = true};

void gru_cell(const kassay_gru_cell_args& args, Call& call) {
  const Tensor input_gates = call.input("input_gates", args.input_gates, {kAny, kAny});
  const Size batch = input_gates.rows;
  const Size hidden = block_width(input_gates, 3);
  const auto x = blocks_of<3>(input_gates);
  const auto h = blocks_of<3>(call.input("hidden_gates", args.hidden_gates, {batch, 3 * hidden}));
  const Tensor hx = call.input("hx", args.hx, {batch, hidden});
  const auto a = blocks_of<3>(call.input("input_bias", args.input_bias, {3 * hidden}, kOptional));
  const auto b = blocks_of<3>(call.input("hidden_bias", args.hidden_bias, {3 * hidden}, kOptional));
  const Tensor hy = call.output("hy", args.hy, {batch, hidden}, {.over = {&hx}});
  const auto gates = blocks_of<5>(call.output("gates", args.gates, {batch, 5 * hidden}, kOptional));
  run_map(call, Gru{}, std::tuple_cat(std::tuple(hy), gates),  //
          x[0], h[0], a[0], b[0], x[1], h[1], a[1], b[1], x[2], h[2], a[2], b[2], hx);
}

void gru_cell_backward(const kassay_gru_cell_backward_args& args, Call& call) {
  const Tensor gates = call.input("gates", args.gates, {kAny, kAny});
  const Size batch = gates.rows;
  const Size hidden = block_width(gates, 5);
  const auto [r, z, n, hx, recurrent] = blocks_of<5>(gates);
  const Tensor dhy = call.input("dhy", args.dhy, {batch, hidden});
  const auto dx =
      blocks_of<3>(call.output("dinput_gates", args.dinput_gates, {batch, 3 * hidden}, kOptional));
  const auto dh = blocks_of<3>(
      call.output("dhidden_gates", args.dhidden_gates, {batch, 3 * hidden}, kOptional));
  const Tensor dhx =
      call.output("dhx", args.dhx, {batch, hidden}, {.optional = true, .over = {&dhy}});
  run_map(call, GruBackward{}, std::tuple_cat(dx, dh, std::tuple(dhx)), args.accumulate != 0, r, z,
          n, hx, recurrent, dhy);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(gru_cell)
KASSAY_EXPORT(gru_cell_backward)
