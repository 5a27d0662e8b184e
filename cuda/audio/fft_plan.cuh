// Chooses the radices of a tile's passes, lays the tile out in shared memory, and sizes its launch.
// The radices depend on the length alone, so a row has the same bits in any batch.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "cuda/audio/fft_tile.cuh"
#include "cuda/common/large_shared.hpp"

namespace kassay::cuda {

using RadixList = std::span<const int>;  // descending

inline constexpr int kHighestRadix = 27;
inline constexpr int kLongestStaged = 127;
inline constexpr int kStagedRows = 16;  // that a thread copies

// Ranks orders of equally many radices. A `direct` plan's end passes run along rows in global
// memory. The weights come from the times of 1200 plans of 80 lengths on an H200.
inline double cost_of(int n, const std::vector<int>& radices, bool direct) {
  constexpr int kSector = 8;  // floats
  // A high first radix keeps many loads in flight, and stores should fill sectors.
  double cost = 0.43 / radices.front();
  if (direct) cost += 0.09 / std::gcd(n / radices.back(), kSector);
  if (direct && radices.size() == 3) {
    // The middle is the place for a low radix, though each thread then takes several butterflies.
    const int highest = std::ranges::max(radices);
    for (const int radix : radices) cost += 0.008 * static_cast<double>(ceil_div(highest, radix));
    return radices[1] > 2 ? cost - 0.28 / radices[1] : cost;
  }
  // Otherwise radices should be alike. Of two, the higher goes last if it is odd.
  for (const int radix : radices) cost += 1.0 / radix;
  const bool odd_first = radices.size() == 2 && radices[0] % 2 != 0 && radices[0] > radices[1];
  return direct && odd_first ? cost + 0.05 : cost;
}

// visit() for each way to complete `chosen` with `more` radices whose product is `rest`.
template <class Visit>
void for_each_order(RadixList allowed, int rest, int more, std::vector<int>& chosen,
                    const Visit& visit) {
  if (more == 0) return visit();
  int most_after = 1;
  for (int count = 1; count < more; ++count) most_after *= allowed.front();
  for (const int radix : allowed) {
    if (radix * most_after < rest) break;
    if (more == 1 ? radix != rest : rest % radix != 0) continue;
    chosen.push_back(radix);
    for_each_order(allowed, rest / radix, more - 1, chosen, visit);
    chosen.pop_back();
  }
}

// As few as will do, from `least` on. There must be some.
inline std::vector<int> radices_of(int n, int least, bool direct, RadixList allowed) {
  if (n == 1) return {1};
  std::vector<int> best;
  std::vector<int> chosen;
  double least_cost = kInfinity;
  for (int count = least; best.empty(); ++count) {
    for_each_order(allowed, n, count, chosen, [&] {
      const double cost = cost_of(n, chosen, direct);
      if (cost < least_cost) best = chosen, least_cost = cost;
    });
  }
  return best;
}

// In shared memory, at most: a line has one spare point.
inline Size bytes_of_transform(Size n) { return (n + kHighestRadix) * Size{sizeof(Complex)}; }

inline bool fits_a_block(Size n) {
  constexpr Size kOnAnyGpu = 6000;
  return n <= kOnAnyGpu || bytes_of_transform(n) <= most_shared_bytes();
}

struct PlannedTile {
  Tile tile;
  Launch shape;
};

// For a tile whose ends and width are known.
inline PlannedTile lay_out(Tile tile, const std::vector<int>& radices, Size rows) {
  const int n = tile.points.value();
  const bool staged = tile.staged > 0;
  // A staged row is one line.
  const int cuts = staged ? 1 : radices[0];
  const int odd_span = (n / radices[0]) | 1;
  tile.by_width = Divisor32(tile.width);
  tile.lines = Divisor32(tile.width * cuts);
  tile.line_pitch = staged ? (radices[0] * odd_span) | 1 : odd_span;
  // Where threads lie across the transforms, neighbouring lines are of neighbouring transforms.
  tile.transform_pitch = tile.line_pitch * (tile.in_parts ? 1 : cuts);
  tile.count = static_cast<int>(radices.size());
  for (int index = 0, length = n; index < tile.count; length /= radices[index++]) {
    const int radix = radices[index];
    tile.passes[index] = {.radix = Divisor32(radix),
                          .span = Divisor32(length / radix),
                          .pitch = length / radix,
                          .group_pitch = index == 1 ? odd_span : length,
                          .butterflies = tile.width * n / radix,
                          .half_turns = Fraction(0.5 * length * tile.columns)};
  }
  tile.passes[0].pitch = odd_span * (tile.in_parts ? tile.width : 1);
  tile.last = tile.passes[tile.count - 1];
  tile.last.span = Divisor32(n / radices.back());
  // Shorter transforms measured no faster for it.
  if (n > (staged ? 32 : 600))
    tile.ahead = static_cast<int>(ceil_div(kPointsAhead, tile.width * n));
  const Size tiles = ceil_div(tile.transforms, tile.width);
  tile.tiles_in_row = Divisor32(tile.in_parts ? tiles : 1);
  const Size bytes = tile.lines.value() * tile.line_pitch * Size{sizeof(Complex)};

  // Few enough threads that registers allow several blocks if shared memory does, and rounds of the
  // highest radix that are even.
  constexpr Size kReserved = 1024;  // bytes, for each block
  const Size blocks =
      std::clamp<Size>(most_shared_bytes() / (bytes + kReserved), 1, tile.in_parts ? 3 : 2);
  const Size most_warps = kMostTileThreads / kWarp / blocks;
  const Size needed = ceil_div(tile.width * n / std::ranges::max(radices), kWarp);
  const Size warps =
      staged ? ceil_div(tile.staged * n, kWarp) : ceil_div(needed, ceil_div(needed, most_warps));
  return {tile,
          {tile.in_parts ? rows * tiles : tiles, static_cast<unsigned>(warps * kWarp), 1,
           static_cast<std::size_t>(bytes)}};
}

// Each transform is a row.
inline PlannedTile plan_rows(RadixList allowed, Size rows, int n, const TileEnd& source,
                             const TileEnd& target, bool may_stage) {
  Tile tile{.source = source, .target = target, .transforms = rows, .points = Divisor32(n)};
  const bool staged = may_stage && n <= kLongestStaged;
  const std::vector<int> radices = radices_of(n, staged ? 1 : 2, !staged, allowed);
  if (staged) {
    const int least_threads = n <= 32 ? 112 : 50;  // as measured
    tile.staged = static_cast<int>(ceil_div(least_threads, n));
    tile.width = tile.staged * kStagedRows;
  } else {
    // Where rows share sectors, the smallest blocks measured fastest.
    const int threads = n % 8 == 0 ? 128 : 32;
    tile.width =
        static_cast<int>(std::clamp<Size>(threads * std::ranges::max(radices) / n, 1, rows));
  }
  return lay_out(tile, radices, rows);
}

// Each row has `transforms` of n points. They are its columns if `twiddled`.
inline PlannedTile plan_parts(RadixList allowed, Size rows, int transforms, int n, bool twiddled,
                              const TileEnd& source, const TileEnd& target) {
  int width = 16;
  while (width > 1 && width * bytes_of_transform(n) > most_shared_bytes()) width /= 2;
  return lay_out({.source = source,
                  .target = target,
                  .transforms = transforms,
                  .in_parts = true,
                  .columns = twiddled ? transforms : 1,
                  .width = width,
                  .points = Divisor32(n)},
                 radices_of(n, 2, false, allowed), rows);
}

inline TileEnd stepping(TileEnd end, int transform_step, int point_step) {
  end.transform_step = transform_step;
  end.point_step = point_step;
  return end;
}

// Each row is a matrix of `height` × `width`.
inline PlannedTile plan_columns(RadixList allowed, Size rows, int height, int width,
                                const TileEnd& source, const TileEnd& target) {
  return plan_parts(allowed, rows, width, height, true, stepping(source, 1, width),
                    stepping(target, 1, width));
}

// Rows of n floats in each of two planes of the workspace.
inline Planes<float> scratch_planes(Call& call, Size rows, Size n) {
  Planes<float> planes;
  planes.re.data = call.scratch(rows * n);
  planes.im.data = call.scratch(rows * n);
  planes.re.stride = planes.im.stride = n;
  return planes;
}

}  // namespace kassay::cuda
