// A team takes one tile: it finds the largest magnitude, and then converts. A tile of one
// round stays in registers between the two, and a larger one is read again.
//
// One scale for the tensor takes three launches: the maxima of parts, the scale, the conversion.
// The maxima go from the end, so that the conversion finds its first parts in L2. On Hopper,
// aligned tiles of one round go to sm90/quantize.cu, and most other matrices with no gaps to
// sm90/flat.cu.
//
// Reference: reference/quantize/quantize.hpp
// Contract: contracts/ops/quantize/quantize.cpp
// Check: kassay check quantize

#include "kassay/kernels/quantize.h"

#include <algorithm>

#include "cuda/quantize/flat.cuh"

namespace kassay::cuda {
namespace {

using namespace quantizing;

// `Whole`: so is every unit that is there, and aligned.
template <class T, bool Whole>
__global__ void __launch_bounds__(kMostThreads)
    quantize_kernel(View<const T> x, View<std::uint8_t> q, Scaling scaling, Tiling g, Job job,
                    float* tops) {
  constexpr int N = kPackSize<T>;
  constexpr int kUnit = kPacks * N;
  const Size index = job == Job::measure ? Size{gridDim.x} * blockDim.y - 1 - Tiling::own_index()
                                         : Tiling::own_index();
  const Tile tile = g.tile(index);
  Units own;
  const auto load = [&](unsigned round) {
    own = g.units(tile, round);
    return generate<kHeld * kPacks>([&](int pack) {
      const T* const from = own.in(x, pack / kPacks) + pack % kPacks * N;
      const int count = own.count(pack / kPacks);
      if constexpr (Whole) {
        return count > 0 ? Words<T, N>::template load<Reuse::possible>(from) : Words<T, N>{};
      } else {
        return Words<T, N>::round(load_pack(from, count - pack % kPacks * N));
      }
    });
  };

  // Out through the rounds for the maximum, and back for the conversion.
  float scale = 1;
  float top = 0;
  bool converts = job == Job::convert;
  if (converts && tile.rows > 0) scale = scaling.scales.of(tile.row, tile.col);
#pragma unroll 1
  for (unsigned round = converts ? g.rounds - 1 : 0;; round += converts ? -1 : 1) {
    const auto held = load(round);
    if (!converts) {
      top = fmaxf(top, largest_size(held));
      if (round + 1 < g.rounds) continue;
      top = Team().reduce(Larger{}, Floats<1>{top})[0];
      const bool writes = threadIdx.x == 0 && tile.rows > 0;
      if (job == Job::measure) {
        if (writes) tops[index] = top;
        return;
      }
      scale = scaling.scale_for(top);
      if (writes) scaling.scales.of_tile(tile.down, tile.across) = scale;
      converts = true;
    }
    const float inverse = 1.0F / scale;
#pragma unroll
    for (int k = 0; k < kHeld; ++k) {
      const auto quotient = [&](int i) {
        return Pack<T, N, true>(held[k * kPacks + i / N])[i % N] * inverse;
      };
      scaling.format.store<Whole>(own.in(q, k), generate<kUnit>(quotient), own.count(k));
    }
    if (round == 0) return;
  }
}

__global__ void __launch_bounds__(kMostThreads)
    tensor_scale_kernel(const float* tops, Size count, Scaling scaling) {
  find_tensor_scale(tops, count, scaling);
}

void quantize(const kassay_quantize_args& args, Call& call) {
  Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor limit = call.input("limit", args.limit, {1}, {.type = Type::f32, .optional = true});
  Tensor q = call.output("q", args.q, {x.rows, x.cols}, {.type = Type::quantized});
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
  const int unit = kPacks * kPackBytes / static_cast<int>(x.element_bytes);
  const bool finds = !per_tensor && args.fixed_scale == 0;
  const auto tiling = [&] {
    return finds ? Tiling(x.rows, x.cols, scales.tile_rows, scales.tile_cols, unit,
                          !scales.is_grouped)
                 : pieces_of(x.rows, x.cols, scales, unit);
  };
  // With few large tiles, a block for each would leave most multiprocessors idle.
  constexpr Size kTilesToFillAGpu = 256;
  const bool suits_flat = (x.cols % unit != 0 || scales.tile_cols % unit != 0 ||
                           (tiling().rounds > 1 && tiling().tiles < kTilesToFillAGpu)) &&
                          is_hopper();
  // For any layout: joined rows have fewer pieces.
  float* const tops =
      call.scratch(std::max(measures ? tiling().tiles : 0,
                            suits_flat && args.fixed_scale == 0 ? flat_maxima(x, scales) : 0));
  if (!call.ready()) return;

  if (per_tensor) join_rows(x, q);
  const Tiling g = tiling();
  const bool whole =
      in_whole_packs({x}, kPackBytes) && in_whole_packs({q}, unit) && scales.tile_cols % unit == 0;
  const Job last_job = finds ? Job::find_and_convert : Job::convert;
  if (whole && g.is_small() && is_hopper())
    return run_on_hopper(call, x, q, scaling, g, measures ? Job::measure : last_job, tops);
  if (suits_flat && are_flat(x, q))
    return quantize_flat(call, x, q, scaling, args.fixed_scale == 0, tops);
  const auto run = [&](Job job) {
    with_storage(call, [&]<class T>() {
      call.launch(whole ? quantize_kernel<T, true> : quantize_kernel<T, false>, g.launch(), x, q,
                  scaling, g, job, tops);
    });
  };
  if (measures) {
    run(Job::measure);
    call.launch(tensor_scale_kernel, {1, threads_for_tensor_scale(g.tiles)}, tops, g.tiles,
                scaling);
  }
  run(last_job);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(quantize)
