// Fits the filter of vocoder.hpp so that its voice has a formant at 1 kHz, and fails unless the
// loss falls tenfold. With kassay installed:
//
//   nvcc -std=c++20 -cudart shared vocoder.cpp -lkassay_kernels -o vocoder && ./vocoder

#include "vocoder.hpp"

#include <cstdio>

namespace {

constexpr int kSteps = 30;

// The magnitudes of the flat filter's voice, shaped by the formant.
void set_target(Vocoder& vocoder) {
  vocoder.forward();
  const std::vector<float> flat = vocoder.magnitude.read<float>();
  vocoder.target.fill([&](std::size_t i) {
    const double hertz = i % Vocoder::kBins * Vocoder::kSampleRate / Vocoder::kFrame;
    return flat[i] * (0.3 + 2 * std::exp(-std::pow((hertz - 1000) / 400, 2)));
  });
}

// The loss before each step.
std::vector<float> fit(cudaStream_t stream) {
  Vocoder vocoder(stream);
  set_target(vocoder);
  const std::int64_t count = 4 * Vocoder::kRows * Vocoder::kBins;
  const Tensor m(stream, kF32, {count});
  const Tensor v(stream, kF32, {count});
  kassay_adam_args adam = kassay_adam_init();
  adam.p = vocoder.controls;
  adam.g = vocoder.dcontrols;
  adam.m = m;
  adam.v = v;
  adam.lr = 0.1;

  std::vector<float> losses(kSteps);
  for (int step = 0; step < kSteps; ++step) {
    vocoder.forward();
    vocoder.backward();
    adam.correction1 = 1 - std::pow(adam.beta1, step + 1);
    adam.correction2 = 1 - std::pow(adam.beta2, step + 1);
    check(kassay_adam(&adam, stream));
    losses[step] = vocoder.loss.read<float>().front();
  }
  return losses;
}

}  // namespace

int main() try {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  const std::vector<float> losses = fit(stream);
  check(cudaStreamDestroy(stream));
  std::printf("the spectral loss went from %.4f to %.4f in %d steps\n", losses.front(),
              losses.back(), kSteps);
  if (!(losses.back() < losses.front() / 10)) throw std::runtime_error("that is less than tenfold");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "vocoder: %s\n", error.what());
  return 1;
}
