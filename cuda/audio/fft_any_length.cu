// The FFT of lengths that no block can take whole: Stockham's passes through the workspace, each
// of a radix that a team transforms in shared memory. Neighbouring teams take neighbouring
// butterflies, which keeps the strided accesses together.
//
// A length with a prime factor above 5 becomes a convolution, by Bluestein's identity. With the
// chirp c[m] = exp(−iπm²/n), y = c·((x·c) ∗ conj c). That takes transforms of a length from 2n − 1
// on, and conj c goes through the first as one more row.
//
// Reference: reference/audio/transforms.hpp
// Contract: contracts/ops/audio/transforms.cpp
// Check: kassay check fft

#include "cuda/audio/fft_any_length.hpp"

#include <cmath>
#include <vector>

#include "cuda/audio/framing.cuh"
#include "cuda/audio/transform.cuh"

namespace kassay::cuda {
namespace {

using Transform = SharedTransform<kAnyLength>;

// The longest transform that is one pass, and the largest radix of any other.
constexpr Size kLongestSinglePass = 4096;
constexpr Size kLargestRadix = 160;

// exp(−2πi·part/whole), for a part below the whole. Both are exact in f32.
__device__ Complex turn(int part, int whole) {
  const float half_turns = 2.0F * (2 * part > whole ? part - whole : part) / whole;
  Complex result;
  sincospif(-half_turns, &result.im, &result.re);
  return result;
}

struct Step {
  // `chirped` multiplies by the chirp and pads with zeros. `filtered` multiplies by the last row
  // and conjugates, so that the forward transform inverts.
  enum class From { planes, chirped, workspace, filtered } from;
  enum class To { planes, chirped, workspace } to;
  Planes<const float> x;
  Planes<float> y;
  const Complex* source;
  Complex* target;
  Size rows;       // of x
  Size teams;      // in all
  int n;           // of x
  int length;      // of the transform
  int done;        // the product of the radices so far
  Divisor apart;   // a butterfly's points
  Divisor period;  // of the chirp

  __device__ Complex chirp(int m) const {
    return turn(static_cast<int>(period.divide(Size{m} * m).remainder), 2 * n);
  }

  __device__ Complex read(Size row, int m) const {
    if (from == From::workspace) return source[row * length + m];
    if (from == From::filtered)
      return conjugate(source[row * length + m] * source[rows * length + m]);
    const int gap = row < rows ? m : min(m, length - m);
    if (gap >= n) return {};
    const Complex factor = from == From::chirped ? chirp(gap) : Complex{};
    if (row == rows) return (1.0F / length) * conjugate(factor);
    const Complex value{x.row(row).re[m], x.row(row).im[m]};
    return from == From::chirped ? value * factor : value;
  }

  __device__ void write(Size row, int k, Complex value) const {
    if (to == To::workspace) {
      target[row * length + k] = value;
    } else if (k < n) {
      if (to == To::chirped) value = conjugate(value) * chirp(k);
      y.row(row).re[k] = value.re;
      y.row(row).im[k] = value.im;
    }
  }
};

__global__ void __maxnreg__(Transform::kRegisters)
    pass_kernel(const __grid_constant__ Transform::Plan plan, const __grid_constant__ Step step) {
  Transform transform(plan);
  const Size team = Size{blockIdx.x} * transform.teams() + threadIdx.y;
  const bool live = team < step.teams;
  const Divisor::Result place = step.apart.divide(team);
  const int butterfly = static_cast<int>(place.remainder);
  const int radix = transform.points();
  const int apart = step.length / radix;
  const int k = butterfly % step.done;
  transform.load([&](int r) {
    const Complex point = live ? step.read(place.quotient, butterfly + r * apart) : Complex{};
    return step.done > 1 ? point * turn(r * k, step.done * radix) : point;
  });
  transform.run();
  if (!live) return;
  transform.store([&](int r, Complex point) {
    step.write(place.quotient, (butterfly - k) * radix + k + r * step.done, point);
  });
}

// As few as will do, and alike in size.
std::vector<int> radices_of(Size length) {
  if (length <= kLongestSinglePass) return {static_cast<int>(length)};
  std::vector<int> radices;
  while (length > 1) {
    const double passes = std::ceil(std::log(length) / std::log(kLargestRadix + 0.5));
    const double even = std::pow(length, 1 / passes);
    Size best = 1;
    for (Size radix = 2; radix <= kLargestRadix; ++radix) {
      // The least from `even` on, or else the largest.
      if (length % radix == 0 && static_cast<double>(best) < even - 1e-6) best = radix;
    }
    radices.push_back(static_cast<int>(best));
    length /= best;
  }
  return radices;
}

}  // namespace

void fft_in_passes(Call& call, const FftOperands& operands) {
  const Size rows = operands.x_re.rows;
  const Size n = operands.x_re.cols;
  const bool convolves = !is_smooth(n);
  Size length = convolves ? 2 * n - 1 : n;
  while (!is_smooth(length)) ++length;
  const std::vector<int> radices = radices_of(length);
  // Passes take the two in turn. The second is idle where nothing would be written to it.
  const Size held_rows = rows + (convolves ? 1 : 0);
  const bool needs_both = radices.size() > (convolves ? 1 : 2);
  auto* target = reinterpret_cast<Complex*>(call.scratch(2 * held_rows * length));
  auto* source = reinterpret_cast<Complex*>(call.scratch(needs_both ? 2 * held_rows * length : 0));
  if (!call.ready() || rows == 0) return;

  const auto transform = [&](Size count, Step::From from, Step::To to) {
    for (int done = 1; const int radix : radices) {
      const Size teams = count * (length / radix);
      const Transform::Plan plan(radix);
      const Teams block = plan.teams(teams);
      call.launch(pass_kernel, block.launch(ceil_div(teams, block.count)), plan,
                  {done == 1 ? from : Step::From::workspace,
                   Size{done} * radix == length ? to : Step::To::workspace,
                   {operands.x_re, operands.x_im},
                   {operands.y_re, operands.y_im},
                   source,
                   target,
                   rows,
                   teams,
                   static_cast<int>(n),
                   static_cast<int>(length),
                   done,
                   Divisor(length / radix),
                   Divisor(2 * n)});
      std::swap(source, target);
      done *= radix;
    }
  };
  if (!convolves) return transform(rows, Step::From::planes, Step::To::planes);
  transform(held_rows, Step::From::chirped, Step::To::workspace);
  transform(rows, Step::From::filtered, Step::To::chirped);
}

}  // namespace kassay::cuda
