// Batch norm, on the walks of planes.cuh and small_planes.cuh.
//
// The statistics read x once: a pack takes its squares about its own mean, and the tile and then
// the channel add what their parts' means differ by. The backward sums first, and then writes dx.
//
// Limit: the statistics pay about 10 µs at any size, as total.cuh does, and L1 bounds odd widths.
//
// Reference: reference/norm/batch_norm.hpp
// Contract: contracts/ops/norm/batch_norm.cpp
// Check: kassay check batch_norm batch_norm_backward batch_norm_stats

#include "cuda/norm/small_planes.cuh"
#include "cuda/norm/statistics.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

// The packs of each input that a thread holds.
constexpr int kMomentPacks = 4;
constexpr int kGradientPacks = 4;

struct Moments {
  float count, sum;
  float squares;  // about sum / count
};

template <class T, bool Aligned>
__global__ void __launch_bounds__(kPlaneThreads)
    moments_kernel(Tiling tiling, View<const T> x, Moments* partials) {
  const Tile<T, kMomentPacks, Aligned> tile(tiling);
  const auto values = tile.template load<Reuse::none>(x);
  Floats<2> own{};  // count and sum
  float own_squares = 0.0F;
  const auto means = generate<kMomentPacks>([&](int k) {
    const float sum = fold<kPackSize<T>>(Plus{}, values[k]);
    const float mean = tile.mean(k, sum);
    own = {own[0] + tile.count(k), own[1] + sum};
    own_squares += tile.sum(k, [&](float squares, int i) {
      return fmaf(values[k][i] - mean, values[k][i] - mean, squares);
    });
    return mean;
  });
  Team team;
  const auto sums = team.reduce(Plus{}, own);
  const float mean = sums[1] / sums[0];
#pragma unroll
  for (int k = 0; k < kMomentPacks; ++k)
    own_squares = fmaf(tile.count(k) * (means[k] - mean), means[k] - mean, own_squares);
  const auto squares = team.reduce(Plus{}, Floats<1>{own_squares});
  if (tile.exists && threadIdx.x == 0) partials[team_index()] = {sums[0], sums[1], squares[0]};
}

struct ColumnMoments {
  static constexpr int kRound = 32;

  __device__ static Moments of(Size /*channel*/, int count, const auto& x) {
    const auto values = generate<kRound>([&](int k) { return x[k][0]; });
    const float sum = fold<kRound>(Plus{}, values);
    const float mean = sum / static_cast<float>(count);
    Floats<4> squares{};
#pragma unroll
    for (int k = 0; k < kRound; ++k) {
      if (k < count) squares[k % 4] = fmaf(values[k] - mean, values[k] - mean, squares[k % 4]);
    }
    return {static_cast<float>(count), sum, fold<4>(Plus{}, squares)};
  }

  __device__ static Moments merged(const Moments& a, const Moments& b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const float count = a.count + b.count;
    const float shift = b.sum * flushing_inverse(b.count) - a.sum * flushing_inverse(a.count);
    const float weight = a.count * b.count * flushing_inverse(count);
    return {count, a.sum + b.sum, fmaf(weight * shift, shift, a.squares + b.squares)};
  }
};

__global__ void __launch_bounds__(kPlaneThreads)
    merge_moments_kernel(Tiling tiling, const Moments* partials, View<float> means,
                         View<float> variances) {
  Team team;
  const auto average = [&](auto term) {
    return merge_tiles(team, tiling, partials,
                       [&](Moments tile) { return Floats<1>{term(tile)}; })[0] /
           tiling.values_of_channel();
  };
  const float mean = average([](Moments tile) { return tile.sum; });
  const float variance = average([&](Moments tile) {
    const float shift = tile.sum / tile.count - mean;
    return fmaf(tile.count * shift, shift, tile.squares);
  });
  if (team_index() >= tiling.channels || threadIdx.x != 0) return;
  means[team_index()] = mean;
  variances[team_index()] = variance;
}

struct Statistics {
  View<const float> mean, variance;
  float eps;

  __device__ float rstd(Size channel) const { return rsqrtf(variance[channel] + eps); }
};

template <class T>
__device__ float entry(View<const T> view, Size channel, float when_absent) {
  return view ? static_cast<float>(view[channel]) : when_absent;
}

template <class T>
struct Normalise {
  static constexpr int kInFlight = 4;

  View<const T> x, gamma, beta;
  Statistics statistics;

  struct Factors {
    float mean, gain, bias;
  };
  __device__ Factors factors(Size channel) const {
    return {statistics.mean[channel], statistics.rstd(channel) * entry(gamma, channel, 1.0F),
            entry(beta, channel, kNothing)};
  }

  template <class Place>
  __device__ auto operator()(const Place& place, const auto& find_factors) const {
    const auto values = place.load(x);
    const auto all = find_factors();
    return generate<Place::N>([&](int i) {
      const Factors own = all[i];
      return fmaf(values[i] - own.mean, own.gain, own.bias);
    });
  }
};

// The sums of dy·z and of dy, in that order.
using GradientSums = Floats<2>;

template <class T, bool Aligned>
__global__ void __launch_bounds__(kPlaneThreads)
    gradient_sums_kernel(Tiling tiling, View<const T> x, View<const T> dy, Statistics statistics,
                         GradientSums* partials) {
  const Tile<T, kGradientPacks, Aligned> tile(tiling);
  const auto values = tile.load(x);
  const auto upstream = tile.load(dy);
  // A channel with no values has no statistics either.
  const float mean = tile.count(0) > 0 ? statistics.mean[tile.channel] : 0.0F;
  const float rstd = tile.count(0) > 0 ? statistics.rstd(tile.channel) : 0.0F;
  GradientSums own{};
#pragma unroll
  for (int k = 0; k < kGradientPacks; ++k) {
    own[0] += tile.sum(k, [&](float sum, int i) {
      return fmaf(upstream[k][i], (values[k][i] - mean) * rstd, sum);
    });
    own[1] += fold<kPackSize<T>>(Plus{}, upstream[k]);
  }
  const GradientSums sums = Team().reduce(Plus{}, own);
  if (tile.exists && threadIdx.x == 0) partials[team_index()] = sums;
}

struct ColumnGradientSums {
  static constexpr int kRound = 16;

  Statistics statistics;

  __device__ GradientSums of(Size channel, int count, const auto& x, const auto& dy) const {
    const float mean = statistics.mean[channel];
    const float rstd = statistics.rstd(channel);
    const auto upstream = generate<kRound>([&](int k) { return dy[k][0]; });
    Floats<4> products{};
#pragma unroll
    for (int k = 0; k < kRound; ++k) {
      if (k < count) products[k % 4] = fmaf(upstream[k], (x[k][0] - mean) * rstd, products[k % 4]);
    }
    return {fold<4>(Plus{}, products), fold<kRound>(Plus{}, upstream)};
  }

  __device__ static GradientSums merged(const GradientSums& a, const GradientSums& b) {
    return {a[0] + b[0], a[1] + b[1]};
  }
};

__global__ void __launch_bounds__(kPlaneThreads)
    merge_gradient_sums_kernel(Tiling tiling, const GradientSums* partials, GradientSums* means,
                               View<float> dgamma, View<float> dbeta, bool accumulate) {
  Team team;
  const GradientSums sums =
      merge_tiles(team, tiling, partials, [](GradientSums tile) { return tile; });
  const Size channel = team_index();
  if (channel >= tiling.channels || threadIdx.x != 0) return;
  means[channel] = {sums[0] / tiling.values_of_channel(), sums[1] / tiling.values_of_channel()};
  if (dgamma) dgamma[channel] = sums[0] + (accumulate ? dgamma[channel] : kNothing);
  if (dbeta) dbeta[channel] = sums[1] + (accumulate ? dbeta[channel] : kNothing);
}

template <class T>
struct InputGradient {
  static constexpr int kInFlight = 2;

  View<const T> x, gamma, dy, dx;
  Statistics statistics;
  const GradientSums* means;  // null when the statistics are frozen
  bool accumulate;

  struct Factors {
    float mean, slope, shift, gain;
  };
  __device__ Factors factors(Size channel) const {
    const float rstd = statistics.rstd(channel);
    const GradientSums own = means != nullptr ? means[channel] : GradientSums{};
    return {statistics.mean[channel], rstd * own[0], own[1], rstd * entry(gamma, channel, 1.0F)};
  }

  template <class Place>
  __device__ auto operator()(const Place& place, const auto& find_factors) const {
    const auto values = place.load(x, means != nullptr);
    const auto upstream = place.load(dy);
    const auto old = place.load(dx, accumulate, kNothing);
    const auto all = find_factors();
    return generate<Place::N>([&](int i) {
      const Factors own = all[i];
      return fmaf(fmaf(own.mean - values[i], own.slope, upstream[i] - own.shift), own.gain, old[i]);
    });
  }
};

Tiling tiling_of(const Tensor& x, int held) {
  return {x, held, ColumnTiling::suits(x) ? ColumnTiling::tiles_of(x) : 0};
}

template <class Partial>
Partial* claim(Call& call, Size count) {
  return reinterpret_cast<Partial*>(call.scratch(count * (sizeof(Partial) / sizeof(float))));
}

constexpr Rule kF32{.type = Type::f32};

Statistics statistics_of(Call& call, const auto& args, Size channels) {
  return {call.input("mean", args.mean, {channels}, kF32),
          call.input("variance", args.variance, {channels}, kF32), validated_eps(args.eps)};
}

void batch_norm_stats(const kassay_batch_norm_stats_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny, kAny});
  const Tiling tiling = tiling_of(x, kMomentPacks);
  const Tensor mean = call.output("mean", args.mean, {tiling.channels}, kF32);
  const Tensor variance = call.output("variance", args.variance, {tiling.channels}, kF32);
  auto* const partials = claim<Moments>(call, tiling.channels * tiling.tiles);
  if (!call.ready()) return;
  with_storage(call, [&]<class T>() {
    if (ColumnTiling::suits(x)) {
      const ColumnTiling columns(x);
      return call.launch(column_tiles_kernel<ColumnMoments, Moments, T>, columns.launch(), columns,
                         {}, partials, x);
    }
    call.launch(
        in_whole_packs({x}, kPackBytes) ? moments_kernel<T, true> : moments_kernel<T, false>,
        tiling.over_tiles, tiling, x, partials);
  });
  call.launch(merge_moments_kernel, tiling.over_channels, tiling, partials, mean, variance);
}

void batch_norm(const kassay_batch_norm_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny, kAny});
  const Size channels = x.shape[1];
  const Statistics statistics = statistics_of(call, args, channels);
  const Tensor gamma = call.input("gamma", args.gamma, {channels}, {.optional = true});
  const Tensor beta = call.input("beta", args.beta, {channels}, {.optional = true});
  const Tensor y = call.output("y", args.y, {x.shape[0], channels, x.cols}, {.over = {&x}});
  if (call.ready()) run_images<Normalise>(call, {y, x}, x, gamma, beta, statistics);
}

void batch_norm_backward(const kassay_batch_norm_backward_args& args, Call& call) {
  constexpr Rule kOptionalF32{.type = Type::f32, .optional = true};
  const Tensor x = call.input("x", args.x, {kAny, kAny, kAny});
  const Tiling tiling = tiling_of(x, kGradientPacks);
  const Shape image{tiling.batch, tiling.channels, tiling.pixels};
  const Statistics statistics = statistics_of(call, args, tiling.channels);
  const Tensor gamma = call.input("gamma", args.gamma, {tiling.channels}, {.optional = true});
  const Tensor dy = call.input("dy", args.dy, image);
  const Tensor dx = call.output("dx", args.dx, image, {.optional = true, .over = {&dy}});
  const Tensor dgamma = call.output("dgamma", args.dgamma, {tiling.channels}, kOptionalF32);
  const Tensor dbeta = call.output("dbeta", args.dbeta, {tiling.channels}, kOptionalF32);
  const bool frozen = args.frozen != 0;
  const bool accumulate = args.accumulate != 0;
  auto* const partials = claim<GradientSums>(call, tiling.channels * tiling.tiles);
  auto* const means = claim<GradientSums>(call, tiling.channels);
  if (!call.ready()) return;

  if (dgamma.present || dbeta.present || !frozen) {
    with_storage(call, [&]<class T>() {
      if (ColumnTiling::suits(x)) {
        const ColumnTiling columns(x);
        return call.launch(column_tiles_kernel<ColumnGradientSums, GradientSums, T, T>,
                           columns.launch(), columns, {statistics}, partials, x, dy);
      }
      call.launch(in_whole_packs({x, dy}, kPackBytes) ? gradient_sums_kernel<T, true>
                                                      : gradient_sums_kernel<T, false>,
                  tiling.over_tiles, tiling, x, dy, statistics, partials);
    });
    call.launch(merge_gradient_sums_kernel, tiling.over_channels, tiling, partials, means, dgamma,
                dbeta, accumulate);
  }
  run_images<InputGradient>(call, {dx, x, dy}, x, gamma, dy, dx, statistics,
                            frozen ? nullptr : means, accumulate);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(batch_norm_stats)
KASSAY_EXPORT(batch_norm)
KASSAY_EXPORT(batch_norm_backward)
