// A thread takes four packs of y that have the same scale.
//
// Reference: reference/quantize/quantize.hpp
// Contract: contracts/ops/quantize/quantize.cpp
// Check: kassay check dequantize

#include "cuda/quantize/dequantize.hpp"
#include "cuda/quantize/flat.cuh"
#include "kassay/kernels/quantize.h"

namespace kassay::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kMostThreads)
    dequantize_kernel(View<const std::uint8_t> q, ByteFormat format, Scales scales, View<T> y,
                      Tiling g) {
  constexpr int N = kPackSize<T>;
  const Tile tile = g.tile(Tiling::own_index());
  if (tile.rows <= 0) return;
  const float scale = scales.of(tile.row, tile.col);
#pragma unroll 1
  for (unsigned round = 0; round < g.rounds; ++round) {
    const Units own = g.units(tile, round);
    const auto codes =
        generate<kHeld>([&](int k) { return ByteFormat::load<N>(own.in(q, k), own.count(k)); });
#pragma unroll
    for (int k = 0; k < kHeld; ++k) {
      const Floats<N> values = format.decode(codes[k]);
      write_pack(own.in(y, k), generate<N>([&](int i) { return values[i] * scale; }), own.count(k));
    }
  }
}

void dequantize(const kassay_dequantize_args& args, Call& call) {
  Tensor q = call.input("q", args.q, {kAny, kAny}, {.type = Type::quantized});
  const Scales scales(q, "scaling", args.scaling, args.group_size, 8, [&](Shape shape) {
    return call.input("scale", args.scale, shape, {.type = Type::f32});
  });
  Tensor y = call.output("y", args.y, {q.rows, q.cols});
  if (!call.ready()) return;
  if (args.scaling == KASSAY_PER_TENSOR) join_rows(q, y);
  if (is_hopper()) {
    if (dequantize_on_hopper(call, q, scales, y)) return;
    if (quantizing::are_flat(y, q)) return quantizing::dequantize_flat(call, q, scales, y);
  }
  with_storage(call, [&]<class T>() {
    const Tiling g = pieces_of(q.rows, q.cols, scales, kPackSize<T>);
    call.launch(dequantize_kernel<T>, g.launch(), q, ByteFormat(q.type), scales, y, g);
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(dequantize)
