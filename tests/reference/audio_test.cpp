#include <complex>
#include <numbers>
#include <thread>

#include "reference/audio/fourier.hpp"
#include "tests/reference/expect.hpp"

namespace {

Scope framed(Size frames, Size n, Size hop, Size length, Scope more = {}) {
  more.insert({{"batch", Size{1}}, {"frames", frames}, {"n", n}, {"hop", hop}, {"length", length}});
  return more;
}

}  // namespace

BOOST_AUTO_TEST_CASE(fft_in_both_directions_is_unscaled) {
  Scope row{{"rows", Size{1}}, {"n", Size{4}}};
  expect("fft", row, {{"x_re", {1, 2, 3, 4}}, {"x_im", {0, 0, 0, 0}}},
         {{"y_re", {10, -2, -2, -2}}, {"y_im", {0, 2, 0, -2}}});
  row["inverse"] = Size{1};
  expect("fft", row, {{"x_re", {10, -2, -2, -2}}, {"x_im", {0, 2, 0, -2}}},
         {{"y_re", {4, 8, 12, 16}}, {"y_im", {0, 0, 0, 0}}});
}

BOOST_AUTO_TEST_CASE(transforms_are_planned_on_several_threads_at_once) {
  constexpr int kThreads = 8;
  std::array<double, kThreads> worst{};
  const auto transform_impulses = [&](int thread) {
    for (int n = 2 + thread % 2; n < 200; n += 2) {
      reference::Spectrum<double> impulse(n);
      impulse[1] = 1;
      const auto roots = reference::dft(impulse, false);
      for (int k = 0; k < n; ++k) {
        const double error = std::abs(roots[k] - std::polar(1.0, -2 * std::numbers::pi * k / n));
        worst.at(thread) = std::max(worst.at(thread), error);
      }
    }
  };
  {
    std::array<std::jthread, kThreads> threads;
    for (int thread = 0; thread < kThreads; ++thread)
      threads.at(thread) = std::jthread(transform_impulses, thread);
  }
  BOOST_TEST(std::ranges::max(worst) < 1e-14);
}

BOOST_AUTO_TEST_CASE(frames_are_centred_and_padded_with_zeros) {
  const Numbers window{1, 10, 100, 1000};
  expect("frame", framed(2, 4, 2, 3), {{"x", {1, 2, 3}}, {"window", window}, {"gain", {1, 1, 2}}},
         {{"y", {0, 0, 100, 2000, 1, 20, 600, 0}}, {"y_im", Numbers(8)}});
  expect("overlap_add", framed(2, 4, 2, 5, {{"scale", 0.5}}),
         {{"x", {kNaN, kNaN, 1, 2, 3, 4, 5, 6}}, {"window", window}, {"gain", {2, 2, 2, 4, 2}}},
         {{"y", {103, 2040, 500, 12000, 0}}});
}

BOOST_AUTO_TEST_CASE(half_spectra_weigh_their_edges) {
  Scope row{{"rows", Size{1}}, {"n", Size{4}}, {"scale", 2.0}, {"edge_weight", 0.5}};
  expect("hermitian", row, {{"x_re", {1, 2, 3}}, {"x_im", {kNaN, 5, kNaN}}},
         {{"y_re", {1, 4, 3, 4}}, {"y_im", {0, 10, 0, -10}}});
  const ByName<Numbers> whole{{"x_re", {1, 2, 3, kNaN}}, {"x_im", {4, 5, 6, kNaN}}};
  expect("half_spectrum", row, whole, {{"y_re", {1, 4, 3}}, {"y_im", {4, 10, 6}}});
  row["real_edges"] = Size{1};
  expect("half_spectrum", row, whole, {{"y_im", {0, 10, 0}}});
}

// The frames are [0, 0, 1, 1] and [0, 1, 3, 2], and the last sample is under no window.
BOOST_AUTO_TEST_CASE(istft_undoes_stft_wherever_a_window_reaches) {
  const Numbers hann{0, 0.5, 1, 0.5};
  const Numbers re{2, -1, 0, 6, -3, 0};
  const Numbers im{0, 1, 0, 0, 1, 0};
  expect("stft", framed(2, 4, 2, 5), {{"x", {1, 2, 3, 4, 5}}, {"window", hann}},
         {{"re", re}, {"im", im}});
  expect("istft", framed(2, 4, 2, 5), {{"re", re}, {"im", im}, {"window", hann}},
         {{"y", {1, 2, 3, 4, 0}}});
}

BOOST_AUTO_TEST_CASE(magnitude_has_no_slope_at_zero) {
  const Scope row{{"rows", Size{1}}, {"bins", Size{2}}, {"eps", 0.0}};
  ByName<Numbers> inputs{{"re", {3, 0}}, {"im", {-4, 0}}};
  expect("magnitude", row, inputs, {{"y", {5, 0}}});
  inputs["dy"] = {10, 1};
  expect("magnitude_backward", row, inputs, {{"dre", {6, 0}}, {"dim", {-8, 0}}});
}

BOOST_AUTO_TEST_CASE(source_filter_turns_the_harmonics_and_limits_the_gains) {
  expect("source_filter", {{"rows", Size{1}}, {"bins", Size{1}}, {"limit", 1.0}, {"eps", 1e-20}},
         {{"harmonic_gain", {std::log(2.0)}},
          {"noise_gain", {50}},
          {"phase_re", {0}},
          {"phase_im", {7}},
          {"harmonic_re", {1}},
          {"harmonic_im", {3}},
          {"noise_re", {1}},
          {"noise_im", {0}}},
         {{"y", {std::numbers::e - 6, 2}}});
}

// At a pitch of 30 below a top of 100, the third harmonic is halfway down the taper.
BOOST_AUTO_TEST_CASE(harmonics_taper_to_the_top) {
  expect("harmonic_source",
         {{"batch", Size{1}}, {"length", Size{4}}, {"top", 100.0}, {"level", 0.5}},
         {{"phase", {1, 1, 1, 1}}, {"pitch", {30, 100, 0, 30}}, {"amplitude", {2, 2, 2, -2}}},
         {{"y", {std::sin(1.0) + std::sin(2.0) + std::sin(3.0) / 2, 0, 0, 0}}});
}
