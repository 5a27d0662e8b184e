// Reference: reference/audio/transforms.hpp
// Kernels: cuda/audio/analysis.cu, fft.cu, synthesis.cu
// Check: kassay check fft istft istft_backward stft stft_backward
#include "reference/audio/transforms.hpp"

#include <fmt/format.h>

#include <numbers>

#include "contracts/ops/audio/framing.hpp"
#include "contracts/types/random.hpp"

namespace kassay::ops {
namespace {

using reference::Array;
using reference::Framing;
using reference::Matrix;

constexpr Size kLongest = 16384;
constexpr const char* kSpectra = "batch, frames, bins";
constexpr const char* kFlops = "20 * batch * frames * n";
const std::string kDirectSums =
    " A kernel that sums directly, as a matrix product does, declares `chain` and gets c u more.";

bool has_small_factors(Size n) {
  for (const Size factor : {2, 3, 5}) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

Dimension transform_length(Size step, const std::string& words, Size others_up_to = 0) {
  Listed lengths{words + "up to 16384, with no factors but 2, 3 and 5", {}, others_up_to};
  for (Size n = step; n <= kLongest; n += step) {
    if (has_small_factors(n)) lengths.sizes.push_back(n);
  }
  return {.name = "n", .least = step, .passed = step > 1, .only = lengths};
}

template <class Real>
reference::Planes<Real> planes(const Values<Real>& v, const char* re, const char* im) {
  return {v[re], v[im]};
}

// The values that one buffers of an FFT passes to one result are the input of a smaller DFT, so
// their 2-norm is at most the largest result. Roundings add up in that norm: 4u for the root, the
// product and the sum of each radix-2 buffers, and 8u for the window, the scale and a real
// transform's last step. A bound from the sum of |x| would be sqrt(n) times looser.
//
// A direct sum over the row is sound too, and errs as any sum does. A budget that always allowed
// for it would pass an FFT with roots by recurrence, so such a kernel says so by declaring its
// chain.
//
// Other lengths are a convolution (Bluestein's), which is three transforms of up to 4n.
double transform_roundoff(const Budget& b) {
  constexpr Size kEndless = Size{1} << 40U;
  const Size n = b.truth.integer("n");
  const bool declares_chain = b.c(kEndless) < kEndless;
  const double passes =
      has_small_factors(n) ? 8 + 4 * std::log2(n) : 3 * (8 + 4 * std::log2(4 * n));
  return (passes + (declares_chain ? b.c(n) : 0)) * b.u;
}

// Underflows do add up one by one, and each of about n of them is scaled by the other factors.
double transform_underflow(const Budget& b, double gain) {
  return 8 * b.truth.integer("n") * b.tiny * gain;
}

void bound_spectra(Budget& b, const char* re, const char* im, double gain) {
  const auto truth = planes(b.truth, re, im);
  auto bounds = planes(b.bounds, re, im);
  const double roundoff = transform_roundoff(b);
  const double underflow = transform_underflow(b, gain);
  reference::for_each_row(truth.re, [&](Size r) {
    const double peak = std::sqrt((truth.re.row(r).square() + truth.im.row(r).square()).maxCoeff());
    bounds.re.row(r) = bounds.im.row(r) = roundoff * peak + underflow;
  });
}

double size_of_scale(const Budget& b) { return 1 + std::abs(b.truth.real("scale")); }

// Each frame errs by its largest sample, through the window. Adding the frames, and for istft the
// squares of the envelope, rounds once more for each.
void bound_signal(Budget& b, reference::Planes<double> spectra,
                  reference::BinWeights<double> weight, const char* output, double gain) {
  const Framing framing = framing_of(b.truth);
  const double roundoff = transform_roundoff(b) + 2 * overlap_of(framing) * b.u;
  Array<double> window = b.truth["window"].abs();
  const auto errors = [&](Size r) {
    std::vector<double> samples = reference::inverse_real_dft(spectra.row(r, weight));
    const double peak = Matrix<double>(samples.data(), 1, framing.n).abs().maxCoeff();
    // A complex transform whose real part is kept is sound too. It carries the edge bins' imaginary
    // parts, which add to no real sample, but do round.
    const double edges = std::abs(spectra.im(r, 0)) + std::abs(spectra.im(r, framing.n / 2));
    const double carried = std::isfinite(edges) ? std::abs(weight(0)) * edges : 0;
    return Eigen::ArrayXd::Constant(framing.n, roundoff * (peak + carried));
  };
  reference::add_frames(errors, Matrix<double>(window.data(), 1, framing.n), framing,
                        b.bounds[output]);
  b.bounds[output] += overlap_of(framing) * transform_underflow(b, gain * size_of_scale(b));
  b.summed_into(output, overlap_of(framing));
}

// The samples whose envelope may round to either side of the least.
Eigen::Array<bool, 1, Eigen::Dynamic> undecided_samples(const Budget& b) {
  const Framing framing = framing_of(b.truth);
  const Array<double> ratio = envelope(b.truth["window"], framing) / reference::kLeastEnvelope;
  return (ratio.row(0) - 1).abs() <= b.c(overlap_of(framing)) * b.u;
}

// Chance gives no tone, whose energy is all in one bin, and no impulse, whose spectrum shows each
// root of the transform on its own.
void arrange_tones_and_impulses(Values<double>& v, Data data, Random& random) {
  auto [re, im] = planes(v, "x_re", "x_im");
  const Size n = re.cols();
  for (Size r = 0; r < re.rows() && (data == Data::constant || data == Data::sparse); ++r) {
    if (random.chance(0.3)) continue;
    const Size k = random.between(0, n - 1);
    for (Size m = 0; m < n; ++m) {
      const std::complex<double> value =
          data == Data::constant ? std::polar(1.0, 2 * std::numbers::pi * (k * m % n) / n)
          : m == k               ? 1.0
                                 : 0.0;
      re(r, m) = value.real();
      im(r, m) = value.imag();
    }
  }
}

// Real windows are smooth, and Hann's has a zero, which can leave a sample with no envelope.
void arrange_hann_window(Values<double>& v, Data data, Random& random) {
  if ((data != Data::normal && data != Data::positive) || random.chance(0.5)) return;
  auto window = v["window"];
  for (Size m = 0; m < window.size(); ++m)
    window(m) = (1 - std::cos(2 * std::numbers::pi * m / window.size())) / 2;
}

const Contract& fft = declare({
    .name = "fft",
    .family = "audio",
    .meaning = "y[k] = the sum over m of x[m] exp(-2 pi i k m / n), along each row. With `inverse` "
               "the sign is +. Neither direction divides by n.",
    .dtypes = {DType::f32},
    .dimensions = {{"rows"}, transform_length(1, "", Size{1} << 20U)},
    .operands = {in("x_re", "rows, n"), in("x_im", "rows, n"),
                 out("y_re", "rows, n").over({"x_re"}), out("y_im", "rows, n").over({"x_im"})},
    .parameters = {flag("inverse")},
    .arrange = arrange_tones_and_impulses,
    .independent = {{"rows"}},
    .reference =
        [](auto& v) {
          reference::fft(planes(v, "x_re", "x_im"), v.integer("inverse") != 0,
                         planes(v, "y_re", "y_im"));
        },
    .budget = {"(8 + 4 log2 n) u times the row's largest |y|; three times that of 4n where n has a "
               "factor above 5." +
                   kDirectSums,
               [](Budget& b) { bound_spectra(b, "y_re", "y_im", 1); }},
    .flops = "32 * rows * n",
    .workloads = {"rows=32768 n=1024", "rows=8192 n=4096", "rows=65536 n=480"},
    .required_cases = {"rows=1100 n=1024", "rows=37 n=400", "rows=37 n=480 values=sparse",
                       "rows=5 n=4096 values=sparse", "rows=5 n=4096 values=constant",
                       "rows=2 n=16000 values=sparse", "rows=2 n=13122", "rows=1 n=15625",
                       "rows=3 n=343", "rows=3 n=1331", "rows=3 n=2197", "rows=2 n=2744",
                       "rows=1 n=19683", "rows=2 n=30000", "rows=2 n=16411", "rows=1120 n=720",
                       "rows=98 n=8192"},
});

const std::vector<Dimension> short_time{kItems, {"frames"}, transform_length(2, "even, ")};

std::vector<Parameter> short_time_settings(bool accumulates) {
  std::vector<Parameter> all = framing({derived("bins", "n / 2 + 1"), scale()});
  if (accumulates) all.push_back(accumulate());
  return all;
}

// Frames hang over both ends of a signal by every share of their length, and by an odd number of
// samples as often as by an even one.
std::vector<std::string> short_time_cases() {
  std::vector<std::string> all = kLongSignals;
  for (const int n : {256, 400, 480, 512, 1024, 2048, 4096}) {
    all.push_back(fmt::format("batch=1 frames=48 n={} hop={} length={}", n, n / 64 * 2 + 1, n - 1));
  }
  return all;
}

const std::string kSpectrumBudget = "(8 + 4 log2 n) u times the frame's largest bin." + kDirectSums;
const std::string kSignalBudget =
    "Each of the F frames over a sample adds (8 + 4 log2 n + 2F) u times its own largest sample, "
    "through the same factors as its value." +
    kDirectSums;

const Contract& stft = declare({
    .name = "stft",
    .family = "audio",
    .meaning = "`frame`, `fft` and `half_spectrum` in one: bins 0 to n / 2 of each windowed frame, "
               "times `scale`. Frame f is centred on sample f hop, and the signal is zero outside "
               "its length. With 1 + length / hop frames this is torch.stft with constant padding, "
               "frames before bins. A shorter window must be padded to n.",
    .dtypes = {DType::f32},
    .dimensions = short_time,
    .operands = {in("x", "batch, length"), in("window", "n"), out("re", kSpectra),
                 out("im", kSpectra)},
    .parameters = short_time_settings(false),
    .arrange = arrange_hann_window,
    .independent = {{"batch"}},
    .reference =
        [](auto& v) {
          reference::stft(v["x"], v["window"], framing_of(v), v.real("scale"),
                          planes(v, "re", "im"));
        },
    .budget = {kSpectrumBudget,
               [](Budget& b) {
                 bound_spectra(b, "re", "im", size_of_scale(b) * gain_of(b, {"x", "window"}));
               }},
    .poison_ignored = [](Values<double>& v) { poison_uncovered_samples(v, "x"); },
    .flops = kFlops,
    .workloads = {"batch=32 frames=1025 n=1024"},
    .required_cases = short_time_cases(),
});

const Contract& stft_backward = declare({
    .name = "stft_backward",
    .forward = &stft,
    .meaning = "The adjoint of stft. The edge bins of dim are ignored, since those of im are 0.",
    .operands = {in("dre", kSpectra), in("dim", kSpectra), in("window", "n"),
                 gradient("dx", "batch, length")},
    .parameters = short_time_settings(true),
    .arrange = arrange_hann_window,
    .reference =
        [](auto& v) {
          reference::stft_backward(planes(v, "dre", "dim"), v["window"], framing_of(v),
                                   v.real("scale"), v["dx"]);
        },
    .budget = {kSignalBudget,
               [](Budget& b) {
                 bound_signal(b, planes(b.truth, "dre", "dim"),
                              {b.truth.integer("n"), b.truth.real("scale") / 2, 2}, "dx",
                              gain_of(b, {"dre", "dim", "window"}));
               }},
    .poison_ignored = [](Values<double>& v) { poison_edge_bins(v, "dim"); },
    .flops = kFlops,
    .workloads = {"batch=32 frames=1025 n=1024"},
    .required_cases = short_time_cases(),
});

void bound_istft(Budget& b) {
  const Size n = b.truth.integer("n");
  bound_signal(b, planes(b.truth, "re", "im"), {n, b.truth.real("scale") / n, 1}, "y",
               gain_of(b, {"re", "im", "window"}));
  auto bound = b.bounds["y"];
  bound.rowwise() *= inverse_envelope(b.truth["window"], framing_of(b.truth)).row(0);
  bound = undecided_samples(b).replicate(bound.rows(), 1).select(kInfinity, bound + b.tiny);
}

const Contract& istft = declare({
    .name = "istft",
    .family = "audio",
    .meaning = "`hermitian`, the inverse `fft` and `overlap_add` in one, times scale / n, and "
               "divided by the envelope: the sum of window^2 over the frames that cover a sample. "
               "So it undoes an stft with the reciprocal scale, as torch.istft does. Where the "
               "envelope is below 1e-11, y is 0. The edge bins of im are ignored.",
    .dtypes = {DType::f32},
    .dimensions = short_time,
    .operands = {in("re", kSpectra), in("im", kSpectra), in("window", "n"),
                 out("y", "batch, length")},
    .parameters = short_time_settings(false),
    .arrange = arrange_hann_window,
    .independent = {{"batch"}},
    .reference =
        [](auto& v) {
          reference::istft(planes(v, "re", "im"), v["window"], framing_of(v), v.real("scale"),
                           v["y"]);
        },
    .budget = {kSignalBudget, bound_istft},
    .poison_ignored = [](Values<double>& v) { poison_edge_bins(v, "im"); },
    .flops = kFlops,
    .workloads = {"batch=32 frames=1025 n=1024"},
    .required_cases = short_time_cases(),
});

// The envelope's error moves each sample by its own share, which the bins gather in 2-norm too.
void bound_istft_backward(Budget& b) {
  const Framing framing = framing_of(b.truth);
  const Array<double> gain = inverse_envelope(b.truth["window"], framing);
  bound_spectra(b, "dre", "dim",
                size_of_scale(b) * gain_of(b, {"dy", "window"}) *
                    (1 + gain.matrix().lpNorm<Eigen::Infinity>()));
  const auto undecided = undecided_samples(b);
  auto [re, im] = planes(b.bounds, "dre", "dim");
  // The edge bins weigh half, so the largest may be twice what it seems.
  re *= 2 + 2 * overlap_of(framing) * b.u / transform_roundoff(b);
  for (Size r = 0; undecided.any() && r < re.rows(); ++r) {
    framing.for_each_sample(r % framing.frames, [&, &re = re](Size, Size s) {
      if (undecided(s)) re.row(r) = kInfinity;
    });
  }
  im = re;
}

const Contract& istft_backward = declare({
    .name = "istft_backward",
    .forward = &istft,
    .meaning =
        "The adjoint of istft: the stft of dy over the envelope, times 2 scale / n, and half "
        "of that at the edge bins.",
    .operands = {in("dy", "batch, length"), in("window", "n"), gradient("dre", kSpectra),
                 gradient("dim", kSpectra)},
    .parameters = short_time_settings(true),
    .arrange = arrange_hann_window,
    .reference =
        [](auto& v) {
          reference::istft_backward(v["dy"], v["window"], framing_of(v), v.real("scale"),
                                    planes(v, "dre", "dim"));
        },
    .budget =
        {"2 (8 + 4 log2 n + F) u times the frame's largest bin, with F frames over a sample." +
             kDirectSums,
         bound_istft_backward},
    .poison_ignored = [](Values<double>& v) { poison_uncovered_samples(v, "dy"); },
    .flops = kFlops,
    .workloads = {"batch=32 frames=1025 n=1024"},
    .required_cases = short_time_cases(),
});

}  // namespace
}  // namespace kassay::ops
