// The two ways in which batch norm walks a [batch, channels, pixels] tensor. Each plane of `pixels`
// is cut into packs, the last possibly short.
//
// Sums go by tiles. A channel's packs, plane after plane, are dealt out to teams, which each write
// a few partial results; a second kernel gives each channel a team to merge them. The order depends
// on batch and pixels alone. Element-by-element passes go in memory order.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/common/team.cuh"

namespace kassay::cuda {

inline constexpr int kPlaneThreads = 256;
inline constexpr int kTilePacks = 4;  // that a thread holds

// Blocks for `teams`, each of enough threads for `items`, up to a whole block.
inline Launch launch_of_teams(Size teams, Size items) {
  const unsigned team =
      std::bit_ceil(static_cast<unsigned>(std::clamp<Size>(items, 1, kPlaneThreads)));
  return {ceil_div(teams, kPlaneThreads / team), team, kPlaneThreads / team};
}

__device__ inline Size team_index() { return Size{blockIdx.x} * blockDim.y + threadIdx.y; }

struct Planes {
  explicit Planes(const Operand& x)
      : batch(x.shape[0]),
        channels(x.shape[1]),
        pixels(x.cols),
        packs(ceil_div(pixels * x.element_bytes, kPackBytes)),
        tiles(std::max<Size>(ceil_div(batch * packs, kPlaneThreads * kTilePacks), 1)),
        by_packs(std::max<Size>(packs, 1)),
        by_tiles(tiles),
        by_channels(channels) {}

  Launch over_tiles() const {
    return launch_of_teams(channels * tiles, ceil_div(batch * packs, kTilePacks));
  }
  Launch over_channels() const { return launch_of_teams(channels, tiles); }
  Launch over_packs() const {
    return {ceil_div(batch * channels * packs, kPlaneThreads), kPlaneThreads};
  }
  __host__ __device__ float values_of_channel() const { return static_cast<float>(batch * pixels); }

  Size batch, channels, pixels;
  Size packs;  // to a plane
  Size tiles;  // to a channel
  Divisor by_packs, by_tiles, by_channels;
};

// One pack's place.
template <class T, bool Aligned>
struct Place {
  static constexpr int N = kPackSize<T>;

  __device__ Place(const Planes& planes, Size plane, Size pack, bool exists)
      : plane(plane),
        col(pack * N),
        count(!exists   ? 0
              : Aligned ? N
                        : pack_count<N>(planes.pixels - col)) {}

  __device__ auto load(View<const T> view, bool wanted = true, float fill = 0.0F) const {
    return Pack<T, N, Aligned>(view.at(plane, col), wanted ? count : 0, fill);
  }

  Size plane, col;
  int count;
};

// A team's tile: thread t holds its packs t, t + team, ... A team past the last has an empty one.
template <class T, bool Aligned>
class Tile {
 public:
  __device__ explicit Tile(const Planes& planes)
      : Tile(planes, planes.by_tiles.divide(team_index())) {}

  __device__ auto load(View<const T> view) const {
    return generate<kTilePacks>([&](int k) { return places_[k].load(view); });
  }

  // The thread's sum of term(k, i) over the elements i of its packs k.
  template <class Term>
  __device__ float own_sum(Term term) const {
    float sum = 0.0F;
#pragma unroll
    for (int k = 0; k < kTilePacks; ++k) {
      const int count = places_[k].count;
      const auto terms =
          generate<kPackSize<T>>([&](int i) { return Aligned || i < count ? term(k, i) : 0.0F; });
      if (count > 0) sum += fold<kPackSize<T>>(Plus{}, terms);
    }
    return sum;
  }

  const Size channel;
  const bool exists;

 private:
  __device__ Tile(const Planes& planes, Divisor::Result tile)
      : channel(tile.quotient),
        exists(channel < planes.channels),
        places_(generate<kTilePacks>([&](int k) {
          const Divisor::Result at =
              planes.by_packs.divide((tile.remainder * kTilePacks + k) * blockDim.x + threadIdx.x);
          return Place<T, Aligned>(
              planes, at.quotient * planes.channels + tile.quotient, at.remainder,
              tile.quotient < planes.channels && planes.pixels > 0 && at.quotient < planes.batch);
        })) {}

  Array<Place<T, Aligned>, kTilePacks> places_;
};

// Gives a channel's team the sums of terms(partials) over its tiles. The whole block calls it
// together.
template <class Partial, class Terms>
__device__ auto merge_tiles(Team& team, const Planes& planes, const Partial* partials,
                            Terms terms) {
  decltype(terms(*partials)) sums{};
  const Size tiles = team_index() < planes.channels ? planes.tiles : 0;
  for (Size tile = threadIdx.x; tile < tiles; tile += blockDim.x) {
    const auto own = terms(partials[team_index() * planes.tiles + tile]);
#pragma unroll
    for (int i = 0; i < sizeof sums / sizeof(float); ++i) sums[i] += own[i];
  }
  return team.reduce(Plus{}, sums);
}

// out = op(place, channel) for each pack, with a thread for each.
template <class Op, class T, bool Aligned>
__global__ void __launch_bounds__(kPlaneThreads) plane_kernel(Op op, Planes planes, View<T> out) {
  const Divisor::Result at = planes.by_packs.divide(Size{blockIdx.x} * kPlaneThreads + threadIdx.x);
  const Place<T, Aligned> place(planes, at.quotient, at.remainder,
                                at.quotient < planes.batch * planes.channels);
  store_pack<Aligned, kPackSize<T>>(out.at(place.plane, place.col),
                                    op(place, planes.by_channels.divide(place.plane).remainder),
                                    place.count, place.col > 0);
}

// `packed` lists the operands that are read or written in packs; the first is the output.
template <template <class> class Op, class... Fields>
void run_planes(const Call& call, std::initializer_list<Operand> packed, const Fields&... fields) {
  const Planes planes(*packed.begin());
  with_storage(call, [&]<class T>() {
    call.launch(in_whole_packs(packed, kPackBytes) ? plane_kernel<Op<T>, T, true>
                                                   : plane_kernel<Op<T>, T, false>,
                planes.over_packs(), Op<T>{fields...}, planes, *packed.begin());
  });
}

}  // namespace kassay::cuda
