// Pooling on the window skeleton. The three kinds differ only in how they take in an element.
// separable_pool2d.cu has the windows that overlap much.
//
// Limit: DRAM, at 79 to 86% of its peak.
//
// Reference: reference/conv/windows.hpp
// Contract: contracts/ops/conv/windows.cpp
// Check: kassay check avg_pool2d max_pool2d

#include "cuda/common/any_layout.cuh"
#include "cuda/conv/pooling.cuh"
#include "kassay/kernels/conv.h"

namespace kassay::cuda {
namespace {

constexpr int kTapsInFlight = 3;

enum class Pooling { maximum, indexed_maximum, average };

template <Pooling How>
struct Running {
  float value = How == Pooling::average ? 0 : -kInfinity;
  std::uint32_t index;  // starts at the window's first element, for when all are -inf

  __device__ void take(float element, std::uint32_t at) {
    if constexpr (How == Pooling::average) {
      value += element;
    } else {
      if (How == Pooling::indexed_maximum && (element > value || element != element)) index = at;
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(value) : "f"(element));
    }
  }

  // With the lane at that distance, which took other elements of the window.
  __device__ void join(int distance) {
    const float other = __shfl_xor_sync(kAllLanes, value, distance);
    std::uint32_t at = 0;
    if constexpr (How == Pooling::indexed_maximum) {
      at = __shfl_xor_sync(kAllLanes, index, distance);
      if (other == value) index = min(index, at);
      if (value != value) at = max(index, at);
    }
    take(other, at);
  }
};

// The bits of an element that taking in changes nothing.
template <class T, Pooling How>
constexpr BitsOf<T> kNeutral = How == Pooling::average ? 0 : kMinusInfinity<T>;

template <class T>
struct Problem {
  Windows w;
  Planes<const T> x;
  Planes<T> y;
  Planes<std::uint32_t> indices;
  Averaging averaging;

  __device__ std::uint32_t index_of(int row, int col) const {
    return static_cast<std::uint32_t>(row) * w.across.size + col;
  }

  template <Pooling How, int Count>
  __device__ void store(const Spot& spot, const Array<Running<How>, Count>& running) const {
    auto values = generate<Count>([&](int k) { return running[k].value; });
    if constexpr (How == Pooling::average) {
      const float share = averaging.share(w, spot.row, spot.col);
      values = generate<Count>([&](int k) { return values[k] * share; });
    }
    y.store(spot, spot.row, spot.col, values);
    if constexpr (How == Pooling::indexed_maximum)
      indices.store(spot, spot.row, spot.col,
                    generate<Count>([&](int k) { return running[k].index; }));
  }
};

template <class T, Pooling How>
__global__ void __launch_bounds__(kWindowThreads) pool_kernel(Spots<kPlanes> spots, Problem<T> p) {
  const Windows& w = p.w;
  const Spot spot = spots.own();
  if (spot.planes == 0) return;
  const Span rows = w.down.taps_of(spot.row);
  const Span cols = w.across.taps_of(spot.col);
  const bool is_empty = rows.begin >= rows.end || cols.begin >= cols.end;
  const std::uint32_t first =
      is_empty ? p.index_of(w.down.size, 0) : p.index_of(rows.begin, cols.begin);
  auto running = generate<kPlanes>([&](int) { return Running<How>{.index = first}; });
#pragma unroll 1
  for (int row = rows.begin; row < rows.end; row += w.down.dilation) {
#pragma unroll 1
    for (int col = cols.begin; col < cols.end; col += kTapsInFlight * w.across.dilation) {
      const auto place = [&](int tap) { return col + tap * w.across.dilation; };
      const auto taps = generate<kTapsInFlight>(
          [&](int tap) { return p.x.load(spot, row, place(tap) < cols.end ? place(tap) : col); });
#pragma unroll
      for (int tap = 0; tap < kTapsInFlight; ++tap) {
        if (place(tap) >= cols.end) break;
#pragma unroll
        for (int k = 0; k < kPlanes; ++k)
          running[k].take(taps[tap][k], p.index_of(row, place(tap)));
      }
    }
  }
  p.store(spot, running);
}

// For large windows that hardly overlap, where neighbouring windows would share no sector and be
// too few. Lane l of a team takes taps l, l + lanes, ... and the lanes are joined as a tree.
constexpr int kTeamPlanes = 4;
constexpr int kTeamTapsInFlight = 4;

template <class T, Pooling How>
__global__ void __launch_bounds__(kWindowThreads)
    team_kernel(Spots<kTeamPlanes> spots, Problem<T> p, int lane_bits, Divisor32 per_row) {
  const Windows& w = p.w;
  Spot spot = spots.own();
  const int lane = spot.col & ((1 << lane_bits) - 1);
  spot.col >>= lane_bits;
  const int top = w.down.first(spot.row);
  const int left = w.across.first(spot.col);
  const int taps = spot.planes > 0 ? w.down.kernel * w.across.kernel : 0;
  auto running = generate<kTeamPlanes>(
      [&](int) { return Running<How>{.index = p.index_of(max(top, 0), max(left, 0))}; });
#pragma unroll 1
  for (int first = lane; first < taps; first += kTeamTapsInFlight << lane_bits) {
    Array<std::uint32_t, kTeamTapsInFlight> at;
    Array<bool, kTeamTapsInFlight> inside;
    const auto loaded = generate<kTeamTapsInFlight>([&](int k) {
      const auto [i, j] = per_row.divide<int>(first + (k << lane_bits));
      const unsigned row = top + i;
      const unsigned col = left + j;
      at[k] = p.index_of(row, col);
      inside[k] = i < w.down.kernel && row < w.down.size && col < w.across.size;
      return p.x.template load<kTeamPlanes>({spot.plane, inside[k] ? spot.planes : 0}, row, col);
    });
#pragma unroll
    for (int k = 0; k < kTeamTapsInFlight * kTeamPlanes; ++k) {
      const int tap = k / kTeamPlanes;
      if (inside[tap]) running[k % kTeamPlanes].take(loaded[tap][k % kTeamPlanes], at[tap]);
    }
  }
#pragma unroll 1
  for (int distance = 1; distance < 1 << lane_bits; distance *= 2) {
#pragma unroll
    for (auto& one : running.items) one.join(distance);
  }
  if (lane == 0) p.store(spot, running);
}

// How many lanes share a window, as a power of two.
int lane_bits_for(const Windows& w) {
  constexpr Size kLeastTaps = 64;
  constexpr Size kLeastTapsAlone = 16;  // where a window is the only one of its row
  constexpr Size kLeastLanes = 4;
  const Size taps = w.taps();
  const bool suits =
      !w.are_dilated() && taps <= Slide::kLongest &&
      (w.across.out == 1 ? taps >= kLeastTapsAlone
                         : taps >= kLeastTaps && 2 * w.across.stride >= w.across.kernel);
  const Size of_lane = taps <= kLeastTaps && w.across.out == 1 ? 8 : 16;
  const int bits = std::countr_zero(lanes_for(std::max(ceil_div(taps, of_lane), kLeastLanes)));
  return suits && (Size{w.down.out} * w.across.out << bits) <= INT32_MAX ? bits : 0;
}

// Where the separable skeleton measured faster than the kernel that would run here.
bool suits_separable(const Windows& w, Size element_bytes, bool is_indexed) {
  constexpr int kFewColumns = 64;
  constexpr int kFewTaps = 64;
  constexpr int kWidestUnevenWindow = 15;
  // Short rows of halves are mostly the ends of packs.
  if (w.are_squares(3, 2, 1)) {
    return element_bytes == 2 && !is_indexed && w.across.size < kFewColumns &&
           w.across.size % kPackSize<__half> != 0;
  }
  if (lane_bits_for(w) == 0) return w.down.kernel > w.down.stride + 1 && w.down.out > 1;
  // A team's lanes would be idle, or straddle the window's rows.
  if (w.across.out == 1) return w.taps() < kFewTaps && element_bytes == 2;
  return w.across.kernel <= kWidestUnevenWindow && !std::has_single_bit<unsigned>(w.across.kernel);
}

// Blocks to a multiprocessor. Left to itself, the compiler saves registers by waiting for one row
// before it loads the next.
template <Pooling How, bool Aligned>
constexpr int kLeastBlocks = (Aligned ? 5 : 4) - (How == Pooling::indexed_maximum ? 1 : 0);

template <class T, Pooling How, int Side, bool Aligned>
__global__ void __launch_bounds__(kWindowThreads, kLeastBlocks<How, Aligned>)
    halving_kernel(Spots<1> spots, Problem<T> p) {
  constexpr int N = kPackSize<T>;
  constexpr int kWindows = N / 2;
  constexpr int kPadding = Side - 2;
  const Windows& w = p.w;
  const Spot spot = spots.own();
  const bool live = spot.planes > 0;
  if (Aligned && !live) return;
  const int first_row = spot.row * kHalvingRows;
  const int first_col = spot.col * kWindows;
  const int top = 2 * first_row - kPadding;
  const int left = 2 * first_col - kPadding;
  const T* const from = p.x.at(spot.plane, top, 2 * first_col);
  const Reach reach{Aligned ? N : pack_count<N>(w.across.size - 2 * first_col),
                    kPadding > 0 && left >= 0};
  const auto strips = generate<2 * kHalvingRows + kPadding>([&](int r) {
    return Strip<BitsOf<T>, N, Aligned>(from + r * p.x.stride,
                                        live && top + r >= 0 && top + r < w.down.size, reach,
                                        kNeutral<T, How>);
  });

#pragma unroll
  for (int r = 0; r < kHalvingRows; ++r) {
    const auto results = generate<kWindows>([&](int c) {
      Running<How> running{.index = p.index_of(max(top + 2 * r, 0), max(left + 2 * c, 0))};
#pragma unroll
      for (int tap = 0; tap < Side * Side; ++tap) {
        const int i = 2 * r + tap / Side;
        const int j = 2 * c + tap % Side;
        running.take(value_of<T>(strips[i][j - kPadding]), p.index_of(top + i, left) + j);
      }
      if constexpr (How == Pooling::average)
        running.value *=
            p.averaging.template halving_share<Side, Aligned>(w, first_row + r, first_col, c);
      return running;
    });
    const int count = !live || first_row + r >= w.down.out ? 0
                      : Aligned                            ? kWindows
                                : pack_count<kWindows>(w.across.out - first_col);
    store_pack<Aligned, kWindows>(p.y.at(spot.plane, first_row + r, first_col),
                                  generate<kWindows>([&](int c) { return results[c].value; }),
                                  count, first_col > 0);
    if constexpr (How == Pooling::indexed_maximum) {
      // A pack of f32 is stored bit for bit.
      store_pack<Aligned, kWindows>(
          reinterpret_cast<float*>(p.indices.at(spot.plane, first_row + r, first_col)),
          generate<kWindows>([&](int c) { return __uint_as_float(results[c].index); }), count,
          first_col > 0);
    }
  }
}

template <Pooling How>
void launch(const Call& call, const Windows& w, const Tensor& x, const Tensor& y,
            const Tensor& indices, Averaging averaging = {}) {
  if (suits_separable(w, x.element_bytes, indices.present) &&
      (How == Pooling::average ? try_separable_average(call, w, x, y, averaging)
                               : try_separable_maximum(call, w, x, y, indices)))
    return;
  with_storage(call, [&]<class T>() {
    const Problem<T> problem{
        w, {x, w.down.size}, {y, w.down.out}, {indices, w.down.out}, averaging};
    const bool halved = with_halving(w, x, y, indices, [&]<int Side, bool Aligned>() {
      launch_spots(
          call, halving_kernel<T, How, Side, Aligned>,
          {w.planes, ceil_div(w.down.out, kHalvingRows), ceil_div(w.across.out, kPackSize<T> / 2)},
          problem);
    });
    if (halved) return;
    if (const int bits = lane_bits_for(w); bits > 0) {
      return launch_spots(call, team_kernel<T, How>,
                          {w.planes, w.down.out, Size{w.across.out} << bits}, problem, bits,
                          Divisor32(w.across.kernel));
    }
    launch_spots(call, pool_kernel<T, How>, {w.planes, w.down.out, w.across.out}, problem);
  });
}

void max_pool2d(const kassay_max_pool2d_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny, kAny, kAny});
  const Windows w = pooling_windows(args, x, args.dilation_h, args.dilation_w);
  const Shape pooled{x.shape[0], x.shape[1], w.down.out, w.across.out};
  const Tensor y = call.output("y", args.y, pooled);
  const Tensor indices =
      call.output("indices", args.indices, pooled, {.type = Type::u32, .optional = true});

  if (!call.ready()) return;
  if (indices.present) return launch<Pooling::indexed_maximum>(call, w, x, y, indices);
  launch<Pooling::maximum>(call, w, x, y, {});
}

void avg_pool2d(const kassay_avg_pool2d_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny, kAny, kAny});
  const Windows w = pooling_windows(args, x);
  const Tensor y = call.output("y", args.y, {x.shape[0], x.shape[1], w.down.out, w.across.out});
  if (call.ready()) launch<Pooling::average>(call, w, x, y, {}, {args.count_include_pad != 0});
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(max_pool2d)
KASSAY_EXPORT(avg_pool2d)
