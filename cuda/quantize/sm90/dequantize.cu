// `dequantize` with Hopper's conversion from fp8. The packs of y are numbered through all its rows,
// and a block takes a run of them, so every width and every scaling has the same accesses.
//
// Reference: reference/quantize/quantize.hpp
// Contract: contracts/ops/quantize/quantize.cpp
// Check: kassay check dequantize --emulate h100

#include "cuda/quantize/dequantize.hpp"

#include <algorithm>

#include "cuda/common/divisor32.cuh"
#include "cuda/quantize/sm90/codes.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kHeld = 2;
constexpr Size kMostPacks = 1 << 30;

struct Packs {
  unsigned count;
  Divisor32 by_row, by_tile_rows, by_tile_width;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    dequantize_kernel(View<const std::uint8_t> q, Type format, Scales scales, View<T> y,
                      Packs packs) {
  constexpr int N = kPackSize<T>;
  using Codes = std::conditional_t<N == 8, uint2, unsigned>;
  struct Held {
    Array<std::uint32_t, N / 4> codes;
    float scale;
    T* to;
  };
  const unsigned first = blockIdx.x * kThreads * kHeld + threadIdx.x;
  const auto held = generate<kHeld>([&](int k) {
    const auto [row, pack] = packs.by_row.divide(min(first + k * kThreads, packs.count - 1));
    const Codes codes = __ldg(reinterpret_cast<const Codes*>(q.at(row, 0)) + pack);
    return Held{__builtin_bit_cast(Array<std::uint32_t, N / 4>, codes),
                scales.of_tile(packs.by_tile_rows.divide(row).quotient,
                               packs.by_tile_width.divide(pack).quotient),
                y.at(row, 0) + Size{pack} * N};
  });
  const auto convert = [&](auto decode_four) {
#pragma unroll
    for (int k = 0; k < kHeld; ++k) {
      const auto fours = generate<N / 4>([&](int w) { return decode_four(held[k].codes[w]); });
      const auto words = Words<T, N>::round(
          generate<N>([&](int i) { return fours[i / 4][i % 4] * held[k].scale; }));
      if (first + k * kThreads < packs.count) words.store(held[k].to);
    }
  };
  if (format == Type::e4m3) return convert(decode<Type::e4m3>);
  if (format == Type::e5m2) return convert(decode<Type::e5m2>);
  convert(decode<Type::i8>);
}

}  // namespace

bool dequantize_on_hopper(const Call& call, const Tensor& q, const Scales& scales,
                          const Tensor& y) {
  const Size unit = kPackBytes / y.element_bytes;
  const Size count = y.rows * (y.cols / unit);
  if (count == 0 || count > kMostPacks || !in_whole_packs({q}, unit) ||
      !in_whole_packs({y}, kPackBytes))
    return false;
  const Packs packs{static_cast<unsigned>(count), Divisor32(y.cols / unit),
                    Divisor32(std::min(scales.tile_rows, y.rows)),
                    Divisor32(std::min(scales.tile_cols, y.cols) / unit)};
  with_storage(call, [&]<class T>() {
    call.launch(dequantize_kernel<T>, {ceil_div(count, kThreads * kHeld), kThreads}, q, q.type,
                scales, y, packs);
  });
  return true;
}

}  // namespace kassay::cuda
