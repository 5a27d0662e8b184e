// What happens to a score before the softmax: its mask, and its cap.
#pragma once

#include "cuda/common/panel.cuh"

namespace kassay::cuda {

// Positions are 32-bit, with room to add two.
inline constexpr int kLongestSequence = 1'000'000'000;

// Which keys the queries of one item see. A query may see none.
struct Sight {
  int keys;
  int ahead, behind;  // query i sees the keys from i + behind to before i + ahead

  __device__ int first_of(int query) const { return query + behind; }
  __device__ int keys_of(int query) const { return min(keys, query + ahead); }
  __device__ bool sees(int query, int key) const {
    return key >= first_of(query) && key < keys_of(query);
  }
  // Whether that many queries all see that many keys.
  __device__ bool sees_all(int query, int queries, int key, int count) const {
    return key + count <= keys_of(query) && key >= first_of(query + queries - 1);
  }

  // Sets the entries that 16 queries, from `own` on, do not see of the keys from `key` on.
  template <int Blocks>
  __device__ void mask(Array<Sums, Blocks>& entries, int own, int key, float unseen) const {
    for_each_sum<1, 8 * Blocks>([&](int, int half, int block, int index) {
      const int query = own + row_in_panel(0, half);
      const int first = key + 2 * lane_place();
      const int place = 8 * block + index % 2;
      if (place >= keys_of(query) - first || place < first_of(query) - first)
        entries[block][index] = unseen;
    });
  }
};

// It works on dot products, before they are scaled.
class SoftCap {
 public:
  SoftCap(double softcap, float scale)
      : height_(static_cast<float>(softcap / scale)),
        rate_(static_cast<float>(softcap > 0 ? -2 * kLog2E * scale / softcap : 0)) {
    if (!(softcap >= 0) || height_ == kInfinity)
      refuse("softcap is %g, and must be finite and not negative", softcap);
  }

  __device__ explicit operator bool() const { return height_ > 0; }
  // For dot products that lack a factor.
  __device__ SoftCap before(float factor) const {
    SoftCap cap = *this;
    cap.height_ /= factor;
    cap.rate_ *= factor;
    return cap;
  }

  __device__ float operator()(float dot) const { return height_ * tanh_of(dot); }
  __device__ float slope(float dot) const { return fmaf(-tanh_of(dot), tanh_of(dot), 1.0F); }

  template <int Slabs, int Blocks>
  __device__ void apply(Array<Array<Sums, Blocks>, Slabs>& dots) const {
    if (!*this) return;
    for_each_sum<Slabs, 8 * Blocks>([&](int slab, int, int block, int index) {
      dots[slab][block][index] = (*this)(dots[slab][block][index]);
    });
  }

  __device__ float height() const { return height_; }
  // Within 6 units of 2^-24, absolutely.
  __device__ float tanh_of(float dot) const {
    const float e = flushing_exp2(fabsf(dot) * rate_);
    return copysignf((1.0F - e) * flushing_inverse(1.0F + e), dot);
  }

 private:
  float height_, rate_;
};

}  // namespace kassay::cuda
