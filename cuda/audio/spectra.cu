// Ops that treat each bin of a spectrum on its own, each one pass of the map.
//
// Reference: reference/audio/vocoder.hpp
// Contract: contracts/ops/audio/vocoder.cpp
// Check: kassay check magnitude magnitude_backward source_filter source_filter_backward

#include "cuda/audio/framing.cuh"
#include "cuda/cell/blocks.hpp"
#include "cuda/common/approximate.cuh"
#include "cuda/skeleton/map_f32.cuh"
#include "kassay/kernels/audio.h"

namespace kassay::cuda {
namespace {

struct Magnitude {
  float eps;

  __device__ float operator()(float re, float im) const {
    return quick_root(fmaf(re, re, fmaf(im, im, eps)));
  }
};

struct MagnitudeBackward {
  Magnitude forward;
  bool has_y;

  __device__ Floats<2> operator()(float re, float im, float y, float dy) const {
    if (!has_y) y = forward(re, im);
    if (y == 0) return {};
    return {{dy * quick_quotient(re, y), dy * quick_quotient(im, y)}};
  }
};

struct Filter {
  using RowsStayApart = void;

  float limit, eps;

  __device__ float factor(float gain) const { return expf(gain > limit ? limit : gain); }
  __device__ float inverse_length(float a, float b) const {
    return rsqrtf(fmaf(a, a, fmaf(b, b, eps)));
  }

  __device__ Floats<2> operator()(float harmonic_gain, float noise_gain, float a, float b, float hr,
                                  float hi, float nr, float ni) const {
    const float inverse = inverse_length(a, b);
    const float c = a * inverse;
    const float s = b * inverse;
    const float harmonic = factor(harmonic_gain);
    const float noise = factor(noise_gain);
    return {{fmaf(harmonic, fmaf(hr, c, -hi * s), noise * nr),
             fmaf(harmonic, fmaf(hr, s, hi * c), noise * ni)}};
  }
};

struct FilterBackward : Filter {
  __device__ Floats<4> operator()(float harmonic_gain, float noise_gain, float a, float b, float hr,
                                  float hi, float nr, float ni, float dr, float di) const {
    const float inverse = inverse_length(a, b);
    const float c = a * inverse;
    const float s = b * inverse;
    const float harmonic = factor(harmonic_gain);
    const float dc = harmonic * fmaf(dr, hr, di * hi);
    const float ds = harmonic * fmaf(di, hr, -dr * hi);
    const float along = fmaf(dc, c, ds * s);
    return {{harmonic_gain < limit ? along : 0.0F,
             noise_gain < limit ? factor(noise_gain) * fmaf(dr, nr, di * ni) : 0.0F,
             fmaf(-along, c, dc) * inverse, fmaf(-along, s, ds) * inverse}};
  }
};

void magnitude(const kassay_magnitude_args& args, Call& call) {
  const Tensor re = call.input("re", args.re, {kAny, kAny}, kF32);
  const Tensor im = call.input("im", args.im, {re.rows, re.cols}, kF32);
  const Tensor y =
      call.output("y", args.y, {re.rows, re.cols}, {.type = Type::f32, .over = {&re, &im}});
  run_map_f32(call, Magnitude{real_setting("eps", args.eps, 0)}, y, re, im);
}

void magnitude_backward(const kassay_magnitude_backward_args& args, Call& call) {
  const Tensor re = call.input("re", args.re, {kAny, kAny}, kF32);
  const Shape shape{re.rows, re.cols};
  const Tensor im = call.input("im", args.im, shape, kF32);
  const Tensor y = call.input("y", args.y, shape, kOptionalF32);
  const Tensor dy = call.input("dy", args.dy, shape, kF32);
  const Tensor dre = call.output("dre", args.dre, shape, {Type::f32, true, {&re}});
  const Tensor dim = call.output("dim", args.dim, shape, {Type::f32, true, {&im}});
  run_map_f32(call, MagnitudeBackward{{real_setting("eps", args.eps, 0)}, y.present},
              std::tuple(dre, dim), args.accumulate != 0, re, im, y, dy);
}

template <class Args>
Filter filter_of(const Args& args) {
  return {real_setting("limit", args.limit, -kInfinity, kInfinity),
          real_setting("eps", args.eps, kLeastNormal)};
}

template <class Args>
std::array<Tensor, 8> filter_inputs(const Args& args, Call& call) {
  const Tensor first = call.input("harmonic_gain", args.harmonic_gain, {kAny, kAny}, kF32);
  const auto alike = [&](const char* name, const DLTensor* tensor) {
    return call.input(name, tensor, {first.rows, first.cols}, kF32);
  };
  return {first,
          alike("noise_gain", args.noise_gain),
          alike("phase_re", args.phase_re),
          alike("phase_im", args.phase_im),
          alike("harmonic_re", args.harmonic_re),
          alike("harmonic_im", args.harmonic_im),
          alike("noise_re", args.noise_re),
          alike("noise_im", args.noise_im)};
}

void source_filter(const kassay_source_filter_args& args, Call& call) {
  const auto x = filter_inputs(args, call);
  const auto [re, im] = blocks_of<2>(call.output("y", args.y, {x[0].rows, 2 * x[0].cols}, kF32));
  run_map_f32(call, filter_of(args), std::tuple(re, im), x[0], x[1], x[2], x[3], x[4], x[5], x[6],
              x[7]);
}

void source_filter_backward(const kassay_source_filter_backward_args& args, Call& call) {
  const auto x = filter_inputs(args, call);
  const auto [dr, di] = blocks_of<2>(call.input("dy", args.dy, {x[0].rows, 2 * x[0].cols}, kF32));
  const auto gradient = [&](const char* name, const DLTensor* tensor) {
    return call.output(name, tensor, {x[0].rows, x[0].cols}, kOptionalF32);
  };
  const std::tuple gradients{
      gradient("dharmonic_gain", args.dharmonic_gain), gradient("dnoise_gain", args.dnoise_gain),
      gradient("dphase_re", args.dphase_re), gradient("dphase_im", args.dphase_im)};
  run_map_f32(call, FilterBackward{filter_of(args)}, gradients, args.accumulate != 0, x[0], x[1],
              x[2], x[3], x[4], x[5], x[6], x[7], dr, di);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(magnitude)
KASSAY_EXPORT(magnitude_backward)
KASSAY_EXPORT(source_filter)
KASSAY_EXPORT(source_filter_backward)
