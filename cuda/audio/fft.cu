// For the lengths that the compiler plans: one team of threads to a row, read and written once.
// Accesses are of single floats, a warp's side by side, which any layout allows; each thread has 32
// in flight. Other lengths go to fft_any_length.cu.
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

template <class Transform>
__global__ void __maxnreg__(Transform::kRegisters)
    fft_kernel(const __grid_constant__ typename Transform::Plan plan, Size rows,
               Planes<const float> x, Planes<float> y) {
  Transform transform(plan);
  const Size row = Size{blockIdx.x} * transform.teams() + threadIdx.y;
  const bool live = row < rows;
  const auto from = x.row(row);
  transform.load([&](int k) { return live ? Complex{from.re[k], from.im[k]} : Complex{}; });
  // Few blocks with rows this long fit, so memory would idle while they compute. Each thread has L2
  // fetch one line of a later row.
  if constexpr (Transform::kMostPoints > 4096) {
    const Size later = row + kPointsAhead / transform.points();
    const auto next = x.row(later);
    if (later < rows)
      prefetch((threadIdx.x % 2 == 0 ? next.re : next.im) + threadIdx.x / 2 * 2 * kPointsPerLane);
  }
  transform.run();
  if (!live) return;
  const auto to = y.row(row);
  transform.store([&](int k, Complex z) {
    to.re[k] = z.re;
    to.im[k] = z.im;
  });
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
  with_transform<256, kLongestTransform, kLeastThreads, 400, 480>(n, [&]<class Transform>() {
    if constexpr (Transform::kFixed) {
      const typename Transform::Plan plan(n);
      const Teams teams = plan.teams(rows);
      const Launch shape = teams.launch(ceil_div(rows, teams.count));
      if (std::cmp_less_equal(shape.shared_bytes, most_shared_bytes())) {
        if (!call.ready()) return;
        allow_shared(fft_kernel<Transform>, shape.shared_bytes);
        return call.launch(fft_kernel<Transform>, shape, plan, rows, {x_re, x_im}, {y_re, y_im});
      }
    }
    fft_of_any_length(call, {x_re, x_im, y_re, y_im});
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(fft)
