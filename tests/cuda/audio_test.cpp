// The audio and alignment ops through the C interface: what spans several ops, every length, and
// the bad settings that the suite does not draw.
#include <numbers>
#include <random>

#include "reference/alignment/alignment.hpp"
#include "reference/audio/fourier.hpp"
#include "tests/cuda/on_device.hpp"

namespace {

namespace reference = kassay::reference;
using Floats = std::vector<float>;
using Counts = std::vector<std::uint32_t>;

constexpr double kU = 0x1p-24;
constexpr double kTurn = 2 * std::numbers::pi;

Floats noise(std::int64_t count) {
  static std::mt19937 generator;
  Floats values(count);
  std::ranges::generate(values, [] { return std::normal_distribution<float>()(generator); });
  return values;
}

Floats hann(std::int64_t n) {
  Floats window(n);
  for (std::int64_t m = 0; m < n; ++m) window[m] = (1 - std::cos(kTurn * m / n)) / 2;
  return window;
}

bool has_small_factors(int n) {
  return std::gcd(n, 16384) * std::gcd(n, 6561) * std::gcd(n, 15625) == n;
}

// The arguments of both transforms of one signal.
struct RoundTrip {
  std::int64_t n, hop, length;
  OnDevice<float> x{{2, length}, noise(2 * length)};
  OnDevice<float> window{{n}, hann(n)};
  OnDevice<float> re{{2, 1 + length / hop, n / 2 + 1}};
  OnDevice<float> im{{2, 1 + length / hop, n / 2 + 1}};
  OnDevice<float> y{{2, length}};

  template <class Args>
  [[nodiscard]] Args shared(Args args) const {
    args.window = window.tensor();
    args.re = re.tensor();
    args.im = im.tensor();
    args.n = n;
    args.hop = hop;
    return args;
  }
  [[nodiscard]] kassay_stft_args there() const {
    kassay_stft_args args = shared(kassay_stft_init());
    args.x = x.tensor();
    return args;
  }
  [[nodiscard]] kassay_istft_args back() const {
    kassay_istft_args args = shared(kassay_istft_init());
    args.y = y.tensor();
    return args;
  }
};

}  // namespace

BOOST_AUTO_TEST_CASE(fft_takes_every_length_up_to_its_limit) {
  constexpr int kLongest = 1 << 20;
  for (int n = 0; n <= kLongest + 1; ++n) {
    const bool valid = n > 0 && n <= kLongest;
    const bool is_direct = valid && has_small_factors(n);
    if (n > 50 && n < kLongest && (!is_direct || n > 16875) && n != 65537) continue;
    const Floats x_re = noise(n);
    const Floats x_im = noise(n);
    const OnDevice<float> re({1, n}, x_re);
    const OnDevice<float> im({1, n}, x_im);
    kassay_fft_args args = kassay_fft_init();
    args.x_re = args.y_re = re.tensor();
    args.x_im = args.y_im = im.tensor();
    if (!valid) {
      refused(kassay_fft(&args, nullptr), "x_re has rows of n = " + std::to_string(n));
      continue;
    }
    BOOST_REQUIRE(kassay_fft_workspace(&args, &args.workspace_bytes) == KASSAY_SUCCESS);
    const int floats = static_cast<int>(args.workspace_bytes / sizeof(float)) + 1;
    const OnDevice<float> workspace({floats}, Floats(floats));
    args.workspace = workspace.tensor()->data;
    BOOST_REQUIRE(kassay_fft(&args, nullptr) == KASSAY_SUCCESS);
    reference::Spectrum<double> x(n);
    for (int m = 0; m < n; ++m) x[m] = {x_re[m], x_im[m]};
    const auto want = reference::dft(x, false);
    const Floats y_re = re.read();
    const Floats y_im = im.read();
    double error = 0;
    double size = 0;
    for (int k = 0; k < n; ++k) {
      error += std::norm(want[k] - std::complex<double>(y_re[k], y_im[k]));
      size += std::norm(want[k]);
    }
    // Independent roundings give about sqrt(log2 n) u, which is far inside the contract's budget.
    // A convolution has those of three transforms of up to 4n, and of three chirps.
    const double roundings = is_direct ? std::log2(n) : 3 * std::log2(4 * n) + 3;
    BOOST_TEST(std::sqrt(error / size) <= (1 + std::sqrt(roundings)) * kU,
               "n = " << n << ": " << std::sqrt(error / size) / kU);
  }
}

BOOST_AUTO_TEST_CASE(istft_returns_what_stft_was_given) {
  for (const auto [n, hop] : std::initializer_list<std::array<std::int64_t, 2>>{
           {1024, 256}, {512, 128}, {400, 160}, {480, 120}, {2048, 441}, {4096, 1024}, {16, 1}}) {
    const RoundTrip trip{n, hop, 40 * hop + 3};
    kassay_stft_args there = trip.there();
    kassay_istft_args back = trip.back();
    there.scale = 0.25;
    back.scale = 4;
    BOOST_REQUIRE(kassay_stft(&there, nullptr) == KASSAY_SUCCESS);
    BOOST_REQUIRE(kassay_istft(&back, nullptr) == KASSAY_SUCCESS);
    const Floats x = trip.x.read();
    const Floats y = trip.y.read();
    double error = 0;
    for (std::size_t s = 0; s < x.size(); ++s)
      error = std::max<double>(error, std::abs(y[s] - x[s]));
    // One transform's budget, which both must share.
    BOOST_TEST(error <= (8 + 4 * std::log2(n)) * kU * std::ranges::max(x),
               "n = " << n << ": " << error);
  }
}

BOOST_AUTO_TEST_CASE(bad_framings_are_refused_by_name) {
  const RoundTrip trip{16, 4, 40};
  const OnDevice<float> long_window({17});
  const auto both_refuse = [&](auto edit, const std::string& message) {
    kassay_stft_args there = trip.there();
    kassay_istft_args back = trip.back();
    edit(there);
    edit(back);
    refused(kassay_stft(&there, nullptr), message);
    refused(kassay_istft(&back, nullptr), message);
  };
  both_refuse([](auto& args) { args.hop = 0; }, "hop is 0");
  both_refuse([](auto& args) { args.hop = -2; }, "hop is -2");
  both_refuse([](auto& args) { args.scale = NAN; }, "scale is nan");
  both_refuse([&](auto& args) { args.window = long_window.tensor(); }, "window has size 17");
  for (const int n : {0, -16, 14, 15, 32768})
    both_refuse([n](auto& args) { args.n = n; }, "n is " + std::to_string(n));
  BOOST_TEST(std::ranges::count(trip.y.read(), 0.0F) == 80);

  kassay_frame_args frame = kassay_frame_init();
  frame.n = 16;
  frame.hop = 0;
  refused(kassay_frame(&frame, nullptr), "hop is 0");
}

// 40 Hz under a top of 20 kHz. The sum peaks near 325, where one unit of f32 is 3e-5.
BOOST_AUTO_TEST_CASE(five_hundred_harmonics_keep_f32_accuracy) {
  constexpr std::int64_t kSamples = 4000;
  Floats phases(kSamples);
  for (int i = 0; i < kSamples; ++i) {
    const double near_a_turn =
        std::pow(10.0, -i / 200.0) * (i % 2 == 0 ? 1 : -1) + i / 2 % 2 * kTurn;
    phases[i] = i < kSamples / 2 ? near_a_turn : kTurn * (2.0 * i / kSamples - 1);
  }
  const OnDevice<float> phase({1, kSamples}, phases);
  const OnDevice<float> pitch({1, kSamples}, Floats(kSamples, 40));
  const OnDevice<float> amplitude({1, kSamples}, Floats(kSamples, 1));
  kassay_harmonic_source_args args = kassay_harmonic_source_init();
  args.phase = args.y = phase.tensor();
  args.pitch = pitch.tensor();
  args.amplitude = amplitude.tensor();
  BOOST_REQUIRE(kassay_harmonic_source(&args, nullptr) == KASSAY_SUCCESS);
  const Floats y = phase.read();
  double error = 0;
  for (int i = 0; i < kSamples; ++i) {
    double want = 0;
    for (int k = 1; k < 500; ++k)
      want += std::min(1.0, (500 - k) / 100.0) * std::sin(k * double{phases[i]});
    error = std::max(error, std::abs(y[i] - want));
  }
  BOOST_TEST_MESSAGE("largest error " << error);
  BOOST_TEST(std::ranges::max(y) > 300);
  BOOST_TEST(error < 32 * kU * 325);
}

// More tokens than a block's warps hold go round several times. Ties must go the reference's way.
BOOST_AUTO_TEST_CASE(long_alignments_equal_the_references) {
  constexpr std::int64_t kItems = 5;
  constexpr std::int64_t kTokens = 1100;
  constexpr std::int64_t kFrames = 1201;
  Floats scores = noise(kItems * kTokens * kFrames);
  for (float& score : scores) score = std::round(score);
  Floats lengths{1100, 0, 1025, 600, 513, 1201, 7, 1025, 599, 1185};
  const OnDevice<float> given({kItems, kTokens, kFrames}, scores);
  const OnDevice<std::uint32_t> token_len({kItems}, {lengths.begin(), lengths.begin() + kItems});
  const OnDevice<std::uint32_t> frame_len({kItems}, {lengths.begin() + kItems, lengths.end()});
  const OnDevice<std::uint32_t> durations({kItems, kTokens});
  const OnDevice<std::uint32_t> status({kItems});
  kassay_monotonic_align_args args = kassay_monotonic_align_init();
  args.scores = given.tensor();
  args.token_len = token_len.tensor();
  args.frame_len = frame_len.tensor();
  args.durations = durations.tensor();
  args.status = status.tensor();
  BOOST_REQUIRE(kassay_monotonic_align_workspace(&args, &args.workspace_bytes) == KASSAY_SUCCESS);
  const OnDevice<float> workspace(
      {static_cast<std::int64_t>(args.workspace_bytes / sizeof(float))});
  args.workspace = workspace.tensor()->data;
  BOOST_REQUIRE(kassay_monotonic_align(&args, nullptr) == KASSAY_SUCCESS);

  Floats want(kItems * kTokens);
  Floats unused(kItems);
  reference::monotonic_align<float>({scores.data(), kItems * kTokens, kFrames},
                                    {lengths.data(), 1, kItems},
                                    {lengths.data() + kItems, 1, kItems},
                                    {want.data(), kItems, kTokens}, {unused.data(), 1, kItems});
  BOOST_TEST(std::ranges::equal(durations.read(), want));
  BOOST_TEST(status.read() == (Counts{0, 0, 0, 1, 0}));
}
