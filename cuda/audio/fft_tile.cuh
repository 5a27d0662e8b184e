// A block's tile of transforms, all of one length, which is planned at run time. The passes
// decimate in frequency, in place in shared memory. The first reads global memory and the last
// writes it, which undoes the reversal of the digits.
//
// The first pass cuts each transform into lines, which the others transform alone. Lines are an odd
// pitch apart, and in the middle passes neighbouring threads take neighbouring lines. So they meet
// different banks whatever the radices are. fft_plan.cuh makes the plan.
#pragma once

#include "cuda/audio/framing.cuh"
#include "cuda/audio/teams.cuh"
#include "cuda/common/divisor32.cuh"
#include "cuda/common/opaque.cuh"

namespace kassay::cuda {

inline constexpr int kMostTileThreads = 768;  // which leaves each 80 registers
inline constexpr int kMostTilePasses = 6;

// Where a tile's transforms are read or written.
struct TileEnd {
  Planes<float> planes;
  // Within a row, from one transform to the next and from one point to the next.
  int transform_step = 0, point_step = 1;
  // In a convolution, a row ends at `length`. Weights multiply what is read, and the conjugate of
  // what is written.
  const float* weights_re = nullptr;
  const float* weights_im = nullptr;
  int length = 0;
};

struct TilePass {
  Divisor32 radix;
  Divisor32 span;       // between the points of a butterfly
  int pitch = 0;        // the same in shared memory
  int group_pitch = 0;  // within a line, between the parts that earlier passes have cut
  int butterflies = 0;  // of the tile
  Fraction half_turns;  // of the pass's first root
};

struct Tile {
  TileEnd source, target;
  Size transforms = 0;  // the rows, or those of one row if it is in parts
  bool in_parts = false;
  Divisor32 tiles_in_row;
  // Above 1, the transforms are the columns of a row that is laid out as a matrix, and the twiddles
  // are those of the whole row. A tile's width is then a power of two.
  int columns = 1;
  int width = 0;  // transforms
  Divisor32 points, lines, by_width;
  int transform_pitch = 0, line_pitch = 0;
  // Short rows are copied in and out whole, this many at a time, since the neighbours of a
  // butterfly would not fill a sector. 0 for others.
  int staged = 0;
  int ahead = 0;  // tiles, from a block's own to the one that it has L2 fetch; 0 for none
  int count = 0;
  TilePass passes[kMostTilePasses]{};
  TilePass last;

  // Where a transform holds the result k after `done` passes. Each digit of k, from the lowest,
  // counts the spans of one pass.
  __device__ int place_of(int k, int done) const {
    int place = 0;
#pragma unroll 1
    for (int index = 0; index < done; ++index) {
      const auto [higher, digit] = passes[index].radix.divide<int>(k);
      place += digit * passes[index].pitch;
      k = higher;
    }
    return place;
  }
};

// One butterfly's points at an end of the tile.
template <bool Weighted>
class EndAccess {
 public:
  __device__ EndAccess(const TileEnd& end, Size row, int transform, int k, int span)
      : end_(end),
        first_(transform * end.transform_step + k * end.point_step),
        step_(opaque(span * end.point_step)),
        re_(anchored(end.planes.re.at(row, first_))),
        im_(anchored(end.planes.im.at(row, first_))) {}

  template <int R>
  __device__ Points<R> load() const {
    if (!is_weighted()) return generate<R>([&](int r) { return at(re_, im_, r); });
    const auto x = generate<R>([&](int r) { return has(r) ? at(re_, im_, r) : Complex{}; });
    return generate<R>([&](int r) { return x[r] * weight(r); });
  }

  template <int R>
  __device__ void store(Points<R> x) const {
    if (is_weighted()) x = generate<R>([&](int r) { return conjugate(x[r]) * weight(r); });
#pragma unroll
    for (int r = 0; r < R; ++r) put(r, x[r]);
  }

  __device__ void prefetch() const {
    cuda::prefetch(re_);
    cuda::prefetch(im_);
  }

  __device__ Complex get(int r) const { return at(re_, im_, r); }
  __device__ void put(int r, Complex z) const {
    if (has(r)) re_[Size{r} * step_] = z.re;
    if (has(r)) im_[Size{r} * step_] = z.im;
  }

 private:
  __device__ bool is_weighted() const { return Weighted && end_.weights_re != nullptr; }
  __device__ bool has(int r) const { return !Weighted || first_ + r * step_ < end_.length; }
  __device__ Complex at(const float* re, const float* im, int r) const {
    return {re[Size{r} * step_], im[Size{r} * step_]};
  }
  __device__ Complex weight(int r) const {
    return has(r) ? at(anchored(end_.weights_re + first_), anchored(end_.weights_im + first_), r)
                  : Complex{};
  }

  const TileEnd& end_;
  int first_, step_;
  float* re_;
  float* im_;
};

// Where a block's tile lies.
struct TileOrigin {
  Size row;
  int in_row;  // its first transform
  int live;    // transforms

  __device__ TileOrigin(const Tile& tile, int block) {
    const auto [whole, part] = tile.tiles_in_row.divide<int>(block);
    row = tile.in_parts ? whole : Size{whole} * tile.width;
    in_row = part * tile.width;
    live =
        static_cast<int>(min(tile.transforms - (tile.in_parts ? in_row : row), Size{tile.width}));
  }
};

// The passes of a tile. Those that go `Back` are the transposes, in the opposite order: from the
// conjugates of the results, where the passes leave them, they make those of the inverse transform.
template <bool Weighted, int... Radix>
class TilePasses {
 public:
  __device__ explicit TilePasses(const Tile& tile) : tile_(tile), origin_(tile, blockIdx.x) {}

  __device__ const TileOrigin& origin() const { return origin_; }

  template <bool Back = false>
  __device__ __forceinline__ void first() const {
    const int radix = tile_.passes[0].radix.value();
    (void)((radix == Radix && (first_pass<Radix, Back>(), true)) || ...);
  }

  template <bool Back = false>
  __device__ __forceinline__ void middle(const TilePass& pass) const {
    const int radix = pass.radix.value();
    (void)((radix == Radix && (middle_pass<Radix, Back>(pass), true)) || ...);
  }

  __device__ __forceinline__ void last() const {
    const int radix = tile_.last.radix.value();
    (void)((radix == Radix && (last_pass<Radix>(), true)) || ...);
  }

  // The last pass, a product with a row of `filter`, and that pass back. The filter's rows, a
  // power of two, repeat.
  __device__ __forceinline__ void turn(const TileEnd& filter, int filter_rows) const {
    const int radix = tile_.last.radix.value();
    (void)((radix == Radix && (turning_pass<Radix>(filter, filter_rows), true)) || ...);
  }

  // Where the last pass has run as a middle one, as it must if it has twiddles.
  template <bool Back = false>
  __device__ void copy_results() const {
    const TileEnd& end = Back ? tile_.source : tile_.target;
    at_end(end, tile_.last, [&](int transform, int k) {
      Complex* held = shared_points() + last_place(transform, k);
      const EndAccess<Weighted> points =
          access(origin_, end, transform, k, tile_.last.span.value());
#pragma unroll 8
      for (int r = 0; r < tile_.last.radix.value(); ++r) {
        if constexpr (Back) {
          held[r] = points.get(r);
        } else {
          points.put(r, held[r]);
        }
      }
    });
  }

  // A block waits for its rows before it starts, and few blocks fit. This keeps memory busy.
  __device__ void prefetch_later_tile() const {
    if (tile_.ahead == 0 || tile_.ahead >= gridDim.x - blockIdx.x) return;
    const TileOrigin later(tile_, blockIdx.x + tile_.ahead);
    const TileEnd& end = tile_.source;
    const bool across = end.transform_step == 1;
    const Divisor32 contiguous = across ? tile_.by_width : tile_.points;
    const int apart = across ? tile_.width : kWarp;  // a line of the cache at most
#pragma unroll 1
    for (int index = threadIdx.x * apart; index < tile_.width * tile_.points.value();
         index += blockDim.x * apart) {
      const auto [far, near] = contiguous.divide<int>(index);
      const int transform = across ? near : far;
      if (transform < later.live) access(later, end, transform, across ? far : near, 0).prefetch();
    }
  }

 private:
  template <int R, bool Back>
  __device__ __forceinline__ void first_pass() const {
    const TilePass& pass = tile_.passes[0];
    const TileEnd& end = Back ? tile_.target : tile_.source;
    at_end(end, pass, [&](int transform, int k) {
      const EndAccess<Weighted> points = access(origin_, end, transform, k, pass.span.value());
      const int place = transform * tile_.transform_pitch + k;
      const int pitch = opaque(pass.pitch);
      if constexpr (Back) {
        points.store(dft(twiddled(held<R>(place, pitch), roots<R>(pass, k, transform))));
      } else {
        hold(place, pitch, twiddled(dft(points.template load<R>()), roots<R>(pass, k, transform)));
      }
    });
  }

  template <int R, bool Back>
  __device__ __forceinline__ void middle_pass(const TilePass& pass) const {
#pragma unroll 1
    for (int butterfly = threadIdx.x; butterfly < pass.butterflies; butterfly += blockDim.x) {
      const auto [in_line, line] = tile_.lines.divide<int>(butterfly);
      const auto [group, k] = pass.span.divide<int>(in_line);
      const int pitch = opaque(pass.pitch);
      const int place = line * tile_.line_pitch + group * pass.group_pitch + k;
      const int transform = line & (tile_.width - 1);
      const Points<R> x = held<R>(place, pitch);
      if constexpr (Back) {
        hold(place, pitch, dft(twiddled(x, roots<R>(pass, k, transform))));
      } else if (const Points<R> y = dft(x); !Weighted && pass.span.value() * tile_.columns == 1) {
        hold(place, 1, y);  // the last pass of a staged row
      } else {
        hold(place, pitch, twiddled(y, roots<R>(pass, k, transform)));
      }
    }
  }

  template <int R>
  __device__ __forceinline__ void last_pass() const {
    at_end(tile_.target, tile_.last, [&](int transform, int k) {
      const Points<R> x = dft(held<R>(last_place(transform, k), 1));
      access(origin_, tile_.target, transform, k, tile_.last.span.value()).store(x);
    });
  }

  template <int R>
  __device__ __forceinline__ void turning_pass(const TileEnd& filter, int rows) const {
    at_end(filter, tile_.last, [&](int transform, int k) {
      const Size row = (origin_.row + transform) & (rows - 1);
      const Points<R> factors =
          EndAccess<false>(filter, row, 0, k, tile_.last.span.value()).load<R>();
      const int place = last_place(transform, k);
      const Points<R> x = dft(held<R>(place, 1));
      hold(place, 1, dft(generate<R>([&](int r) { return conjugate(x[r] * factors[r]); })));
    });
  }

  // visit(transform, k) for the thread's butterflies.
  template <class Visit>
  __device__ __forceinline__ void at_end(const TileEnd& end, const TilePass& pass,
                                         Visit visit) const {
    const bool across = end.transform_step == 1;
    const Divisor32 neighbours = across ? tile_.by_width : pass.span;
#pragma unroll 1
    for (int butterfly = threadIdx.x; butterfly < pass.butterflies; butterfly += blockDim.x) {
      const auto [far, near] = neighbours.divide<int>(butterfly);
      if ((across ? near : far) < origin_.live) visit(across ? near : far, across ? far : near);
    }
  }

  __device__ EndAccess<Weighted> access(const TileOrigin& origin, const TileEnd& end, int transform,
                                        int k, int span) const {
    return {end, origin.row + (tile_.in_parts ? 0 : transform), origin.in_row + transform, k, span};
  }

  __device__ int last_place(int transform, int k) const {
    return transform * tile_.transform_pitch + tile_.place_of(k, tile_.count - 1);
  }

  template <int R>
  __device__ Points<R> roots(const TilePass& pass, int k, int transform) const {
    const int in_row = tile_.columns > 1 ? k * tile_.columns + origin_.in_row + transform : k;
    return powers_of_root<R>(pass.half_turns.times(in_row));
  }

  template <int R>
  __device__ static Points<R> held(int place, int pitch) {
    return generate<R>([&](int r) { return shared_points()[place + r * pitch]; });
  }

  template <int R>
  __device__ static void hold(int place, int pitch, const Points<R>& x) {
#pragma unroll
    for (int r = 0; r < R; ++r) shared_points()[place + r * pitch] = x[r];
  }

  const Tile& tile_;
  TileOrigin origin_;
};

}  // namespace kassay::cuda
