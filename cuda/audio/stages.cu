// The STFT's stages on their own. A warp takes a stripe of a row, and each of its accesses is one
// run of floats: four to a lane where frames start at whole vectors, and otherwise one, as with 513
// bins. Where rows are far shorter than a stripe, each thread has a small stripe to itself.
//
// Reference: reference/audio/stages.hpp
// Contract: contracts/ops/audio/stages.cpp
// Check: kassay check frame half_spectrum hermitian overlap_add

#include <cinttypes>

#include "cuda/audio/framing.cuh"
#include "kassay/kernels/audio.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kVector = kPackSize<float>;

// Each of `Team` lanes has `Each` pieces of `Width` floats.
template <int Width, int Each, int Team>
struct Stripe {
  static constexpr int kLanes = Team;
  static constexpr int kStripe = Each * Width * kLanes;

  // Within the stripe, the column of the lane's piece i.
  __device__ static int offset(int i) { return (threadIdx.x + i * Team) * Width; }
  __device__ static int left_of(Size cols, Size first) { return min(cols - first, Size{kStripe}); }

  // The lane's pieces from `from` on. Those that are not there(i) hold `absent`.
  template <class There>
  __device__ static auto load(const float* from, There there, float absent = 0) {
    const float* own = anchored(from + offset(0));
    return generate<Each>([&](int i) {
      return there(i) ? load_floats<Width>(own + i * Team * Width)
                      : generate<Width>([&](int) { return absent; });
    });
  }

  // Element e of piece i is value(i, e).
  template <class Value>
  __device__ static void store(float* to, int count, Value value) {
    float* own = anchored(to + offset(0));
#pragma unroll
    for (int i = 0; i < Each; ++i) {
      if (offset(i) < count)
        store_floats(own + i * Team * Width, generate<Width>([&](int e) { return value(i, e); }));
    }
  }
};

// Calls stage(row, the stripe's first column) on every lane.
template <class Stage>
__global__ void __launch_bounds__(kThreads)
    stripe_kernel(Stage stage, Size rows, Divisor stripes_per_row) {
  const auto [row, stripe] =
      stripes_per_row.divide(Size{blockIdx.x} * (kThreads / Stage::Lanes::kLanes) + threadIdx.y);
  if (row < rows) stage(row, stripe * Stage::Lanes::kStripe);
}

template <class Stage>
void run_stripes(Call& call, Size rows, Size cols, const Stage& stage) {
  if (!call.ready()) return;
  const Size stripes = ceil_div(cols, Stage::Lanes::kStripe);
  constexpr unsigned kTeams = kThreads / Stage::Lanes::kLanes;
  call.launch(stripe_kernel<Stage>,
              {ceil_div(rows * stripes, kTeams), Stage::Lanes::kLanes, kTeams}, stage, rows,
              Divisor(stripes));
}

bool in_vectors(const Framing& framing, std::initializer_list<Tensor> operands) {
  return framing.hop % kVector == 0 && framing.n / 2 % kVector == 0 &&
         in_whole_packs(operands, kPackBytes);
}

template <int Width, int Team>
struct Frame {
  static constexpr int kEach = (Team == 1 ? 4 : 8) / Width;
  using Lanes = Stripe<Width, kEach, Team>;

  Framing framing;
  View<const float> x, window, gain;
  View<float> y, y_im;

  static constexpr int longest_short_frame() { return Width == 1 ? 80 : 160; }

  __device__ void operator()(Size row, Size first) const {
    const auto [item, frame] = framing.by_frames.divide(row);
    const Size origin = framing.start(frame) + first;
    const int count = Lanes::left_of(framing.n, first);
    const Range<int> inside = framing.inside(origin, count);
    const auto there = [&](int i) { return inside.has(Lanes::offset(i)); };
    const auto samples = Lanes::load(x.at(item, origin), there);
    const auto weights = Lanes::load(window.data + first, there);
    const auto gains = Lanes::load(gain.data + origin, [&](int i) { return gain && there(i); }, 1);
    Lanes::store(y.at(row, first), count,
                 [&](int i, int e) { return samples[i][e] * weights[i][e] * gains[i][e]; });
    if (y_im) Lanes::store(y_im.at(row, first), count, [](int, int) { return 0.0F; });
  }
};

template <int Width, int Team>
struct OverlapAdd {
  static constexpr int kEach = Team == 1 ? 1 : 4 / Width;
  static constexpr int kFramesInFlight = 4;
  using Lanes = Stripe<Width, kEach, Team>;

  Framing framing;
  View<const float> x, window, gain;
  View<float> y;
  float scale;
  bool accumulate;

  static constexpr int longest_short_frame() { return Width == 1 ? 24 : 448; }

  __device__ void operator()(Size item, Size first) const {
    const int count = Lanes::left_of(framing.length, first);
    const auto there = [&](int i) { return Lanes::offset(i) < count; };
    const auto gains = Lanes::load(gain.data + first, [&](int i) { return gain && there(i); }, 1);
    const auto olds =
        Lanes::load(y.at(item, first), [&](int i) { return accumulate && there(i); }, kNothing);
    const Range<Size> frames = framing.covering(first, first + count - 1);
    const int terms = static_cast<int>(max(frames.end - frames.begin, Size{0}));
    const float* rows = x.at(item * framing.frames + frames.begin, 0);
    const int origin = static_cast<int>(first - framing.start(frames.begin));
    // What the stripe has of a frame's row, or of the window.
    const auto part_of = [&](const float* row, int term) {
      const int m = origin - term * framing.hop;
      return Lanes::load(row + m, [&](int i) {
        return term < terms && static_cast<unsigned>(m + Lanes::offset(i)) < framing.n;
      });
    };
    Array<Floats<Width>, kEach> sums{};
#pragma unroll 1
    for (int done = 0; done < terms; done += kFramesInFlight) {
      const auto samples = generate<kFramesInFlight>(
          [&](int f) { return part_of(rows + (done + f) * x.stride, done + f); });
#pragma unroll
      for (int f = 0; f < kFramesInFlight; ++f) {
        const auto weights = part_of(window.data, done + f);
#pragma unroll
        for (int j = 0; j < kEach * Width; ++j) {
          float& sum = sums[j / Width][j % Width];
          sum = fmaf(weights[j / Width][j % Width], samples[f][j / Width][j % Width], sum);
        }
      }
    }
    Lanes::store(y.at(item, first), count,
                 [&](int i, int e) { return fmaf(sums[i][e], scale * gains[i][e], olds[i][e]); });
  }
};

// Weighs bins 0 to n/2. With `mirrors`, it also writes their conjugates at n − k.
template <int Team>
struct Bins {
  // So that one bin past a power of two needs no stripe of its own.
  static constexpr int kEach = Team == 1 ? 1 : 9;
  using Lanes = Stripe<1, kEach, Team>;

  Planes<const float> x;
  Planes<float> y;
  Size n;
  float scale, edge_scale;
  bool real_edges, mirrors;

  __device__ void operator()(Size row, Size first) const {
    const int count = Lanes::left_of(n / 2 + 1, first);
    const int last = Lanes::left_of(n / 2, first);
    const auto there = [&](int i) { return Lanes::offset(i) < count; };
    const auto is_edge = [&](int i) {
      return (i == 0 && first + threadIdx.x == 0) || Lanes::offset(i) == last;
    };
    const auto re = Lanes::load(x.re.at(row, first), there);
    const auto im = Lanes::load(x.im.at(row, first),
                                [&](int i) { return there(i) && !(real_edges && is_edge(i)); });
    const auto factor = [&](int i) { return is_edge(i) ? edge_scale : scale; };
    Lanes::store(y.re.at(row, first), count, [&](int i, int) { return factor(i) * re[i][0]; });
    Lanes::store(y.im.at(row, first), count, [&](int i, int) { return factor(i) * im[i][0]; });
    if (!mirrors) return;
    float* mirror_re = anchored(y.re.at(row, n - first - threadIdx.x));
    float* mirror_im = anchored(y.im.at(row, n - first - threadIdx.x));
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (!there(i) || is_edge(i)) continue;
      mirror_re[-i * kWarp] = scale * re[i][0];
      mirror_im[-i * kWarp] = -scale * im[i][0];
    }
  }
};

template <template <int, int> class Stage, class... Fields>
void run_framed(Call& call, Size rows, Size cols, bool vectors, const Framing& framing,
                const Fields&... fields) {
  const auto run = [&]<int Width>() {
    if (framing.n <= Stage<Width, 1>::longest_short_frame())
      return run_stripes(call, rows, cols, Stage<Width, 1>{framing, fields...});
    run_stripes(call, rows, cols, Stage<Width, kWarp>{framing, fields...});
  };
  vectors ? run.template operator()<kVector>() : run.template operator()<1>();
}

void frame(const kassay_frame_args& args, Call& call) {
  const int n = static_cast<int>(setting("n", args.n, 1, kLongestFrame));
  const int hop = hop_setting(args.hop, n);
  const Tensor x = call.input("x", args.x, {kAny, kAny}, kF32);
  const Tensor window = call.input("window", args.window, {n}, kF32);
  const Tensor gain = call.input("gain", args.gain, {x.cols}, kOptionalF32);
  const Tensor y = call.output("y", args.y, {x.rows, kAny, n}, kF32);
  const Tensor y_im = call.output("y_im", args.y_im, {x.rows, y.shape[1], n}, kOptionalF32);
  const Framing framing{x.rows, y.shape[1], x.cols, n, hop};
  run_framed<Frame>(call, y.rows, n, in_vectors(framing, {x, window, gain, y, y_im}), framing, x,
                    window, gain, y, y_im);
}

void overlap_add(const kassay_overlap_add_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny, kAny}, kF32);
  const int n = static_cast<int>(setting("n, the last size of x,", x.cols, 1, kLongestFrame));
  const Tensor window = call.input("window", args.window, {n}, kF32);
  const Tensor gain = call.input("gain", args.gain, {kAny}, kOptionalF32);
  const Tensor y = call.output("y", args.y, {x.shape[0], gain.present ? gain.cols : kAny}, kF32);
  const Framing framing{y.rows, x.shape[1], y.cols, n, hop_setting(args.hop, n)};
  run_framed<OverlapAdd>(call, y.rows, y.cols, in_vectors(framing, {x, window, gain, y}), framing,
                         x, window, gain, y, factor_setting("scale", args.scale),
                         args.accumulate != 0);
}

template <class Args>
void weigh_bins(const Args& args, Call& call, bool real_edges, bool mirrors) {
  const float scale = factor_setting("scale", args.scale);
  const float edge_scale = scale * factor_setting("edge_weight", args.edge_weight);
  const Tensor x_re = call.input("x_re", args.x_re, {kAny, kAny}, kF32);
  const Size n = mirrors ? 2 * (x_re.cols - 1) : x_re.cols;
  if (n < 2 || n % 2 != 0)
    refuse("x_re is for a length n of %" PRId64 ", which must be even and positive", n);
  const Tensor x_im = call.input("x_im", args.x_im, {x_re.rows, x_re.cols}, kF32);
  const Tensor y_re = call.output("y_re", args.y_re, {x_re.rows, mirrors ? n : n / 2 + 1}, kF32);
  const Tensor y_im = call.output("y_im", args.y_im, {x_re.rows, y_re.cols}, kF32);
  const auto run = [&]<int Team>() {
    run_stripes(call, x_re.rows, n / 2 + 1,
                Bins<Team>{{x_re, x_im}, {y_re, y_im}, n, scale, edge_scale, real_edges, mirrors});
  };
  constexpr Size kLongestShortRow = 160;
  n <= kLongestShortRow ? run.template operator()<1>() : run.template operator()<kWarp>();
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
