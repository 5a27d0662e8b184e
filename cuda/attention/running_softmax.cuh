// The online softmax of a warp's rows. Weights are 2^(score − base), where a row's base is only
// moved once a score is well above it. What happens to a row depends on its own scores alone.
#pragma once

#include "cuda/common/panel.cuh"

namespace kassay::cuda {

// A weight is at most 2^8, which f16 holds.
inline constexpr float kHeadroom = 8;
// A sum of weights up to here has none that is near that.
inline constexpr float kSafeSum = 192;
// The base of a row that has seen no key. It is finite, so that a masked score gets the weight 0.
inline constexpr float kNoBase = -1e30F;

// The four lanes of a group share their rows.
template <class Combine>
__device__ float across_group(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(kAllLanes, value, 1));
  return combine(value, __shfl_xor_sync(kAllLanes, value, 2));
}

template <int Slabs>
struct RunningWeights {
  using PerRow = Array<Floats<2>, Slabs>;

  PerRow total{};  // of the lane's own columns
  PerRow base;

  __device__ RunningWeights() {
    for_each_row<Slabs>([&](int slab, int half) { base[slab][half] = kNoBase; });
  }

  // Turns scores into weights. False, with nothing counted, if some base might have to move: the
  // weights are summed anyway, so this needs no maximum.
  template <int Tile>
  __device__ bool weigh_if_bases_hold(Panel<Slabs, Tile>& scores, float scale) {
    const PerRow sums = exponentiate<Tile>(scores, scale);
    bool holds = true;
    for_each_row<Slabs>([&](int slab, int half) { holds &= sums[slab][half] <= kSafeSum; });
    if (!__all_sync(kAllLanes, holds)) return false;
    count(sums);
    return true;
  }

  // The same bits where that succeeds, once the bases are high enough.
  template <int Tile>
  __device__ void weigh_at_bases(Panel<Slabs, Tile>& scores, float scale) {
    count(exponentiate<Tile>(scores, scale));
  }

  // Gives the factors by which the weights so far shrink.
  template <int Tile>
  __device__ PerRow move_bases(const Panel<Slabs, Tile>& scores, float scale) {
    return move_to(tops_of<Tile>(scores), scale);
  }

  // False, with no shuffle and no factors, if all the warp's bases hold.
  template <int Tile>
  __device__ bool move_bases_if_needed(const Panel<Slabs, Tile>& scores, float scale,
                                       PerRow& shrink) {
    const PerRow top = tops_of<Tile>(scores);
    bool moves = false;
    for_each_row<Slabs>([&](int slab, int half) {
      moves |= top[slab][half] * scale > base[slab][half] + kHeadroom;
    });
    if (!__any_sync(kAllLanes, moves)) return false;
    shrink = move_to(top, scale);
    return true;
  }

  // Joins the lanes' totals, and gives each row's log-sum-exp to base 2.
  __device__ PerRow finish() {
    PerRow sums;
    for_each_row<Slabs>([&](int slab, int half) {
      total[slab][half] = across_group(total[slab][half], Plus{});
      sums[slab][half] = base[slab][half] + __log2f(total[slab][half]);
    });
    return sums;
  }

  // Then, the factor for a row of weighted sums.
  __device__ float inverse_total(int slab, int half) const {
    return total[slab][half] == 0 ? 0.0F : __fdividef(1.0F, total[slab][half]);
  }

 private:
  // Of the lane's own scores.
  template <int Tile>
  __device__ static PerRow tops_of(const Panel<Slabs, Tile>& scores) {
    PerRow top;
    for_each_sum<Slabs, Tile>([&](int slab, int half, int block, int index) {
      const float score = scores[slab][block][index];
      top[slab][half] = block == 0 && index % 2 == 0 ? score : fmaxf(top[slab][half], score);
    });
    return top;
  }

  __device__ PerRow move_to(const PerRow& top, float scale) {
    PerRow shrink;
    for_each_row<Slabs>([&](int slab, int half) {
      const float highest = across_group(top[slab][half], Larger{}) * scale;
      const bool moves = highest > base[slab][half] + kHeadroom;
      shrink[slab][half] = moves ? power_of_two(base[slab][half] - highest) : 1.0F;
      base[slab][half] = moves ? highest : base[slab][half];
      total[slab][half] *= shrink[slab][half];
    });
    return shrink;
  }

  // Returns the sums of the lane's own weights.
  template <int Tile>
  __device__ PerRow exponentiate(Panel<Slabs, Tile>& scores, float scale) const {
    PerRow sums;
    for_each_sum<Slabs, Tile>([&](int slab, int half, int block, int index) {
      float& score = scores[slab][block][index];
      score = power_of_two(fmaf(score, scale, -base[slab][half]));
      sums[slab][half] = block == 0 && index % 2 == 0 ? score : sums[slab][half] + score;
    });
    return sums;
  }

  __device__ void count(const PerRow& sums) {
    for_each_row<Slabs>([&](int slab, int half) { total[slab][half] += sums[slab][half]; });
  }
};

template <int Slabs, int Blocks>
__device__ void rescale(Array<Array<Sums, Blocks>, Slabs>& sums,
                        const Array<Floats<2>, Slabs>& factors) {
  for_each_sum<Slabs, 8 * Blocks>([&](int slab, int half, int block, int index) {
    sums[slab][block][index] *= factors[slab][half];
  });
}

template <int Slabs, int Width>
struct RunningSoftmax : RunningWeights<Slabs> {
  Panel<Slabs, Width> weighted{};

  template <int Tile>
  __device__ void weigh(Panel<Slabs, Tile>& scores, float scale) {
    rescale(weighted, this->template move_bases<Tile>(scores, scale));
    this->template weigh_at_bases<Tile>(scores, scale);
  }
};

}  // namespace kassay::cuda
