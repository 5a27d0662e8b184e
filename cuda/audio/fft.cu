// One team of threads to a row, read and written once. Accesses are of single floats, a warp's side
// by side, which any layout allows; each thread has 32 in flight. Lengths that
// no block can take go to fft_any_length.cu.
//
// Reference: reference/audio/transforms.hpp
// Contract: contracts/ops/audio/transforms.cpp
// Check: kassay check fft

#include "cuda/audio/fft_any_length.hpp"
#include "cuda/audio/framing.cuh"
#include "cuda/audio/transform.cuh"
#include "kassay/kernels/audio.h"

namespace kassay::cuda {
namespace {

constexpr int kLeastThreads = 128;
// Below this, a butterfly's neighbours do not fill a sector.
constexpr Size kLeastGeneral = 120;

using General = SharedTransform<kAnyLength>;

template <class Transform>
__global__ void __maxnreg__(Transform::kRegisters)
    fft_kernel(const __grid_constant__ typename Transform::Plan plan, Size rows,
               Planes<const float> x, Planes<float> y) {
  Transform transform(plan);
  const Size row = Size{blockIdx.x} * transform.teams() + threadIdx.y;
  const bool live = row < rows;
  const auto from = x.row(row);
  transform.load([&](int k) { return live ? Complex{from.re[k], from.im[k]} : Complex{}; });
  transform.run();
  if (!live) return;
  const auto to = y.row(row);
  transform.store([&](int k, Complex z) {
    to.re[k] = z.re;
    to.im[k] = z.im;
  });
}

// For a length with no plan of its own, the first pass reads the row and the last writes it. That
// halves the accesses to shared memory.
__global__ void __maxnreg__(General::kRegisters)
    general_kernel(const __grid_constant__ General::Plan plan, Size rows, Planes<const float> x,
                   Planes<float> y) {
  const General transform(plan);
  const Size first = Size{blockIdx.x} * transform.teams();
  transform.run_between(
      [&]<int R>(int team, int k, int step) {
        const auto from = x.row(min(first + team, rows - 1));
        const float* const re = anchored(from.re + k);
        const float* const im = anchored(from.im + k);
        return generate<R>([&](int r) { return Complex{re[r * step], im[r * step]}; });
      },
      [&]<int R>(int team, int k, int step, const Points<R>& points) {
        if (first + team >= rows) return;
        const auto to = y.row(first + team);
        float* const re = anchored(to.re + k);
        float* const im = anchored(to.im + k);
#pragma unroll
        for (int r = 0; r < R; ++r) {
          re[r * step] = points[r].re;
          im[r * step] = points[r].im;
        }
      });
}

// A lane for each butterfly of the first pass, and as many rows as best fill the block's warps.
Teams general_teams(const Passes& plan, Size rows) {
  constexpr int kMostThreads = 160;
  const int lanes = std::min(plan.passes[0].span.value, kMostLanes);
  const auto fill = [&](int count) {
    return static_cast<double>(count * lanes) / static_cast<double>(ceil_div(count * lanes, kWarp));
  };
  int best = 1;
  for (int count = 2; count <= rows && count * lanes <= kMostThreads; ++count) {
    if (fill(count) >= fill(best)) best = count;
  }
  return {lanes, best, plan.room_for(plan.points)};
}

void fft(const kassay_fft_args& args, Call& call) {
  Tensor x_re = call.input("x_re", args.x_re, {kAny, kAny}, kF32);
  const Size rows = x_re.rows;
  const Size n = x_re.cols;
  if (n < 1 || n > kLongestFft)
    refuse("x_re has rows of n = %" PRId64 ", and needs 1 to %" PRId64, n, kLongestFft);
  Tensor x_im = call.input("x_im", args.x_im, {rows, n}, kF32);
  Tensor y_re = call.output("y_re", args.y_re, {rows, n}, {.type = Type::f32, .over = {&x_re}});
  Tensor y_im = call.output("y_im", args.y_im, {rows, n}, {.type = Type::f32, .over = {&x_im}});
  // The inverse is the forward transform with real and imaginary parts exchanged.
  if (args.inverse != 0) {
    std::swap(x_re, x_im);
    std::swap(y_re, y_im);
  }
  const auto in_passes = [&] { fft_in_passes(call, {x_re, x_im, y_re, y_im}); };
  if (!is_transform_length(n)) return in_passes();
  with_transform<256, kLongestTransform, kLeastThreads, 400, 480>(n, [&]<class Transform>() {
    const typename Transform::Plan plan(n);
    Teams teams = plan.teams(rows);
    auto* kernel = fft_kernel<Transform>;
    if constexpr (!Transform::kFixed) {
      if (n >= kLeastGeneral) {
        kernel = general_kernel;
        teams = general_teams(plan, rows);
      }
    }
    const Launch shape = teams.launch(ceil_div(rows, teams.count));
    if (std::cmp_greater(shape.shared_bytes, most_shared_bytes())) return in_passes();
    if (!call.ready()) return;
    allow_shared(kernel, shape.shared_bytes);
    call.launch(kernel, shape, plan, rows, {x_re, x_im}, {y_re, y_im});
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(fft)
