// What `sample` is asked for each row, and how that turns a logit into a key and a mass.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda::sampling {

// A key is the gap to the row's maximum, in these parts of a binade.
inline constexpr float kKeysInBinade = 0x1p27F;
// From this gap on, a token has no mass.
inline constexpr float kWeightlessGap = 34;

struct Token {
  std::uint32_t key, mass;
};

struct Request {
  View<const float> temperature, top_p, uniform;
  View<const std::uint32_t> top_k;
  Size seed;
  int cols;
  bool from_probs, joint;

  // What pads a row: it has no mass.
  __device__ float nothing() const { return from_probs ? 0 : -kInfinity; }
  // 0 for no limit.
  __device__ std::uint32_t k_of(Size row) const {
    return top_k && top_k[row] < cols ? top_k[row] : 0;
  }
  __device__ float p_of(Size row) const { return top_p ? top_p[row] : 1; }
  // SplitMix64 of the seed, and then of the row.
  __device__ double uniform_of(Size row) const {
    if (uniform) return uniform[row];
    const auto mixed = [](std::uint64_t bits) {
      bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
      bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
      return bits ^ bits >> 31;
    };
    return static_cast<double>(mixed(mixed(seed) + (row + 1) * 0x9e3779b97f4a7c15U) >> 11) *
           0x1p-53;
  }
};

class Weigher {
 public:
  __device__ Weigher(const Request& request, Size row, float top)
      : from_probs_(request.from_probs),
        top_(as_logit(top)),
        factor_((from_probs_ ? 1 : float{kLog2E}) /
                (request.temperature ? request.temperature[row] : 1)) {}

  // Conversions saturate, and take NaN to 0.
  __device__ Token operator()(float x) const {
    const float gap = gap_of(as_logit(x));
    return {__float2uint_rz(gap * kKeysInBinade), mass_of(gap)};
  }

  // Calls visit(i, gap, mass) on each element.
  template <class T, int N, int Count, class Visit>
  __device__ void for_each(const Array<Pack<T, N, true>, Count>& packs, Visit visit) const {
#pragma unroll
    for (int first = 0; first < Count * N; first += kAtOnce) {
      auto logits = generate<kAtOnce>([&](int i) { return packs[(first + i) / N][i % N]; });
      if (from_probs_) logits = generate<kAtOnce>([&](int i) { return __log2f(logits[i]); });
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float gap = gap_of(logits[i]);
        visit(first + i, gap, mass_of(gap));
      }
    }
  }

 private:
  static constexpr int kAtOnce = 16;

  __device__ float as_logit(float x) const { return from_probs_ ? __log2f(x) : x; }
  // An approximate logarithm may put a probability a little above the largest.
  __device__ float gap_of(float logit) const { return fabsf((top_ - logit) * factor_); }
  __device__ static std::uint32_t mass_of(float gap) {
    return __float2uint_rn(flushing_exp2(-gap) * 0x1p32F);
  }

  bool from_probs_;
  float top_, factor_;
};

}  // namespace kassay::cuda::sampling
