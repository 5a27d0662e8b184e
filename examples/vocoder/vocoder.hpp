// One training step of a source-filter vocoder, from kassay's kernels alone:
//
//   harmonic_source → stft ┐
//             randn → stft ┴→ source_filter → istft → stft → magnitude → masked_loss
//
// and back through the adjoints to the filter's controls, which a model would predict.
#pragma once

#include <array>
#include <cmath>
#include <numbers>

#include "../tensor.hpp"

struct Vocoder {
  static constexpr std::int64_t kBatch = 2;
  static constexpr std::int64_t kLength = 1024;
  static constexpr std::int64_t kFrame = 256;
  static constexpr std::int64_t kHop = 64;
  static constexpr std::int64_t kFrames = 1 + kLength / kHop;
  static constexpr std::int64_t kRows = kBatch * kFrames;
  static constexpr std::int64_t kBins = kFrame / 2 + 1;
  static constexpr double kSampleRate = 16000;
  static constexpr double kLevel = 0.1;

  struct Spectra {
    cudaStream_t stream;
    Tensor re{stream, kF32, {kBatch, kFrames, kBins}};
    Tensor im{stream, kF32, {kBatch, kFrames, kBins}};
  };

  cudaStream_t stream;
  Tensor phase = signal(), pitch = signal(), amplitude = signal();
  Tensor window{stream, kF32, {kFrame}};
  // Four blocks of rows: the logarithms of the harmonic and the noise gain, and a complex phase.
  Tensor controls{stream, kF32, {4 * kRows * kBins}};
  Tensor dcontrols{stream, kF32, {4 * kRows * kBins}};
  Tensor target{stream, kF32, {kRows, kBins}};
  Tensor loss{stream, kF32, {1}};

  Tensor harmonics = signal(), noise = signal(), audio = signal(), daudio = signal();
  Spectra of_harmonics{stream}, of_noise{stream}, of_audio{stream}, dof_audio{stream};
  Tensor filtered{stream, kF32, {kRows, 2 * kBins}}, dfiltered{stream, kF32, {kRows, 2 * kBins}};
  Tensor magnitude{stream, kF32, {kRows, kBins}}, dmagnitude{stream, kF32, {kRows, kBins}};
  // Ample for the loss and istft_backward. A call says so if it needs more.
  Tensor workspace{stream, kF32, {4 * kLength}};

  // Each item glides up from its own note. The filter starts flat.
  explicit Vocoder(cudaStream_t on) : stream(on) {
    constexpr double kTurn = 2 * std::numbers::pi;
    const auto hertz = [](std::size_t i) { return 110 + 0.05 * i; };
    pitch.fill(hertz);
    phase.fill([&, angle = 0.0](std::size_t i) mutable {
      return angle = std::fmod(angle + kTurn * hertz(i) / kSampleRate, kTurn);
    });
    amplitude.fill([](std::size_t) { return 1; });
    window.fill([](std::size_t m) { return (1 - std::cos(kTurn * m / kFrame)) / 2; });
    controls.fill([](std::size_t i) { return std::array{0, -2, 1, 0}.at(i / (kRows * kBins)); });
  }

  void forward() const {
    kassay_harmonic_source_args source = kassay_harmonic_source_init();
    source.phase = phase;
    source.pitch = pitch;
    source.amplitude = amplitude;
    source.y = harmonics;
    source.top = kSampleRate / 2;
    source.level = kLevel;
    check(kassay_harmonic_source(&source, stream));
    kassay_randn_args hiss = kassay_randn_init();
    hiss.y = noise;
    check(kassay_randn(&hiss, stream));
    stft(harmonics, of_harmonics);
    stft(noise, of_noise);

    const FilterInputs inputs(*this);
    kassay_source_filter_args filter = inputs.into(kassay_source_filter_init());
    filter.y = filtered;
    check(kassay_source_filter(&filter, stream));

    const View re = half_of(filtered, 0), im = half_of(filtered, 1);
    kassay_istft_args inverse = framed(kassay_istft_init());
    inverse.re = re;
    inverse.im = im;
    inverse.y = audio;
    check(kassay_istft(&inverse, stream));

    stft(audio, of_audio);
    const View audio_re = rows_of(of_audio.re), audio_im = rows_of(of_audio.im);
    kassay_magnitude_args size = kassay_magnitude_init();
    size.re = audio_re;
    size.im = audio_im;
    size.y = magnitude;
    check(kassay_magnitude(&size, stream));

    kassay_masked_loss_args error = with_workspace(kassay_masked_loss_init());
    error.x = magnitude;
    error.target = target;
    error.loss = loss;
    error.dx = dmagnitude;
    error.norm = KASSAY_L2;
    error.scale = 1.0 / (kRows * kBins);
    check(kassay_masked_loss(&error, stream));
  }

  void backward() const {
    const View audio_re = rows_of(of_audio.re), audio_im = rows_of(of_audio.im);
    const View daudio_re = rows_of(dof_audio.re), daudio_im = rows_of(dof_audio.im);
    kassay_magnitude_backward_args size = kassay_magnitude_backward_init();
    size.re = audio_re;
    size.im = audio_im;
    size.dy = dmagnitude;
    size.dre = daudio_re;
    size.dim = daudio_im;
    check(kassay_magnitude_backward(&size, stream));

    kassay_stft_backward_args transform = framed(kassay_stft_backward_init());
    transform.dre = dof_audio.re;
    transform.dim = dof_audio.im;
    transform.dx = daudio;
    check(kassay_stft_backward(&transform, stream));

    const View dre = half_of(dfiltered, 0), dim = half_of(dfiltered, 1);
    kassay_istft_backward_args inverse = with_workspace(framed(kassay_istft_backward_init()));
    inverse.dy = daudio;
    inverse.dre = dre;
    inverse.dim = dim;
    check(kassay_istft_backward(&inverse, stream));

    const FilterInputs inputs(*this);
    const std::array blocks = blocks_of(dcontrols);
    kassay_source_filter_backward_args filter = inputs.into(kassay_source_filter_backward_init());
    filter.dy = dfiltered;
    filter.dharmonic_gain = blocks[0];
    filter.dnoise_gain = blocks[1];
    filter.dphase_re = blocks[2];
    filter.dphase_im = blocks[3];
    check(kassay_source_filter_backward(&filter, stream));
  }

 private:
  [[nodiscard]] Tensor signal() const { return {stream, kF32, {kBatch, kLength}}; }

  // The filter works on rows of bins, and the transforms on items of frames. Views need no copies.
  static View rows_of(const Tensor& tensor, std::int64_t block = 0) {
    return {tensor, block * kRows * kBins, {kRows, kBins}, {kBins, 1}};
  }
  static std::array<View, 4> blocks_of(const Tensor& tensor) {
    return {rows_of(tensor, 0), rows_of(tensor, 1), rows_of(tensor, 2), rows_of(tensor, 3)};
  }
  static View half_of(const Tensor& tensor, std::int64_t half) {
    return {tensor, half * kBins, {kBatch, kFrames, kBins}, {kFrames * 2 * kBins, 2 * kBins, 1}};
  }

  struct FilterInputs {
    std::array<View, 4> controls, sources;

    explicit FilterInputs(const Vocoder& v)
        : controls(blocks_of(v.controls)),
          sources{rows_of(v.of_harmonics.re), rows_of(v.of_harmonics.im), rows_of(v.of_noise.re),
                  rows_of(v.of_noise.im)} {}

    template <class Args>
    [[nodiscard]] Args into(Args args) const {
      args.harmonic_gain = controls[0];
      args.noise_gain = controls[1];
      args.phase_re = controls[2];
      args.phase_im = controls[3];
      args.harmonic_re = sources[0];
      args.harmonic_im = sources[1];
      args.noise_re = sources[2];
      args.noise_im = sources[3];
      return args;
    }
  };

  template <class Args>
  [[nodiscard]] Args framed(Args args) const {
    args.window = window;
    args.n = kFrame;
    args.hop = kHop;
    return args;
  }

  template <class Args>
  [[nodiscard]] Args with_workspace(Args args) const {
    args.workspace = workspace.data();
    args.workspace_bytes = workspace.bytes();
    return args;
  }

  void stft(const Tensor& x, const Spectra& spectra) const {
    kassay_stft_args args = framed(kassay_stft_init());
    args.x = x;
    args.re = spectra.re;
    args.im = spectra.im;
    check(kassay_stft(&args, stream));
  }
};
