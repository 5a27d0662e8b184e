// From spectra to a signal: istft, and the adjoint of stft. A block takes a run of frames in
// rounds. Its teams each invert one frame, and then all threads add the round's frames to running
// sums.
//
// A frame has exactly one sample at each remainder of the position by n. So a thread owns a few
// remainders and keeps one sum for each, which it writes out once no later frame reaches its
// sample. Each sum goes in the order of the frames, wherever the runs begin; a run first repeats
// the frames that overlap it from before.
//
// Reference: reference/audio/transforms.hpp
// Contract: contracts/ops/audio/transforms.cpp
// Check: kassay check istft stft_backward

#include "cuda/audio/short_time.cuh"
#include "kassay/kernels/audio.h"

namespace kassay::cuda {
namespace {

constexpr int kLeastThreads = 256;
constexpr int kClearThreads = 256;
constexpr int kRegistersToAMultiprocessor = 65536;
constexpr int kVector = kPackSize<float>;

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
__device__ void load_bins(Transform& transform, const Synthesis& job, Size row) {
  const int last = transform.points();
  const auto from = job.spectra.row(row);
  transform.load_pairs([&](int k, Complex w) {
    const auto bin = [&](int index) {
      const Complex value{__ldg(from.re + index), k > 0 ? __ldg(from.im + index) : 0.0F};
      return k == 0 ? job.edge_weight * value : value;
    };
    const Complex low = conjugate(bin(k));
    const Complex high = bin(last - k);
    const Complex even = low + high;
    const Complex odd = w * times_minus_i(low - high);
    return Points<2>{{even + odd, conjugate(even - odd)}};
  });
}

// The sums of `Width` neighbouring samples.
template <int Width>
struct Sums {
  Floats<Width> of_samples, of_squares;
};

template <class Transform>
class RunningSums {
 public:
  // Apart from the rest, which then stays in registers even where these cannot.
  static constexpr int kMostOwned =
      ceil_div(2 * Transform::kMostPoints, kVector* Transform::kThreads) * kVector;
  using Owned = Sums<kMostOwned>;

  __device__ RunningSums(const Transform& transform, const Synthesis& job, Owned& owned,
                         float* signal, Range<int> written)
      : transform_(transform), job_(job), owned_(owned), signal_(signal), written_(written) {}

  // Of the first `count` teams. `ends_signal` says that no frame follows them.
  __device__ void add_frames(int count, bool ends_signal) {
    const int hop = job_.framing.hop;
    if (hop % kVector == 0 && n() % kVector == 0 && is_aligned<kVector>(job_.window)) {
      add_frames<kVector>(count, ends_signal);
    } else {
      add_frames<1>(count, ends_signal);
    }
    start_ += count * hop;
  }

 private:
  __device__ int n() const { return 2 * transform_.points(); }

  template <int Width>
  __device__ void add_frames(int count, bool ends_signal) {
    constexpr int kUnrolled = Transform::kFixed ? kMostOwned : 1;
    const int thread = threadIdx.y * transform_.lanes() + threadIdx.x;
    const int threads = transform_.teams() * transform_.lanes();
#pragma unroll kUnrolled
    for (int j = 0; j * threads < n(); j += Width) {
      const int remainder = j * threads + thread * Width;
      if (remainder >= n()) break;
      Sums<Width> sums{};
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        if (start_ > 0) sums.of_samples[i] = owned_.of_samples[j + i];
        if (start_ > 0) sums.of_squares[i] = owned_.of_squares[j + i];
      }
      follow(remainder, count, ends_signal, sums);
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        owned_.of_samples[j + i] = sums.of_samples[i];
        owned_.of_squares[j + i] = sums.of_squares[i];
      }
    }
  }

  // Takes a remainder through the frames, in each of which it is at position m.
  template <int Width>
  __device__ void follow(int remainder, int count, bool ends_signal, Sums<Width>& sums) const {
    const int hop = job_.framing.hop;
    const int turn = hop % n();
    int m = remainder - start_ % n();
#pragma unroll 1
    for (int team = 0; team < count; ++team, m -= turn) {
      if (m < 0) m += n();
      const Floats<Width> w = load_floats<Width>(job_.window + m);
      const Floats<Width> samples = load_floats<Width>(&transform_.published(team)->re + m);
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        const bool is_odd = (Width == 1 ? m : i) % 2 != 0;
        sums.of_samples[i] = fmaf(w[i], is_odd ? -samples[i] : samples[i], sums.of_samples[i]);
        sums.of_squares[i] = fmaf(w[i], w[i], sums.of_squares[i]);
      }
      if (m < hop || (ends_signal && team == count - 1)) {
        write(start_ + team * hop + m, sums);
        sums = {};
      }
    }
  }

  template <int Width>
  __device__ void write(int position, const Sums<Width>& sums) const {
    const Floats<Width> values = generate<Width>([&](int i) {
      const float envelope = sums.of_squares[i];
      const float gain = envelope >= kLeastEnvelope ? quick_reciprocal(envelope) : 0.0F;
      return job_.scale * sums.of_samples[i] * (job_.normalise ? gain : 1.0F);
    });
    float* to = signal_ + position;
    const bool whole = written_.has(position) && written_.has(position + Width - 1);
    if (Width > 1 && whole && is_aligned<Width>(to) && !job_.accumulate)
      return store_floats(to, values);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      if (written_.has(position + i)) to[i] = values[i] + (job_.accumulate ? to[i] : kNothing);
    }
  }

  const Transform& transform_;
  const Synthesis& job_;
  Owned& owned_;
  float* signal_;       // at the start of the run's first frame, from which positions count
  Range<int> written_;  // the positions that are the run's to write
  int start_ = 0;       // of the coming frame
};

// Left to itself, the compiler keeps the twiddles of all rounds in registers, and fewer blocks fit.
// The limit goes through the launch bounds: with __maxnreg__, it no longer issues the loads
// together.
template <class Transform>
constexpr int kRegisters = Transform::kMostPoints <= 512 ? 80 : 128;

template <class Transform>
__global__ void __launch_bounds__(Transform::kThreads,
                                  kRegistersToAMultiprocessor /
                                      (kRegisters<Transform> * Transform::kThreads))
    synthesis_kernel(const __grid_constant__ typename Transform::Plan plan,
                     const __grid_constant__ Synthesis job, Runs runs) {
  const Framing& framing = job.framing;
  const auto [item, run] = runs.per_item.divide(blockIdx.x);
  const Size own = run * runs.own;
  const Size first = max(own - runs.repeated, Size{0});
  const int count = static_cast<int>(min(own + runs.own, framing.frames) - first);
  Range<int> written = framing.inside(framing.start(first), INT32_MAX);
  written.begin = max(written.begin, static_cast<int>(own - first) * framing.hop);

  const bool ends_signal = first + count == framing.frames;

  Transform transform(plan);
  typename RunningSums<Transform>::Owned owned;
  RunningSums<Transform> sums(transform, job, owned,
                              anchored(job.signal.at(item, framing.start(first))), written);
  for (int done = 0; done < count; done += transform.teams()) {
    // A team with no frame repeats the last.
    const int frame = min(done + static_cast<int>(threadIdx.y), count - 1);
    load_bins(transform, job, item * framing.frames + first + frame);
    transform.run();
    transform.publish();
    sums.add_frames(min(transform.teams(), count - done),
                    done + transform.teams() >= count && ends_signal);
    __syncthreads();
  }
}

__global__ void clear_kernel(View<float> signal, Divisor by_length, Size samples) {
  const Size index = Size{blockIdx.x} * kClearThreads + threadIdx.x;
  const auto [item, sample] = by_length.divide(index);
  if (index < samples) *signal.at(item, sample) = 0;
}

// Long runs repeat fewer frames, and short ones share out more evenly. This takes the length with
// the fewest rounds from the first block's start to the last one's end.
int frames_to_own(const Framing& framing, int repeated, const Teams& teams, int registers) {
  const Size multiprocessors = multiprocessor_count();
  const int threads = ceil_div(teams.lanes * teams.count, kWarp) * kWarp;
  const Size resident = multiprocessors * (kRegistersToAMultiprocessor / (registers * threads));
  const int least = std::max<int>(ceil_div(2 * repeated, teams.count), 2);
  const auto own = [&](int turns) { return turns * least * teams.count - repeated; };
  const auto rounds = [&](int turns) {
    return ceil_div(framing.batch * ceil_div(framing.frames, own(turns)), resident) * turns;
  };
  return own(std::ranges::min({1, 2, 3, 4, 5, 6}, {}, rounds));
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
    const int own = frames_to_own(framing, repeated, teams, kRegisters<Transform>);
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
  const Tensor re = call.input("re", args.re, {kAny, kAny, n / 2 + 1}, kF32);
  const Tensor im = call.input("im", args.im, {re.shape[0], re.shape[1], re.cols}, kF32);
  const View<const float> window = call.input("window", args.window, {n}, kF32);
  const Tensor y = call.output("y", args.y, {re.shape[0], kAny}, kF32);
  if (!call.ready()) return;
  synthesise(
      call,
      {{y.rows, re.shape[1], y.cols, n, hop}, {re, im}, window.data, y, scale / n, 1, true, false});
}

void stft_backward(const kassay_stft_backward_args& args, Call& call) {
  const int n = frame_length(args.n);
  const int hop = hop_setting(args.hop, n);
  const float scale = factor_setting("scale", args.scale);
  const Tensor dre = call.input("dre", args.dre, {kAny, kAny, n / 2 + 1}, kF32);
  const Tensor dim = call.input("dim", args.dim, {dre.shape[0], dre.shape[1], dre.cols}, kF32);
  const View<const float> window = call.input("window", args.window, {n}, kF32);
  const Tensor dx = call.output("dx", args.dx, {dre.shape[0], kAny}, kOptionalF32);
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
