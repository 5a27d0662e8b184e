// FFTW's unscaled transforms, for any number of threads at once.
#pragma once

#include <fftw3.h>

#include <complex>
#include <map>
#include <mutex>
#include <vector>

namespace kassay::reference {

template <class Real>
using Spectrum = std::vector<std::complex<Real>>;

namespace fftw {

template <class Real>
struct Api;

template <>
struct Api<double> {
  static constexpr std::pair kComplex{&fftw_plan_dft_1d, &fftw_execute_dft};
  static constexpr std::pair kFromReal{&fftw_plan_dft_r2c_1d, &fftw_execute_dft_r2c};
  static constexpr std::pair kToReal{&fftw_plan_dft_c2r_1d, &fftw_execute_dft_c2r};
};

template <>
struct Api<float> {
  static constexpr std::pair kComplex{&fftwf_plan_dft_1d, &fftwf_execute_dft};
  static constexpr std::pair kFromReal{&fftwf_plan_dft_r2c_1d, &fftwf_execute_dft_r2c};
  static constexpr std::pair kToReal{&fftwf_plan_dft_c2r_1d, &fftwf_execute_dft_c2r};
};

template <class Real>
Real* data_of(std::vector<Real>& values) {
  return values.data();
}
template <class Real>
auto* data_of(Spectrum<Real>& values) {
  return reinterpret_cast<Real(*)[2]>(values.data());
}

// Executing a plan is thread-safe, and making one is not.
inline std::mutex planner;

// Plans are kept for good. Estimated ones do not depend on timings, so results repeat; and every
// vector has the 16-byte alignment that they assume.
template <const auto& Kind, class From, class To, class... Sign>
void transform(std::size_t n, From& from, To& to, Sign... sign) {
  const auto [make, execute] = Kind;
  const auto make_plan = [&, make = make] {
    return make(static_cast<int>(n), data_of(from), data_of(to), sign..., FFTW_ESTIMATE);
  };
  using Plans = std::map<std::tuple<std::size_t, Sign...>, decltype(make_plan())>;
  thread_local Plans known;
  auto& plan = known[{n, sign...}];
  if (plan == nullptr) {
    const std::scoped_lock lock(planner);
    static Plans all;
    auto& shared = all[{n, sign...}];
    plan = shared = shared != nullptr ? shared : make_plan();
  }
  execute(plan, data_of(from), data_of(to));
}

}  // namespace fftw

// y[k] = Σ x[m] e^(∓2πi km/n), with the plus sign for the inverse.
template <class Real>
Spectrum<Real> dft(Spectrum<Real> x, bool inverse) {
  Spectrum<Real> y(x.size());
  fftw::transform<fftw::Api<Real>::kComplex>(x.size(), x, y,
                                             inverse ? FFTW_BACKWARD : FFTW_FORWARD);
  return y;
}

// Bins 0 to n/2 of the forward transform.
template <class Real>
Spectrum<Real> real_dft(std::vector<Real> x) {
  Spectrum<Real> bins(x.size() / 2 + 1);
  fftw::transform<fftw::Api<Real>::kFromReal>(x.size(), x, bins);
  return bins;
}

// The inverse transform of the Hermitian spectrum of even length that begins with `bins`.
template <class Real>
std::vector<Real> inverse_real_dft(Spectrum<Real> bins) {
  bins.front().imag(0);
  bins.back().imag(0);
  std::vector<Real> y(2 * (bins.size() - 1));
  fftw::transform<fftw::Api<Real>::kToReal>(y.size(), bins, y);
  return y;
}

}  // namespace kassay::reference
