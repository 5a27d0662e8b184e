// The matrix is one flat run of packs of y. A thread takes four, since each has few bytes of q.
//
// Reference: reference/quantize/quantize.hpp
// Contract: contracts/ops/quantize/quantize.cpp
// Check: kassay check dequantize

#include "cuda/common/quantized.cuh"
#include "kassay/kernels/quantize.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kPacks = 4;

template <class T>
__global__ void __launch_bounds__(kThreads)
    dequantize_kernel(View<const std::uint8_t> q, ByteFormat format, Scales scales, View<T> y,
                      Size rows, Size cols, Divisor by_packs_in_row) {
  constexpr int N = kPackSize<T>;
  struct Loaded {
    T* to;
    int count;
    float scale;
    Array<std::uint32_t, N / 4> codes;
  };
  const auto packs = generate<kPacks>([&](int k) {
    const auto [row, pack] =
        by_packs_in_row.divide((Size{blockIdx.x} * kPacks + k) * kThreads + threadIdx.x);
    if (row >= rows) return Loaded{};
    const Size col = pack * N;
    return Loaded{y.at(row, col), pack_count<N>(cols - col), scales.of(row, col),
                  ByteFormat::load<N>(q.at(row, col), cols - col)};
  });
#pragma unroll
  for (const Loaded& pack : packs.items) {
    if (pack.count == 0) return;
    const Floats<N> values = format.decode(pack.codes);
    write_pack(pack.to, generate<N>([&](int i) { return values[i] * pack.scale; }), pack.count);
  }
}

void dequantize(const kassay_dequantize_args& args, Call& call) {
  const Tensor q = call.input("q", args.q, {kAny, kAny}, {.type = Type::quantized});
  const Scales scales(q, "scaling", args.scaling, args.group_size, 8, [&](Shape shape) {
    return call.input("scale", args.scale, shape, {.type = Type::f32});
  });
  const Tensor y = call.output("y", args.y, {q.rows, q.cols});
  if (!call.ready()) return;
  with_storage(call, [&]<class T>() {
    const Size packs_in_row = ceil_div(q.cols, kPackSize<T>);
    call.launch(dequantize_kernel<T>,
                {ceil_div(q.rows * packs_in_row, kThreads * kPacks), kThreads}, q,
                ByteFormat(q.type), scales, y, q.rows, q.cols, Divisor(packs_in_row));
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(dequantize)
