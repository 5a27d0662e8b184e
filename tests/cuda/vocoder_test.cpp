// The example's gradient, from the kernels, against finite differences of the f64 references.
#include "examples/vocoder/vocoder.hpp"

#include <boost/test/unit_test.hpp>
#include <random>

#include "reference/audio/transforms.hpp"
#include "reference/audio/vocoder.hpp"

namespace {

namespace reference = kassay::reference;
using Array = reference::Array<double>;
using Matrix = reference::Matrix<double>;

constexpr auto kRows = Vocoder::kRows;
constexpr auto kBins = Vocoder::kBins;
constexpr reference::Framing kFraming{Vocoder::kFrames, Vocoder::kFrame, Vocoder::kHop,
                                      Vocoder::kLength};

Array read(const Tensor& tensor, Eigen::Index rows) {
  std::vector<float> values = tensor.read<float>();
  return reference::Matrix<float>(values.data(), rows, std::ssize(values) / rows).cast<double>();
}

Matrix view(Array& array) { return {array.data(), array.rows(), array.cols()}; }

struct Spectra {
  Array re{kRows, kBins};
  Array im{kRows, kBins};

  reference::Planes<double> planes() { return {view(re), view(im)}; }
};

// The loss as a function of the controls. Only the noise is taken from the kernels.
class ExactLoss {
 public:
  explicit ExactLoss(const Vocoder& v)
      : window_(read(v.window, 1)), target_(read(v.target, kRows)) {
    Array phase = read(v.phase, Vocoder::kBatch);
    Array pitch = read(v.pitch, Vocoder::kBatch);
    Array amplitude = read(v.amplitude, Vocoder::kBatch);
    Array harmonics(Vocoder::kBatch, Vocoder::kLength);
    reference::harmonic_source(view(phase), view(pitch), view(amplitude), Vocoder::kSampleRate / 2,
                               Vocoder::kLevel, view(harmonics));
    harmonics_ = stft(harmonics);
    noise_ = stft(read(v.noise, Vocoder::kBatch));
  }

  double operator()(Array controls) {
    const auto block = [&](int index) { return Matrix(&controls(index, 0), kRows, kBins); };
    Array filtered(kRows, 2 * kBins);
    reference::source_filter<double>(
        {block(0), block(1), block(2), block(3)},
        {view(harmonics_.re), view(harmonics_.im), view(noise_.re), view(noise_.im)}, 10, 1e-6,
        view(filtered));
    Spectra halves{filtered.leftCols(kBins), filtered.rightCols(kBins)};
    Array audio(Vocoder::kBatch, Vocoder::kLength);
    reference::istft(halves.planes(), view(window_), kFraming, 1.0, view(audio));
    Spectra spectra = stft(audio);
    Array magnitude(kRows, kBins);
    reference::magnitude(view(spectra.re), view(spectra.im), 1e-9, view(magnitude));
    return (magnitude - target_).square().mean();
  }

 private:
  Spectra stft(Array signal) {
    Spectra spectra;
    reference::stft(view(signal), view(window_), kFraming, 1.0, spectra.planes());
    return spectra;
  }

  Array window_, target_;
  Spectra harmonics_, noise_;
};

}  // namespace

BOOST_AUTO_TEST_CASE(the_vocoders_gradient_is_that_of_its_references) {
  std::mt19937 generator;
  std::normal_distribution<double> normal;
  Vocoder vocoder(nullptr);
  vocoder.controls.fill([&](std::size_t) { return normal(generator); });
  vocoder.target.fill([&](std::size_t) { return 5 * std::abs(normal(generator)); });
  vocoder.forward();
  vocoder.backward();

  ExactLoss loss(vocoder);
  const Array controls = read(vocoder.controls, 4);
  const Array gradient = read(vocoder.dcontrols, 4);
  BOOST_TEST(read(vocoder.loss, 1)(0) == loss(controls), boost::test_tools::tolerance(1e-6));

  // The transforms spread their roundoff over the bins, so errors go by the gradient's mean size.
  const auto expect_slope = [&](int block, const Array& direction) {
    constexpr double kStep = 1e-5;
    const double slope =
        (loss(controls + kStep * direction) - loss(controls - kStep * direction)) / (2 * kStep);
    const double size = std::sqrt(gradient.row(block).square().mean() * direction.square().sum());
    BOOST_TEST(std::abs((gradient * direction).sum() - slope) < 1e-4 * size);
  };
  for (int block = 0; block < 4; ++block) {
    Array direction = Array::Zero(4, kRows * kBins);
    for (const std::int64_t element :
         {std::int64_t{0}, kBins - 1, kBins + 7, kRows * kBins / 2 + 40, kRows * kBins - 2}) {
      direction(block, element) = 1;
      expect_slope(block, direction);
      direction(block, element) = 0;
    }
    for (int trial = 0; trial < 3; ++trial) {
      for (double& step : direction.row(block)) step = normal(generator) / 10;
      expect_slope(block, direction);
    }
  }
}
