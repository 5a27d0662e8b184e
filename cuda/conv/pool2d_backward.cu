// Pooling's backward as a gather, with no atomics: each element of dx asks the windows over it.
// That is for small windows. Larger ones go to separable_pool2d.cu and scatter_maxima.cu.
//
// Reference: reference/conv/windows.hpp
// Contract: contracts/ops/conv/windows.cpp
// Check: kassay check avg_pool2d_backward max_pool2d_backward

#include "cuda/conv/pooling.cuh"
#include "cuda/conv/shapes.hpp"
#include "kassay/kernels/conv.h"

namespace kassay::cuda {
namespace {

// What a window gives back: dy to the element that its index names, or a share of dy to all.
template <class T, bool Averages>
struct Gradient {
  Planes<const T> dy;
  Planes<const std::uint32_t> indices;
  Averaging averaging;

  __device__ static void add(float& sum, float upstream, float share, bool is_named) {
    if (Averages) sum = fmaf(upstream, share, sum);
    if (!Averages && is_named) sum += upstream;
  }

  __device__ void operator()(Floats<kPlanes>& sums, const Windows& w, const Spot& spot,
                             const Tap& tap) const {
    const auto upstream = dy.load(spot, tap.row, tap.col);
    const auto named = indices.load({spot.plane, Averages ? 0 : spot.planes}, tap.row, tap.col);
    const std::uint32_t own = static_cast<std::uint32_t>(spot.row) * w.across.size + spot.col;
    const float share = Averages ? averaging.share(w, tap.row, tap.col) : 0;
#pragma unroll
    for (int k = 0; k < kPlanes; ++k) add(sums[k], upstream[k], share, named[k] == own);
  }
};

// Writes a block's elements, which are all those from `begin` to `end`, through shared memory.
// Short rows off alignment would otherwise spend most of their time on the single elements at their
// ends. `write(first)` rounds the thread's own into a copy of that range.
template <int Capacity, class T, class Write>
__device__ void store_staged(T* begin, const T* end, Write write) {
  using Bits = BitsOf<T>;
  constexpr int N = kPackSize<T>;
  __shared__ Words<Bits, N> staged[Capacity / N + 1];
  const int lead = reinterpret_cast<std::uintptr_t>(begin) / sizeof(T) % N;
  write(reinterpret_cast<T*>(staged) + lead);
  __syncthreads();
  const int length = lead + static_cast<int>(end - begin);
  for (int at = threadIdx.x * N; at < length; at += blockDim.x * N) {
    put<false>(reinterpret_cast<Bits*>(begin) + (at - lead), Words<Bits, N>(staged[at / N]),
               elements_within(at == 0 ? lead : 0, min(length - at, N)));
  }
}

// With padding, the windows of the next row and column reach back into a thread's elements.
// `stages` says that dx is packed and that a block has whole rows of it.
template <class T, bool Averages, int Side, bool Aligned>
__global__ void __launch_bounds__(kWindowThreads)
    doubling_kernel(Spots<1> spots, Windows w, Gradient<T, Averages> g, Planes<T> dx,
                    bool accumulate, bool stages) {
  constexpr int N = kPackSize<T>;
  constexpr int kWindows = N / 2;
  constexpr int kPadding = Side - 2;
  constexpr int kRows = 2 * kHalvingRows;
  const Spot spot = spots.own();
  const bool live = spot.planes > 0;
  if (Aligned && !live) return;
  const int first_row = spot.row * kHalvingRows;
  const int first_col = spot.col * kWindows;
  const Reach reach{Aligned ? kWindows : pack_count<kWindows>(w.across.out - first_col), false,
                    kPadding > 0 && first_col + kWindows < w.across.out};
  const auto load = [&]<class Element>(const Planes<const Element>& pooled, bool wanted) {
    const Element* const from = pooled.at(spot.plane, first_row, first_col);
    return generate<kHalvingRows + kPadding>([&](int r) {
      return Strip<BitsOf<Element>, kWindows, Aligned>(
          from + r * pooled.stride, wanted && live && first_row + r < w.down.out, reach);
    });
  };
  const auto upstream = load(g.dy, true);
  const auto named = load(g.indices, !Averages);

  const std::uint32_t corner = 2U * first_row * w.across.size + 2 * first_col;
  Array<Floats<N>, kRows> sums{};
#pragma unroll
  for (int r = 0; r < kHalvingRows + kPadding; ++r) {
#pragma unroll
    for (int c = 0; c < kWindows + kPadding; ++c) {
      const float share = Averages ? g.averaging.template halving_share<Side, Aligned>(
                                         w, first_row + r, first_col, c)
                                   : 0;
#pragma unroll
      for (int tap = 0; tap < Side * Side; ++tap) {
        const int i = 2 * r - kPadding + tap / Side;
        const int j = 2 * c - kPadding + tap % Side;
        if (i < 0 || i >= kRows || j < 0 || j >= N) continue;
        g.add(sums[i][j], value_of<T>(upstream[r][c]), share,
              named[r][c] - (corner + static_cast<std::uint32_t>(i) * w.across.size) == j);
      }
    }
  }

  const auto corner_of = [&](const Spot& own) {
    return dx.at(own.plane, own.row * kRows, own.col * N);
  };
  T* const to = corner_of(spot);
  const auto count_in = [&](int r) {
    if (!live || 2 * first_row + r >= w.down.size) return 0;
    return Aligned ? N : pack_count<N>(w.across.size - 2 * first_col);
  };
  if (accumulate) {
    const auto old = generate<kRows>(
        [&](int r) { return Pack<T, N, Aligned>(to + r * dx.stride, count_in(r)); });
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      sums[r] = generate<N>([&](int i) { return sums[r][i] + old[r][i]; });
  }
  if constexpr (!Aligned) {
    if (stages) {
      const unsigned first = blockIdx.x * blockDim.x;
      T* const begin = corner_of(spots[first]);
      const T* const end =
          corner_of(spots[min(first + blockDim.x, static_cast<unsigned>(spots.count))]);
      return store_staged<kWindowThreads * kRows * N>(begin, end, [&](T* staged) {
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          T* const row = staged + static_cast<int>(to - begin) + r * w.across.size;
#pragma unroll
          for (int i = 0; i < N; ++i) {
            if (i < count_in(r)) row[i] = static_cast<T>(sums[r][i]);
          }
        }
      });
    }
  }
#pragma unroll
  for (int r = 0; r < kRows; ++r)
    store_pack<Aligned, N>(to + r * dx.stride, sums[r], count_in(r), first_col > 0);
}

// Where asking every window measured faster than the kernels of other files.
bool suits_gather(const Windows& w, bool averages, Size element_bytes) {
  constexpr Size kFewTaps = 9;
  if (!averages) return w.taps() <= (w.down.stride == 1 && w.across.stride == 1 ? kFewTaps : 1);
  const bool has_whole_sectors = Size{w.down.size} * w.across.size % 8 == 0;
  return element_bytes == sizeof(float) && !w.overlap() && (w.taps() == 1 || !has_whole_sectors);
}

template <bool Averages>
void launch(const Call& call, const Windows& w, const Tensor& dy, const Tensor& indices,
            const Tensor& dx, bool accumulate, Averaging averaging = {}) {
  with_storage(call, [&]<class T>() {
    const Gradient<T, Averages> gradient{{dy, w.down.out}, {indices, w.down.out}, averaging};
    const bool doubled = with_halving(w, dx, dy, indices, [&]<int Side, bool Aligned>() {
      const Size packs = ceil_div(dx.cols, kPackSize<T>);
      const bool stages = !Aligned && dx.stride == dx.cols && packs > 0 && packs <= kWindowThreads;
      launch_spots(call, doubling_kernel<T, Averages, Side, Aligned>,
                   {w.planes, ceil_div(w.down.size, 2 * kHalvingRows), packs,
                    stages ? kWindowThreads / packs * packs : kWindowThreads},
                   w, gradient, {dx, w.down.size}, accumulate, stages);
    });
    if (doubled) return;
    if (!suits_gather(w, Averages, dx.element_bytes)) {
      if (!Averages) return scatter_maxima(call, w, dy, indices, dx, accumulate);
      if (try_separable_average_backward(call, w, dy, dx, averaging, accumulate)) return;
    }
    run_fold<T>(call, w, gradient, dx, accumulate);
  });
}

Tensor gradient_of_images(Call& call, const DLTensor* tensor, const Tensor& dy) {
  return call.output("dx", tensor, {dy.shape[0], dy.shape[1], kAny, kAny}, {.optional = true});
}

void require_pooled(const Tensor& dy, const Windows& w, const Tensor& dx) {
  if (dx.present) require_shape(dy, {dx.shape[0], dx.shape[1], w.down.out, w.across.out}, dx);
}

void max_pool2d_backward(const kassay_max_pool2d_backward_args& args, Call& call) {
  const Tensor indices =
      call.input("indices", args.indices, {kAny, kAny, kAny, kAny}, {.type = Type::u32});
  const Tensor dy = call.input(
      "dy", args.dy, {indices.shape[0], indices.shape[1], indices.shape[2], indices.cols});
  const Tensor dx = gradient_of_images(call, args.dx, dy);
  const Windows w = pooling_windows(args, dx, args.dilation_h, args.dilation_w);
  require_pooled(dy, w, dx);

  if (call.ready()) launch<false>(call, w, dy, indices, dx, args.accumulate != 0);
}

void avg_pool2d_backward(const kassay_avg_pool2d_backward_args& args, Call& call) {
  const Tensor dy = call.input("dy", args.dy, {kAny, kAny, kAny, kAny});
  const Tensor dx = gradient_of_images(call, args.dx, dy);
  const Windows w = pooling_windows(args, dx);
  require_pooled(dy, w, dx);
  if (call.ready())
    launch<true>(call, w, dy, {}, dx, args.accumulate != 0, {args.count_include_pad != 0});
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(max_pool2d_backward)
KASSAY_EXPORT(avg_pool2d_backward)
