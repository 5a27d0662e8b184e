// How frames lie over a signal, and how spectra lie in memory.
#pragma once

#include <algorithm>

#include "cuda/common/pack.cuh"
#include "cuda/common/real_setting.hpp"

namespace kassay::cuda {

inline constexpr Rule kF32{.type = Type::f32};
inline constexpr Rule kOptionalF32{.type = Type::f32, .optional = true};

// Positions within a tile of frames then fit 32 bits.
inline constexpr Size kLongestFrame = Size{1} << 20;
inline constexpr Size kLongestHop = Size{1} << 20;

inline int hop_setting(std::int64_t hop, Size n) {
  return static_cast<int>(
      setting("hop", hop == -1 ? std::max<Size>(n / 4, 1) : hop, 1, kLongestHop));
}

inline float factor_setting(const char* name, double value) {
  return real_setting(name, value, std::numeric_limits<float>::lowest());
}

// Of a normal number, to one unit in the last place.
__device__ inline float quick_reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// From `begin` to before `end`.
template <class Index>
struct Range {
  Index begin, end;

  __device__ bool has(Index index) const { return index >= begin && index < end; }
};

struct Framing {
  Size batch, frames, length;
  int n, hop;
  Divisor by_frames{frames};
  Divisor by_hop{hop};

  __host__ __device__ Size start(Size frame) const { return frame * hop - n / 2; }

  // The offsets from sample `origin`, below `most`, that lie in the signal.
  __device__ Range<int> inside(Size origin, int most) const {
    return {static_cast<int>(min(max(-origin, Size{0}), Size{most})),
            static_cast<int>(min(max(length - origin, Size{0}), Size{most}))};
  }

  // The frames that cover any sample from `first` to `last`.
  __device__ Range<Size> covering(Size first, Size last) const {
    return {by_hop.divide(max(first + n / 2 - n + hop, Size{0})).quotient,
            min(by_hop.divide(last + n / 2).quotient + 1, frames)};
  }
};

// One float, or four from an address that is aligned to them.
template <int Width>
using FloatVector = std::conditional_t<Width == kPackSize<float>, float4, float>;

template <int Width>
__device__ Floats<Width> load_floats(const float* from) {
  return __builtin_bit_cast(Floats<Width>, *reinterpret_cast<const FloatVector<Width>*>(from));
}

template <int Width>
__device__ void store_floats(float* to, const Floats<Width>& values) {
  __stwb(reinterpret_cast<FloatVector<Width>*>(to), __builtin_bit_cast(FloatVector<Width>, values));
}

template <class T>
struct Planes {
  View<T> re, im;

  struct Row {
    T* re;
    T* im;
  };
  __device__ Row row(Size index) const {
    return {anchored(re.at(index, 0)), anchored(im.at(index, 0))};
  }
};

}  // namespace kassay::cuda
