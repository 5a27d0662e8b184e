// The map with a broadcast input, at a width that is no whole number of packs. The rows are joined
// into one, so that only its two ends are ragged, and that input's pack wraps from row to row.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "cuda/common/divisor32.cuh"
#include "cuda/skeleton/map_access.cuh"

namespace kassay::cuda::map_detail {

// Of any operand's elements in one launch, so that 32 bits will do.
inline constexpr Size kMostWrapped = Size{1} << 30;

// An input, by the index of an element in the joined rows.
template <class T, bool MaySplat>
class WrappedSource {
 public:
  // `skew` is the output's.
  template <int N>
  static bool is_in_step(const Source<T, MaySplat>& source, Size cols, int skew) {
    return source.data == nullptr ||
           (!source.splat && source.stride == cols && skew_of<N>(source.data) == skew);
  }

  WrappedSource(const Source<T, MaySplat>& source, Size first_row, Size cols, bool in_step)
      : data_(source.data != nullptr ? source.data + first_row * source.stride : nullptr),
        absent_(source.absent),
        in_step_(in_step),
        width_(static_cast<int>(cols)),
        stride_(static_cast<int>(source.stride)),
        step_(source.splat ? 0 : 1),
        per_row_(cols),
        reciprocal_(kScale / width_ + 1) {}

  __device__ float element(unsigned index) const {
    if (data_ == nullptr) return static_cast<T>(absent_);
    const auto [row, col] = per_row_.divide(index);
    return *at(row, col);
  }

  // A thread calls this on every input, and so has their vectors in flight before it waits for a
  // gather.
  template <int N>
  __device__ Pack<T, N, true> vector(unsigned first) const {
    return {data_ + first, data_ != nullptr && (!MaySplat || in_step_) ? N : 0, absent_};
  }

  template <int N>
  __device__ void gather(unsigned first, Pack<T, N, true>& pack) const {
    if (!MaySplat || in_step_) return;
    const auto [row, col] = per_row_.divide(first);
    const T* const from = anchored(at(row, col));
    const int left = width_ - static_cast<int>(col);
    if (width_ >= kLeastWide * N && col >= N && left >= 2 * N) {
      if (step_ == 0) return pack.splat(from);
      const int skew = skew_of<N>(from);
      const auto load = [&](int k) {
        return Words<T, N>::template load<Reuse::possible>(from - skew + k * N);
      };
      pack = Pack<T, N, true>(detail::straddle(load(0), load(1), N - skew));
      return;
    }
    // Element i lies (start + i) / min(width, N) rows further on.
    const unsigned reciprocal = max(reciprocal_, kScale / N);
    const unsigned start = max(min(width_, N) - left, 0) * reciprocal;
    const int jump = stride_ - step_ * width_;
    pack = Pack<T, N, true>(__builtin_bit_cast(
        Words<T, N>, generate<N>([&](int i) {
          const auto rows = static_cast<int>((start + i * reciprocal) / kScale);
          return reinterpret_cast<const BitsOf<T>*>(from)[i * step_ + rows * jump];
        })));
  }

 private:
  // Enough for exact quotients of up to two packs' elements.
  static constexpr int kScale = 256;
  // In packs. In a shorter row, most warps would have lanes that wrap as well as lanes that do not.
  static constexpr int kLeastWide = 2 * kWarp;

  __device__ const T* at(int row, int col) const { return data_ + (row * stride_ + col * step_); }

  const T* data_;
  float absent_;
  bool in_step_;  // each pack of the output is one of this input
  int width_, stride_, step_;
  Divisor32 per_row_;
  int reciprocal_;
};

template <int N, class Function, class T, class... Sources>
__global__ void __launch_bounds__(kThreads)
    wrapped_kernel(Function function, T* to, int count, Sources... sources) {
  const int first = (blockIdx.x * kThreads + threadIdx.x) * N - skew_of<N>(to);
  if (first < 0 || first + N > count) {
#pragma unroll 1
    for (int index = max(first, 0); index < min(first + N, count); ++index)
      to[index] = static_cast<T>(as_results(function(sources.element(index)...))[0]);
    return;
  }
  [&](auto... packs) {
    (sources.gather(first, packs), ...);
    Words<T, N>::round(generate<N>([&](int i) {
      return as_results(function(packs[i]...))[0];
    })).store(to + static_cast<unsigned>(first));
  }(sources.template vector<N>(first)...);
}

// Whether all inputs are in memory, and one may be broadcast.
template <class... Sources>
inline constexpr bool kMayWrap = false;
template <class... Ts, bool... MaySplat>
inline constexpr bool kMayWrap<Source<Ts, MaySplat>...> = (MaySplat || ...);

// For an output with no gaps. False if the map's other kernels must take it.
template <int N, class Function, class T, class... Ts, bool... MaySplat>
bool try_wrapped(const Call& call, const Function& function, T* to, Size rows, Size cols,
                 const Source<Ts, MaySplat>&... sources) {
  const auto is_in_step = [&]<class U, bool Splats>(const Source<U, Splats>& source) {
    return WrappedSource<U, Splats>::template is_in_step<N>(source, cols, skew_of<N>(to));
  };
  // Slabs of N rows keep every operand's skew.
  const Size slab = kMostWrapped / std::max({cols, std::abs(sources.stride)...}) / N * N;
  if (slab == 0 || !((MaySplat || is_in_step(sources)) && ...)) return false;
  for (Size row = 0; row < rows; row += slab) {
    const Size count = std::min(rows - row, slab) * cols;
    call.launch(wrapped_kernel<N, Function, T, WrappedSource<Ts, MaySplat>...>,
                {ceil_div(count + N - 1, kThreads * N), kThreads}, function, to + row * cols,
                static_cast<int>(count), {sources, row, cols, is_in_step(sources)}...);
  }
  return true;
}

}  // namespace kassay::cuda::map_detail
