// How a tile's factors get from global memory into a stage of shared memory, as [k][x]. x is a
// factor's own axis (the product's rows or columns), and k the summed one.
#pragma once

#include "cuda/common/math.cuh"

namespace kassay::cuda {

enum class Order { k_contiguous, x_contiguous, x_in_aligned_packs };

struct Factor {
  const float* data;
  Size stride;
  Order order;
};

// Where a tile lies along one axis of the product.
struct TileSpan {
  Size first;
  Size live;  // positions from `first` to the product's edge
};

// Added to each row of a stage, so that copies which transpose spread over the banks.
inline constexpr int kStagePadding = 4;

// Copies `live` of kWidth floats, and fills the rest with zeros.
template <int kWidth>
__device__ void copy_padded(unsigned to, const float* from, int live) {
  if constexpr (kWidth == 4) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(4 * live)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(4 * live)
                 : "memory");
  }
}

// With a predicate, since a branch would cut the loop of products in two.
template <int kWidth>
__device__ void copy_if(bool wanted, unsigned to, const float* from) {
  if constexpr (kWidth == 4) {
    asm volatile(
        "{.reg .pred p; setp.ne.s32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16;}" ::"r"(
            to),
        "l"(from), "r"(int{wanted})
        : "memory");
  } else {
    asm volatile(
        "{.reg .pred p; setp.ne.s32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], 4;}" ::"r"(
            to),
        "l"(from), "r"(int{wanted})
        : "memory");
  }
}

// Copies one float if it is `live`, and otherwise writes a zero.
__device__ inline void copy_or_zero(bool live, unsigned to, const float* from) {
  asm volatile(
      "{.reg .pred p; setp.eq.s32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, p;}" ::"r"(to),
      "l"(from), "r"(int{live})
      : "memory");
}

// A thread's place in a factor, from stage to stage.
struct Cursor {
  const float* from;
  Size stride;
  unsigned to;  // in the first stage
  int own_k;
  int live_x;
};

// The block covers kSpanK × kSpanX of a stage at a time.
template <class Tile, int X, Order kOrder>
struct Pattern {
  static constexpr bool kTransposes = kOrder == Order::k_contiguous;
  static constexpr int kWidth = kOrder == Order::x_in_aligned_packs ? 4 : 1;
  static constexpr int kSpanK = kTransposes ? 8 : kWidth * Tile::kThreads / X;  // 8 is one sector
  static constexpr int kSpanX = kWidth * Tile::kThreads / kSpanK;
  static constexpr int kAlongK = Tile::kDepth / kSpanK;
  static constexpr int kCopies = kAlongK * X / kSpanX;
  static constexpr int kPitch = X + kStagePadding;

  __device__ static Cursor start(const Factor& factor, TileSpan span, Size k, float* staged) {
    const int own_x = kTransposes ? threadIdx.x / kSpanK : threadIdx.x * kWidth % X;
    const int own_k = kTransposes ? threadIdx.x % kSpanK : threadIdx.x * kWidth / X;
    const Size x = span.first + own_x;
    k += own_k;
    return {factor.data + (kTransposes ? x * factor.stride + k : k * factor.stride + x),
            factor.stride,
            static_cast<unsigned>(__cvta_generic_to_shared(staged + own_k * kPitch + own_x)), own_k,
            static_cast<int>(min(span.live, Size{X})) - own_x};
  }

  // Where the thread's copy of this index lies from its first.
  __device__ static constexpr int x_of(int index) { return index / kAlongK * kSpanX; }
  __device__ static constexpr int k_of(int index) { return index % kAlongK * kSpanK; }
  __device__ static constexpr int bytes_to(int index) {
    return 4 * (k_of(index) * kPitch + x_of(index));
  }

  // A whole stage, with zeros past the edges. `stage` is its offset in bytes.
  __device__ static void copy_ragged(Cursor& at, unsigned stage, int live_k) {
#pragma unroll
    for (int index = 0; index < kCopies; ++index) {
      const int x = x_of(index);
      const int k = k_of(index);
      copy_padded<kWidth>(at.to + stage + bytes_to(index),
                          at.from + (kTransposes ? x * at.stride + k : k * at.stride),
                          at.own_k + k < live_k ? min(max(at.live_x - x, 0), kWidth) : 0);
    }
    at.from += kTransposes ? live_k : live_k * at.stride;
  }
};

// For tiles that lie wholly inside a factor of known order. Its copies have no branch, and are
// spread between the products.
template <class Tile, int X, Order kOrder>
class WholeCopier {
 public:
  __device__ WholeCopier(const Factor& factor, TileSpan span, Size k, float* staged)
      : at_(Copies::start(factor, span, k, staged)),
        to_next_line_(4 * at_.stride * (Copies::kTransposes ? Copies::kSpanX : Copies::kSpanK)),
        to_next_stage_(Copies::kTransposes
                           ? 4 * Tile::kDepth - (X / Copies::kSpanX - 1) * to_next_line_
                           : to_next_line_) {
    at_.live_x = 2 * X;
  }

  __device__ void copy_stage(unsigned stage, int live_k) {
    Copies::copy_ragged(at_, stage, live_k);
  }

  // One of `parts` of a full stage. A single pointer walks from line to line.
  __device__ void copy_part(unsigned stage, int part, int parts, bool wanted) {
#pragma unroll
    for (int index = 0; index < Copies::kCopies; ++index) {
      if (index * parts / Copies::kCopies != part) continue;
      copy_if<Copies::kWidth>(wanted, at_.to + stage + Copies::bytes_to(index),
                              at_.from + (Copies::kTransposes ? Copies::k_of(index) : 0));
      if (Copies::kTransposes && Copies::k_of(index + 1) != 0) continue;
      // Hidden from the compiler, which would multiply each address out anew.
      asm volatile("add.s64 %0, %0, %1;"
                   : "+l"(at_.from)
                   : "l"(index + 1 == Copies::kCopies ? to_next_stage_ : to_next_line_));
    }
  }

 private:
  using Copies = Pattern<Tile, X, kOrder>;

  Cursor at_;
  Size to_next_line_, to_next_stage_;  // in bytes
};

}  // namespace kassay::cuda
