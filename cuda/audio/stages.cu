// The STFT's stages on their own. Their rows start anywhere, as with 513 bins or an odd hop, so a
// warp takes a stripe of a row, and each of its accesses is one run of 32 floats.

#include <cinttypes>

#include "cuda/audio/framing.cuh"
#include "cuda/common/pack.cuh"
#include "kassay/kernels/audio.h"

namespace kassay::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kEach = 4;
constexpr int kStripe = kEach * kWarp;

// Calls stage(row, the stripe's first column) on every lane.
template <class Stage>
__global__ void __launch_bounds__(kWarps* kWarp)
    stripe_kernel(Stage stage, Size rows, Divisor stripes_per_row) {
  const auto [row, stripe] = stripes_per_row.divide(Size{blockIdx.x} * kWarps + threadIdx.y);
  if (row < rows) stage(row, stripe * kStripe);
}

template <class Stage>
void run_stripes(Call& call, Size rows, Size cols, const Stage& stage) {
  if (!call.ready()) return;
  const Size stripes = ceil_div(cols, kStripe);
  call.launch(stripe_kernel<Stage>, {ceil_div(rows * stripes, kWarps), kWarp, kWarps}, stage, rows,
              Divisor(stripes));
}

// Within its stripe, the column of a lane's element i.
__device__ int offset(int i) { return threadIdx.x + i * kWarp; }

__device__ int left_in_stripe(Size cols, Size first) { return min(cols - first, Size{kStripe}); }

struct Frame {
  Framing framing;
  View<const float> x, window, gain;
  View<float> y, y_im;

  __device__ void operator()(Size row, Size first) const {
    const auto [item, frame] = framing.by_frames.divide(row);
    const Size origin = framing.start(frame) + first;
    const int count = left_in_stripe(framing.n, first);
    const Range<int> inside = framing.inside(origin, count);
    const float* samples = anchored(x.at(item, origin));
    const Floats<kEach> values = generate<kEach>([&](int i) {
      const bool there = inside.has(offset(i));
      return (there ? samples[offset(i)] : 0.0F) * (there ? window[first + offset(i)] : 0.0F) *
             (there && gain ? gain[origin + offset(i)] : 1.0F);
    });
    const auto to = Planes<float>{y, y_im}.row(row);
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (offset(i) < count) to.re[first + offset(i)] = values[i];
      if (offset(i) < count && y_im) to.im[first + offset(i)] = 0;
    }
  }
};

struct OverlapAdd {
  Framing framing;
  View<const float> x, window, gain;
  View<float> y;
  float scale;
  bool accumulate;

  __device__ void operator()(Size item, Size first) const {
    const int count = left_in_stripe(framing.length, first);
    const Range<Size> frames = framing.covering(first, first + count - 1);
    const int terms = static_cast<int>(max(frames.end - frames.begin, Size{0}));
    const float* row = anchored(x.at(item * framing.frames + frames.begin, 0));
    int origin = static_cast<int>(first - framing.start(frames.begin));
    Floats<kEach> sums{};
#pragma unroll 4
    for (int term = 0; term < terms; ++term, row += x.stride, origin -= framing.hop) {
      const float* samples = anchored(row + origin);
      const float* weights = anchored(window.data + origin);
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        const bool there = static_cast<unsigned>(origin + offset(i)) < framing.n;
        sums[i] = fmaf(there ? __ldg(weights + offset(i)) : 0.0F,
                       there ? __ldg(samples + offset(i)) : 0.0F, sums[i]);
      }
    }
    float* to = anchored(y.at(item, first));
    const Floats<kEach> values = generate<kEach>([&](int i) {
      const bool there = offset(i) < count;
      return fmaf(sums[i], scale * (there && gain ? gain[first + offset(i)] : 1.0F),
                  there && accumulate ? to[offset(i)] : kNothing);
    });
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (offset(i) < count) to[offset(i)] = values[i];
    }
  }
};

// Weighs bins 0 to n/2. With `mirrors`, it also writes their conjugates at n − k.
struct Bins {
  Planes<const float> x;
  Planes<float> y;
  Size n;
  float scale, edge_scale;
  bool real_edges, mirrors;

  __device__ void operator()(Size row, Size first) const {
    const int count = left_in_stripe(n / 2 + 1, first);
    const int last = static_cast<int>(min(n / 2 - first, Size{kStripe}));
    const auto is_edge = [&](int i) { return (first == 0 && offset(i) == 0) || offset(i) == last; };
    const auto from = x.row(row);
    const auto bins = generate<kEach>([&](int i) {
      const float factor = is_edge(i) ? edge_scale : scale;
      const bool there = offset(i) < count;
      const bool has_im = there && !(real_edges && is_edge(i));
      return float2{factor * (there ? from.re[first + offset(i)] : 0.0F),
                    factor * (has_im ? from.im[first + offset(i)] : 0.0F)};
    });
    const auto to = y.row(row);
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (offset(i) >= count) continue;
      to.re[first + offset(i)] = bins[i].x;
      to.im[first + offset(i)] = bins[i].y;
      if (!mirrors || is_edge(i)) continue;
      to.re[n - first - offset(i)] = bins[i].x;
      to.im[n - first - offset(i)] = -bins[i].y;
    }
  }
};

void frame(const kassay_frame_args& args, Call& call) {
  const int n = static_cast<int>(setting("n", args.n, 1, kLongestFrame));
  const int hop = hop_setting(args.hop, n);
  const Operand x = call.input("x", args.x, {kAny, kAny}, kF32);
  const Operand window = call.input("window", args.window, {n}, kF32);
  const Operand gain = call.input("gain", args.gain, {x.cols}, kOptionalF32);
  const Operand y = call.output("y", args.y, {x.rows, kAny, n}, kF32);
  const Operand y_im = call.output("y_im", args.y_im, {x.rows, y.shape[1], n}, kOptionalF32);
  run_stripes(call, y.rows, n,
              Frame{{x.rows, y.shape[1], x.cols, n, hop}, x, window, gain, y, y_im});
}

void overlap_add(const kassay_overlap_add_args& args, Call& call) {
  const Operand x = call.input("x", args.x, {kAny, kAny, kAny}, kF32);
  const int n = static_cast<int>(setting("n, the last size of x,", x.cols, 1, kLongestFrame));
  const Operand window = call.input("window", args.window, {n}, kF32);
  const Operand gain = call.input("gain", args.gain, {kAny}, kOptionalF32);
  const Operand y = call.output("y", args.y, {x.shape[0], gain.present ? gain.cols : kAny}, kF32);
  run_stripes(call, y.rows, y.cols,
              OverlapAdd{{y.rows, x.shape[1], y.cols, n, hop_setting(args.hop, n)},
                         x,
                         window,
                         gain,
                         y,
                         factor_setting("scale", args.scale),
                         args.accumulate != 0});
}

template <class Args>
void weigh_bins(const Args& args, Call& call, bool real_edges, bool mirrors) {
  const float scale = factor_setting("scale", args.scale);
  const float edge_scale = scale * factor_setting("edge_weight", args.edge_weight);
  const Operand x_re = call.input("x_re", args.x_re, {kAny, kAny}, kF32);
  const Size n = mirrors ? 2 * (x_re.cols - 1) : x_re.cols;
  if (n < 2 || n % 2 != 0)
    refuse("x_re is for a length n of %" PRId64 ", which must be even and positive", n);
  const Operand x_im = call.input("x_im", args.x_im, {x_re.rows, x_re.cols}, kF32);
  const Operand y_re = call.output("y_re", args.y_re, {x_re.rows, mirrors ? n : n / 2 + 1}, kF32);
  const Operand y_im = call.output("y_im", args.y_im, {x_re.rows, y_re.cols}, kF32);
  run_stripes(call, x_re.rows, n / 2 + 1,
              Bins{{x_re, x_im}, {y_re, y_im}, n, scale, edge_scale, real_edges, mirrors});
}

void half_spectrum(const kassay_half_spectrum_args& args, Call& call) {
  weigh_bins(args, call, args.real_edges != 0, false);
}

void hermitian(const kassay_hermitian_args& args, Call& call) {
  weigh_bins(args, call, true, true);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(frame)
KASSAY_EXPORT(half_spectrum)
KASSAY_EXPORT(hermitian)
KASSAY_EXPORT(overlap_add)
