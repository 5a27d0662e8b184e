// From spectra to a signal: istft, and the adjoint of stft. A block takes a run of frames in
// rounds. Its teams each invert one frame, and then all threads add the round's frames to running
// sums.
//
// A frame has exactly one sample at each remainder of the position by n. So a thread owns a few
// remainders and keeps one sum for each, which it writes out once no later frame reaches its
// sample. Each sum goes in the order of the frames, wherever the runs begin; a run first repeats
// the frames that overlap it from before.

#include "cuda/audio/short_time.cuh"
#include "cuda/common/approximate.cuh"
#include "kassay/kernels/audio.h"

namespace kassay::cuda {
namespace {

constexpr int kLeastThreads = 256;
constexpr int kClearThreads = 256;
constexpr int kLeastRun = 32;  // frames, the repeated ones included

struct Synthesis {
  Framing framing;
  Planes<const float> spectra;
  const float* window;
  View<float> signal;
  float scale;
  float edge_weight;  // of bins 0 and n/2
  bool normalise;     // by the envelope: the sum of the windows' squares
  bool accumulate;
};

struct Runs {
  int own, repeated;  // frames
  Divisor per_item;
};

// The inverse of store_bins() in analysis.cu. The points come out conjugated, so that the forward
// transform serves: its result is the frame with the odd samples negated.
template <class Transform>
__device__ void load_bins(Transform& transform, const Synthesis& job, Size row, bool live) {
  const int last = transform.points();
  const auto from = job.spectra.row(row);
  transform.load_pairs([&](int k, Complex w) {
    const auto bin = [&](int index) {
      const Complex value{live ? __ldg(from.re + index) : 0.0F,
                          live && k > 0 ? __ldg(from.im + index) : 0.0F};
      return k == 0 ? job.edge_weight * value : value;
    };
    const Complex low = conjugate(bin(k));
    const Complex high = bin(last - k);
    const Complex even = low + high;
    const Complex odd = w * times_minus_i(low - high);
    return Points<2>{{even + odd, conjugate(even - odd)}};
  });
}

template <class Transform>
class RunningSums {
 public:
  __device__ RunningSums(const Transform& transform, const Synthesis& job, float* signal,
                         Range<int> written)
      : transform_(transform), job_(job), signal_(signal), written_(written) {
    for_each_owned([&](int j, int /*m*/) { sums_[j] = envelopes_[j] = 0; });
  }

  __device__ void add_frame(int team) {
    for_each_owned([&](int j, int m) {
      const float w = __ldg(job_.window + m);
      const float sample = transform_.real(team, m);
      sums_[j] = fmaf(w, m % 2 == 0 ? sample : -sample, sums_[j]);
      envelopes_[j] = fmaf(w, w, envelopes_[j]);
      if (m >= job_.framing.hop) return;
      write(j, m);
      sums_[j] = envelopes_[j] = 0;
    });
    start_ += job_.framing.hop;
    shift_ += Transform::kFixed ? job_.framing.hop : job_.framing.hop % n();
    if (!Transform::kFixed && shift_ >= n()) shift_ -= n();
  }

  // After the signal's last frame.
  __device__ void finish() {
    for_each_owned([&](int j, int m) {
      if (m + job_.framing.hop < n()) write(j, m);
    });
  }

 private:
  static constexpr int kMostOwned = (2 * Transform::kMostPoints - 1) / Transform::kThreads + 1;

  __device__ int n() const { return 2 * transform_.points(); }

  // body(j, m): the thread's sum j is at sample m of the coming frame.
  template <class Body>
  __device__ void for_each_owned(Body body) const {
    const int thread = threadIdx.y * transform_.lanes() + threadIdx.x;
    const int threads = transform_.teams() * transform_.lanes();
    if constexpr (Transform::kFixed) {
#pragma unroll
      for (int j = 0; j < kMostOwned; ++j) body(j, (thread + j * threads - shift_) & (n() - 1));
    } else {
#pragma unroll 1
      for (int j = 0, remainder = thread; remainder < n(); ++j, remainder += threads)
        body(j, remainder - shift_ + (remainder < shift_ ? n() : 0));
    }
  }

  __device__ void write(int j, int m) const {
    const int position = start_ + m;
    if (!written_.has(position)) return;
    float value = job_.scale * sums_[j];
    if (job_.normalise)
      value = envelopes_[j] >= kLeastEnvelope ? quick_quotient(value, envelopes_[j]) : 0.0F;
    signal_[position] = job_.accumulate ? signal_[position] + value : value;
  }

  const Transform& transform_;
  const Synthesis& job_;
  float* signal_;       // at the start of the run's first frame, from which positions count
  Range<int> written_;  // the positions that are the run's to write
  int start_ = 0;       // of the coming frame
  int shift_ = 0;       // the same, up to a multiple of n
  float sums_[kMostOwned];
  float envelopes_[kMostOwned];
};

template <class Transform>
__global__ void __launch_bounds__(Transform::kThreads)
    synthesis_kernel(const __grid_constant__ typename Transform::Plan plan,
                     const __grid_constant__ Synthesis job, Runs runs) {
  const Framing& framing = job.framing;
  const auto [item, run] = runs.per_item.divide(blockIdx.x);
  const Size own = run * runs.own;
  const Size first = max(own - runs.repeated, Size{0});
  const int count = static_cast<int>(min(own + runs.own, framing.frames) - first);
  Range<int> written = framing.inside(framing.start(first), INT32_MAX);
  written.begin = max(written.begin, static_cast<int>(own - first) * framing.hop);

  Transform transform(plan);
  RunningSums sums(transform, job, anchored(job.signal.at(item, framing.start(first))), written);
  for (int done = 0; done < count; done += transform.teams()) {
    const int frame = done + threadIdx.y;
    load_bins(transform, job, item * framing.frames + first + frame, frame < count);
    transform.run();
    transform.publish();
    const int teams = min(transform.teams(), count - done);
#pragma unroll 1
    for (int team = 0; team < teams; ++team) sums.add_frame(team);
    __syncthreads();
  }
  if (first + count == framing.frames) sums.finish();
}

__global__ void clear_kernel(View<float> signal, Divisor by_length, Size samples) {
  const Size index = Size{blockIdx.x} * kClearThreads + threadIdx.x;
  const auto [item, sample] = by_length.divide(index);
  if (index < samples) *signal.at(item, sample) = 0;
}

void synthesise(Call& call, const Synthesis& job) {
  const Framing& framing = job.framing;
  const bool has_gaps = framing.frames == 0 || framing.hop > framing.n ||
                        framing.start(framing.frames - 1) + framing.n < framing.length;
  if (has_gaps && !job.accumulate) {
    const Size samples = framing.batch * framing.length;
    call.launch(clear_kernel, {ceil_div(samples, kClearThreads), kClearThreads}, job.signal,
                Divisor(framing.length), samples);
  }
  with_real_transform<kLeastThreads>(framing.n, [&]<class Transform>() {
    const typename Transform::Plan plan(framing.n / 2);
    const Teams teams = plan.teams(framing.frames);
    const int repeated = (framing.n - 1) / framing.hop;
    const int own =
        ceil_div(std::max(kLeastRun, 4 * repeated), teams.count) * teams.count - repeated;
    const Size per_item = ceil_div(framing.frames, own);
    const Launch shape = teams.launch(framing.batch * per_item);
    allow_shared(synthesis_kernel<Transform>, shape.shared_bytes);
    call.launch(synthesis_kernel<Transform>, shape, plan, job, {own, repeated, Divisor(per_item)});
  });
}

void istft(const kassay_istft_args& args, Call& call) {
  const int n = frame_length(args.n);
  const int hop = hop_setting(args.hop, n);
  const float scale = factor_setting("scale", args.scale);
  const Operand re = call.input("re", args.re, {kAny, kAny, n / 2 + 1}, kF32);
  const Operand im = call.input("im", args.im, {re.shape[0], re.shape[1], re.cols}, kF32);
  const View<const float> window = call.input("window", args.window, {n}, kF32);
  const Operand y = call.output("y", args.y, {re.shape[0], kAny}, kF32);
  if (!call.ready()) return;
  synthesise(
      call,
      {{y.rows, re.shape[1], y.cols, n, hop}, {re, im}, window.data, y, scale / n, 1, true, false});
}

void stft_backward(const kassay_stft_backward_args& args, Call& call) {
  const int n = frame_length(args.n);
  const int hop = hop_setting(args.hop, n);
  const float scale = factor_setting("scale", args.scale);
  const Operand dre = call.input("dre", args.dre, {kAny, kAny, n / 2 + 1}, kF32);
  const Operand dim = call.input("dim", args.dim, {dre.shape[0], dre.shape[1], dre.cols}, kF32);
  const View<const float> window = call.input("window", args.window, {n}, kF32);
  const Operand dx = call.output("dx", args.dx, {dre.shape[0], kAny}, kOptionalF32);
  if (!call.ready() || !dx.present) return;
  // The inverse transform counts each bin twice, but for the two at the edges.
  synthesise(call, {{dx.rows, dre.shape[1], dx.cols, n, hop},
                    {dre, dim},
                    window.data,
                    dx,
                    scale / 2,
                    2,
                    false,
                    args.accumulate != 0});
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(istft)
KASSAY_EXPORT(stft_backward)
