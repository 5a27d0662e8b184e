// Accesses that find out at run time what a template argument would otherwise say: the alignment of
// a pack, or the type of an element. They spare a kernel its instances.
#pragma once

#include <bit>

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

// The first `count` elements, with `fill` after them. Off alignment it waits for them.
template <class T>
__device__ auto load_pack(const T* from, Size count, float fill = 0.0F) {
  return cached_pack<T, kPackSize<T>>(from, pack_count<kPackSize<T>>(count), fill);
}

// Count packs that lie a multiple of their size apart, with `count` elements from the first on. One
// test serves for all, where they are whole and aligned.
template <int Count, Reuse Expected = Reuse::possible, class T>
__device__ auto load_packs(const T* from, int step, int count, float fill = 0.0F) {
  constexpr int N = kPackSize<T>;
  if (count >= (Count - 1) * step + N && reinterpret_cast<std::uintptr_t>(from) % kPackBytes == 0) {
    return generate<Count>([&](int k) {
      return Pack<T, N, true>(Words<T, N>::template load<Expected>(from + k * step));
    });
  }
  return generate<Count>([&](int k) { return load_pack(from + k * step, count - k * step, fill); });
}

// Rounds and writes the first `count` of a pack's values.
template <class T, class Values>
__device__ void write_pack(T* to, const Values& values, Size count) {
  constexpr int N = kPackSize<T>;
  const auto words = Words<T, N>::round(values);
  if (count >= N && reinterpret_cast<std::uintptr_t>(to) % kPackBytes == 0) return words.store(to);
  if (count <= 0) return;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < count) reinterpret_cast<BitsOf<T>*>(to)[i] = static_cast<BitsOf<T>>(words.element(i));
  }
}

// A matrix of f32, f16 or bf16, element by element.
struct AnyReals {
  void* data;  // null when absent
  Size stride;
  Type type;

  AnyReals(const Tensor& operand)
      : data(operand.data), stride(operand.stride), type(operand.type) {}

  __device__ explicit operator bool() const { return data != nullptr; }
  __device__ float at(Size row, Size col) const {
    const Size index = row * stride + col;
    if (type == Type::f32) return static_cast<const float*>(data)[index];
    const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index];
    return type == Type::f16 ? __half2float(__ushort_as_half(bits)) : __uint_as_float(bits << 16U);
  }
  __device__ void set(Size row, Size col, float value) const {
    const Size index = row * stride + col;
    if (type == Type::f32) {
      static_cast<float*>(data)[index] = value;
    } else {
      static_cast<std::uint16_t*>(data)[index] =
          type == Type::f16 ? __half_as_ushort(__float2half(value))
                            : __bfloat16_as_ushort(__float2bfloat16(value));
    }
  }
};

// The least power of two that gives each of `items` a lane, up to `most`.
inline unsigned lanes_for(Size items, Size most = kWarp) {
  return std::bit_ceil(static_cast<unsigned>(items < most ? items : most));
}

}  // namespace kassay::cuda
