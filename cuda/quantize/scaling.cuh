// What the kernels of `quantize` share: how a tile's scale is found.
#pragma once

#include <algorithm>

#include "cuda/common/team.cuh"
#include "cuda/quantize/tiling.cuh"

namespace kassay::cuda::quantizing {

inline constexpr int kPacks = 2;  // of a unit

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

// `groups` finds and converts too, with several scales in a tile.
enum class Job { find_and_convert, convert, measure, groups };

template <class T, int N, int Count>
__device__ float largest_size(const Array<Words<T, N>, Count>& held) {
  if constexpr (std::is_same_v<T, float>) {
    float top = 0;
#pragma unroll
    for (int i = 0; i < Count * N; ++i)
      top = fmaxf(top, fabsf(__uint_as_float(held[i / N].word[i % N])));
    return top;
  } else {
    using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
    using Raw = std::conditional_t<std::is_same_v<T, __half>, __half2_raw, __nv_bfloat162_raw>;
    Pair top = Raw{};
#pragma unroll
    for (int i = 0; i < Count * 4; ++i)
      top = __hmax2(top, __habs2(Pair(__builtin_bit_cast(Raw, held[i / 4].word[i % 4]))));
    return fmaxf(__low2float(top), __high2float(top));
  }
}

// By one block, from the largest magnitude of each tile.
__device__ inline void find_tensor_scale(const float* tops, Size count, const Scaling& scaling) {
  float top = 0;
  for (Size first = 4 * threadIdx.x; first < count; first += 4 * kHeld * blockDim.x) {
    const auto packs =
        load_packs<kHeld>(tops + first, 4 * blockDim.x, pack_count<1 << 30>(count - first));
#pragma unroll
    for (int i = 0; i < 4 * kHeld; ++i) top = fmaxf(top, packs[i / 4][i % 4]);
  }
  top = Team().reduce(Larger{}, Floats<1>{top})[0];
  if (threadIdx.x == 0) scaling.scales.of(0, 0) = scaling.scale_for(top);
}

inline unsigned threads_for_tensor_scale(Size tiles) {
  return lanes_for(std::max<Size>(tiles, kWarp), kMostThreads);
}

// For whole, aligned units in a tiling that is_small(). After `measure` it converts too.
void run_on_hopper(const Call& call, const Tensor& x, const Tensor& q, const Scaling& scaling,
                   Tiling tiling, Job job, float* tops);

}  // namespace kassay::cuda::quantizing
