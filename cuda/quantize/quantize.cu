// A team takes one tile: it finds the largest magnitude, and then converts. A tile of up to four
// packs to a thread stays in registers between the two, and a larger one is read again.
//
// One scale for the tensor takes three launches: the maxima of parts, the scale, the conversion.
//
// Reference: reference/quantize/quantize.hpp
// Contract: contracts/ops/quantize/quantize.cpp
// Check: kassay check quantize

#include "kassay/kernels/quantize.h"

#include <algorithm>

#include "cuda/common/quantized.cuh"
#include "cuda/common/team.cuh"

namespace kassay::cuda {
namespace {

constexpr int kHeld = 4;
constexpr Size kMostThreads = 1024;
constexpr unsigned kLeastThreads = 128;
constexpr Size kPartOfTensor = 8192;

struct Scaling {
  Scales scales;
  ByteFormat format;
  const float* limit;
  float least;
  bool power_of_two;

  __device__ float scale_for(float top) const {
    const float scale =
        fmaxf(fminf(top, limit != nullptr ? *limit : top) / format.largest(), least);
    return power_of_two ? __uint_as_float((__float_as_uint(scale) + 0x7fffffU) & 0x7f800000U)
                        : scale;
  }
};

struct Tiling {
  Size rows, cols;  // of the matrix
  Size tile_rows, tile_cols, tiles;
  Size packs;  // of a tile
  Divisor by_tiles_across, by_packs_across;
};

enum class Job { find_and_convert, convert, measure };

template <class T>
__global__ void __launch_bounds__(kMostThreads)
    quantize_kernel(View<const T> x, View<std::uint8_t> q, Scaling scaling, Tiling g, Job job,
                    float* tops) {
  constexpr int N = kPackSize<T>;
  const Size tile = Size{blockIdx.x} * blockDim.y + threadIdx.y;
  const auto [down, across] = g.by_tiles_across.divide(tile);
  const Size first_row = down * g.tile_rows;
  const Size first_col = across * g.tile_cols;
  const Size rows = tile < g.tiles ? min(g.tile_rows, g.rows - first_row) : 0;
  const Size cols = min(g.tile_cols, g.cols - first_col);
  // Calls visit(row, column, elements from there on) for pack k of the thread's round.
  const auto at_pack = [&](Size round, int k, auto visit) {
    const Size pack = round + k * blockDim.x + threadIdx.x;
    const auto [row, place] =
        g.tile_rows == 1 ? Divisor::Result{0, pack} : g.by_packs_across.divide(pack);
    return visit(first_row + row, first_col + place * N, row < rows ? cols - place * N : 0);
  };
  const auto load = [&](Size round) {
    return generate<kHeld>([&](int k) {
      return at_pack(round, k, [&](Size row, Size col, Size count) {
        return load_pack(x.at(row, col), count);
      });
    });
  };

  const Size step = kHeld * blockDim.x;
  Size round = 0;
  auto held = load(round);
  float scale = 1;
  if (job == Job::convert) {
    if (rows > 0) scale = scaling.scales.of(first_row, first_col);
  } else {
    float top = 0;
    for (;; held = load(round += step)) {
#pragma unroll
      for (int i = 0; i < kHeld * N; ++i) top = fmaxf(top, fabsf(held[i / N][i % N]));
      if (round + step >= g.packs) break;
    }
    top = Team().reduce(Larger{}, Floats<1>{top})[0];
    if (job == Job::measure) {
      if (threadIdx.x == 0 && rows > 0) tops[tile] = top;
      return;
    }
    scale = scaling.scale_for(top);
    if (threadIdx.x == 0 && rows > 0) scaling.scales.of(first_row, first_col) = scale;
  }

  // From the round that is held: upwards if that is the first, and otherwise back down.
  const float inverse = 1.0F / scale;
  for (const Size stride = round == 0 ? step : -step;; held = load(round)) {
#pragma unroll
    for (int k = 0; k < kHeld; ++k) {
      at_pack(round, k, [&](Size row, Size col, Size count) {
        scaling.format.store(q.at(row, col),
                             generate<N>([&](int i) { return held[k][i] * inverse; }), count);
      });
    }
    round += stride;
    if (round < 0 || round >= g.packs) break;
  }
}

__global__ void __launch_bounds__(kMostThreads)
    tensor_scale_kernel(const float* tops, Size count, Scaling scaling) {
  float top = 0;
#pragma unroll 8
  for (Size index = threadIdx.x; index < count; index += blockDim.x) top = fmaxf(top, tops[index]);
  top = Team().reduce(Larger{}, Floats<1>{top})[0];
  if (threadIdx.x == 0) scaling.scales.of(0, 0) = scaling.scale_for(top);
}

Tiling tiling_of(const Tensor& x, const Tensor& q, const Scales& scales, bool per_tensor) {
  const bool joins_rows = per_tensor && x.stride == x.cols && q.stride == q.cols;
  const Size rows = joins_rows ? 1 : x.rows;
  const Size cols = joins_rows ? x.rows * x.cols : x.cols;
  const Size tile_rows = per_tensor ? 1 : std::clamp<Size>(rows, 1, scales.tile_rows);
  const Size tile_cols = std::clamp<Size>(cols, 1, per_tensor ? kPartOfTensor : scales.tile_cols);
  // A row with no columns still has its scale.
  const Size across = scales.is_grouped || per_tensor ? ceil_div(cols, tile_cols) : 1;
  const Size packs_across = ceil_div(tile_cols, kPackBytes / x.element_bytes);
  return {rows,
          cols,
          tile_rows,
          tile_cols,
          ceil_div(rows, tile_rows) * across,
          tile_rows * packs_across,
          Divisor(across),
          Divisor(packs_across)};
}

void quantize(const kassay_quantize_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor limit = call.input("limit", args.limit, {1}, {.type = Type::f32, .optional = true});
  const Tensor q = call.output("q", args.q, {x.rows, x.cols}, {.type = Type::quantized});
  const Scales scales(x, "scaling", args.scaling, args.group_size, 8, [&](Shape shape) {
    return call.output("scale", args.scale, shape, {.type = Type::f32});
  });
  if (!(args.min_scale >= 0)) refuse("min_scale is %g, and cannot be negative", args.min_scale);
  // The floor keeps the reciprocal finite.
  const Scaling scaling{scales, ByteFormat(q.type), static_cast<const float*>(limit.data),
                        std::max(static_cast<float>(args.min_scale), 0x1p-126F),
                        args.power_of_two != 0};
  const bool per_tensor = args.scaling == KASSAY_PER_TENSOR;
  const bool measures = per_tensor && args.fixed_scale == 0;
  const Tiling g = tiling_of(x, q, scales, per_tensor);
  float* const tops = call.scratch(measures ? x.rows * ceil_div(x.cols, kPartOfTensor) : 0);
  if (!call.ready()) return;

  const Size wanted = std::min(ceil_div(g.packs, kHeld), kMostThreads);
  const unsigned threads = wanted <= kWarp ? lanes_for(wanted) : ceil_div(wanted, kWarp) * kWarp;
  const unsigned teams = std::max(kLeastThreads / threads, 1U);
  const auto run = [&](Job job) {
    with_storage(call, [&]<class T>() {
      call.launch(quantize_kernel<T>, {ceil_div(g.tiles, teams), threads, teams}, x, q, scaling, g,
                  job, tops);
    });
  };
  if (measures) {
    run(Job::measure);
    call.launch(tensor_scale_kernel, {1, lanes_for(std::max<Size>(g.tiles, kWarp), kMostThreads)},
                tops, g.tiles, scaling);
  }
  run(measures || args.fixed_scale != 0 ? Job::convert : Job::find_and_convert);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(quantize)
