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

// Blocks for `teams`, each of enough threads for `items`, up to a whole block.
inline Launch launch_of_teams(Size teams, Size items) {
  const unsigned team =
      std::bit_ceil(static_cast<unsigned>(std::clamp<Size>(items, 1, kPlaneThreads)));
  return {ceil_div(teams, kPlaneThreads / team), team, kPlaneThreads / team};
}

__device__ inline Size team_index() { return Size{blockIdx.x} * blockDim.y + threadIdx.y; }

struct Planes {
  explicit Planes(const Tensor& x)
      : batch(x.shape[0]),
        channels(x.shape[1]),
        pixels(x.cols),
        packs(std::max<Size>(ceil_div(pixels * x.element_bytes, kPackBytes), 1)),
        by_packs(packs),
        by_channels(channels) {}

  Size batch, channels, pixels;
  Size packs;  // to a plane
  Divisor by_packs, by_channels;
};

// Tiles in which a thread holds `held` packs; or that many of another kind, only to merge them.
struct Tiling : Planes {
  Tiling(const Tensor& x, int held, Size other_tiles)
      : Planes(x),
        tiles(other_tiles > 0 ? other_tiles
                              : std::max<Size>(ceil_div(batch * packs, kPlaneThreads * held), 1)),
        by_tiles(tiles),
        over_tiles(launch_of_teams(channels * tiles, ceil_div(batch * packs, held))),
        over_channels(launch_of_teams(channels, tiles)),
        step_images(static_cast<int>(over_tiles.threads_x / packs)),
        step_packs(static_cast<int>(over_tiles.threads_x % packs)),
        last_count(static_cast<int>(pixels - (packs - 1) * (kPackBytes / x.element_bytes))),
        last_inverse(1.0F / static_cast<float>(std::max(last_count, 1))) {}

  __device__ float values_of_channel() const { return static_cast<float>(batch * pixels); }

  Size tiles;  // to a channel
  Divisor by_tiles;
  Launch over_tiles, over_channels;
  int step_images, step_packs;  // from one of a thread's packs to its next
  int last_count;               // of elements in a plane's last pack
  float last_inverse;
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
template <class T, int Packs, bool Aligned>
class Tile {
 public:
  __device__ explicit Tile(const Tiling& tiling) : tiling_(tiling) {
    const Divisor::Result tile = tiling.by_tiles.divide(team_index());
    channel = tile.quotient;
    exists = channel < tiling.channels;
    first_ = tiling.by_packs.divide(tile.remainder * Packs * blockDim.x + threadIdx.x);
    // Distances beyond the tile's length all act alike, so they fit 32 bits.
    constexpr int kFar = 2 * Packs * kPlaneThreads;
    const int packs = pack_count<kFar>(tiling.packs);
    int packs_left = pack_count<kFar>(tiling.packs - first_.remainder);
    int images_left =
        exists && tiling.pixels > 0 ? pack_count<kFar>(tiling.batch - first_.quotient) : 0;
#pragma unroll
    for (int k = 0; k < Packs; ++k) {
      counts_[k] = images_left <= 0 ? 0 : !Aligned && packs_left == 1 ? tiling.last_count : N;
      packs_left -= tiling.step_packs;
      wraps_[k] = packs_left <= 0;
      if (wraps_[k]) packs_left += packs;
      images_left -= tiling.step_images + wraps_[k];
    }
  }

  template <Reuse Expected = Reuse::possible>
  __device__ auto load(View<const T> view) const {
    const Size image = tiling_.channels * view.stride;
    const Size step = tiling_.step_images * image + tiling_.step_packs * N;
    const Size wrapping_step = step + image - tiling_.packs * N;
    const T* from = view.at(first_.quotient * tiling_.channels + channel, first_.remainder * N);
    return generate<Packs>([&](int k) {
      const Pack<T, N, Aligned, Expected> pack(from, counts_[k]);
      from = anchored(from + (wraps_[k] ? wrapping_step : step));
      return pack;
    });
  }

  // The elements that exist in the thread's k-th pack. The others load as zeros.
  __device__ int count(int k) const { return counts_[k]; }
  __device__ float mean(int k, float sum) const {
    return sum * (Aligned || counts_[k] == N ? 1.0F / N : tiling_.last_inverse);
  }

  // The last sum = step(sum, i), over those elements. The step must add nothing for a whole pack of
  // zeros.
  template <class Step>
  __device__ float sum(int k, Step step) const {
    const Positions<T> live{counts_[k]};
    float sum = 0.0F;
#pragma unroll
    for (int i = 0; i < N; ++i) sum = Aligned || live.has(i) ? step(sum, i) : sum;
    return sum;
  }

  Size channel;
  bool exists;

 private:
  static constexpr int N = kPackSize<T>;

  const Tiling& tiling_;
  Divisor::Result first_;  // the image and the pack of its plane
  Array<int, Packs> counts_;
  Array<bool, Packs> wraps_;  // the next pack lies one image farther than the step says
};

// Gives a channel's team the sums of terms(partials) over its tiles. The whole block calls it
// together.
template <class Partial, class Terms>
__device__ auto merge_tiles(Team& team, const Tiling& tiling, const Partial* partials,
                            Terms terms) {
  decltype(terms(*partials)) sums{};
  const Size tiles = team_index() < tiling.channels ? tiling.tiles : 0;
  for (Size tile = threadIdx.x; tile < tiles; tile += blockDim.x) {
    const auto own = terms(partials[team_index() * tiling.tiles + tile]);
#pragma unroll
    for (int i = 0; i < sizeof sums / sizeof(float); ++i) sums[i] += own[i];
  }
  return team.reduce(Plus{}, sums);
}

// A thread for each pack, which op(place, find_factors) gives. Once its loads are on their way, it
// calls the second for the op.factors() of each element's channel.
template <class Op, class T, bool Aligned>
__global__ void __launch_bounds__(kPlaneThreads)
    plane_kernel(Op op, Planes planes, Size first_pack, View<T> out) {
  const Divisor::Result at =
      planes.by_packs.divide(first_pack + Size{blockIdx.x} * kPlaneThreads + threadIdx.x);
  const Place<T, Aligned> place(planes, at.quotient, at.remainder,
                                at.quotient < planes.batch * planes.channels);
  const Size channel = planes.by_channels.divide(place.plane).remainder;
  store_pack<Aligned, kPackSize<T>>(
      out.at(place.plane, place.col),
      op(place,
         [&] { return generate<kPackSize<T>>([own = op.factors(channel)](int) { return own; }); }),
      place.count, place.col > 0);
}

// `packed` lists the operands that are read or written in packs; the first is the output.
template <class T, class Op>
void run_planes(const Call& call, const Op& op, std::initializer_list<Tensor> packed,
                Size first_plane) {
  const Tensor& out = *packed.begin();
  const Planes planes(out);
  call.launch(
      in_whole_packs(packed, kPackBytes) ? plane_kernel<Op, T, true> : plane_kernel<Op, T, false>,
      {ceil_div((out.rows - first_plane) * planes.packs, kPlaneThreads), kPlaneThreads}, op, planes,
      first_plane * planes.packs, out);
}

}  // namespace kassay::cuda
