// The backward of layer norm, and of RMS norm, which is the same without the two means of x and g.
// All gradients come from one read of x and dy. A thread holds both rows and its columns' sums for
// dgamma and dbeta, which is why it takes half the elements that the forward does.
//
// References: reference/norm/layer_norm.hpp, rms_norm.hpp
// Contracts: contracts/ops/norm/layer_norm.cpp, rms_norm.cpp
// Check: kassay check layer_norm_backward rms_norm_backward

#include "cuda/norm/rms.cuh"
#include "cuda/skeleton/row_column_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

template <class T>
struct NormBackward {
  static constexpr int kHeldElements = 16;
  static constexpr int kMostThreads = 512;
  static constexpr int kPieceElements = kHeldElements;

  View<const T> x, gamma, dy;
  View<const float> saved_mean, saved_rstd;
  View<T> dx;
  float eps;
  float gamma_offset;
  float inverse_cols;
  bool centres;
  bool accumulate;

  // Stage 0 is the statistics that were not saved, and stage 1 the sums that dx needs.
  __host__ __device__ bool has_stage(int stage) const {
    if (stage == 1) return dx.data != nullptr;
    return (centres && saved_mean.data == nullptr) || saved_rstd.data == nullptr;
  }

  template <class Row, class Sums>
  __device__ void operator()(const Row& row, Sums& dgamma, Sums& dbeta) const {
    const auto times = [](float a, float b) { return a * b; };
    // Halves are prefetched, and dropping the rows that are done leaves L2 to the coming ones.
    constexpr Reuse kReuse = sizeof(T) == 2 && Row::kWrites ? Reuse::none : Reuse::possible;
    const auto values = row.template load<kReuse>(x);
    const auto upstream = row.template load<kReuse>(dy);
    float mean = row.load_statistic(saved_mean);
    float rstd = row.load_statistic(saved_rstd);

    if constexpr (Row::kSplit) {
      if (has_stage(0)) {
        const Floats<2> moments = moments_of_pieces<0>(row, values, centres);
        if (!saved_mean) mean = moments[0];
        if (!saved_rstd) rstd = rstd_from(row, moments[1], eps);
      }
    }
    if (!Row::kSplit && centres && !saved_mean) mean = row_mean(row, values);
    const auto centred = each([=](float value) { return value - mean; }, values);
    if (!Row::kSplit && !saved_rstd) rstd = row_rstd(row, centred, eps);
    const auto z = row.keep(each([=](float value) { return value * rstd; }, centred));
    dgamma.add(row, each(times, upstream, z));
    dbeta.add(row, upstream);
    if (!dx) return;

    const auto g = row.keep(
        each([offset = gamma_offset](float dy, float gain) { return dy * (gain + offset); },
             upstream, row.stream(gamma, 1.0F)));
    const Floats<2> sums = row.totals(g, each(times, g, z));
    const float mean_g = centres ? sums[0] * inverse_cols : 0.0F;
    const float mean_gz = sums[1] * inverse_cols;
    row.store(dx,
              each([=](float g, float z) { return rstd * fmaf(-z, mean_gz, g - mean_g); }, g, z),
              accumulate);
  }
};

// RMS norm has no mean and no dbeta.
template <class Args>
void backward(const Args& args, Call& call, bool centres, const DLTensor* saved_mean,
              const DLTensor* bias_gradient, double gamma_offset) {
  constexpr Rule kOptionalF32{.type = Type::f32, .optional = true};
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor gamma = call.input("gamma", args.gamma, {x.cols}, {.optional = true});
  const Tensor mean = call.input("mean", saved_mean, {x.rows}, kOptionalF32);
  const Tensor rstd = call.input("rstd", args.rstd, {x.rows}, kOptionalF32);
  const Tensor dy = call.input("dy", args.dy, {x.rows, x.cols});
  const Tensor dx = call.output("dx", args.dx, {x.rows, x.cols}, {.optional = true});
  const Tensor dgamma = call.output("dgamma", args.dgamma, {x.cols}, kOptionalF32);
  const Tensor dbeta = call.output("dbeta", bias_gradient, {x.cols}, kOptionalF32);
  const bool accumulate = args.accumulate != 0;
  run_rows_and_columns<NormBackward>(call, {x, gamma, dy, dx}, dgamma, dbeta, accumulate, x, gamma,
                                     dy, mean, rstd, dx, validated_eps(args.eps),
                                     validated_gamma_offset(gamma_offset),
                                     1.0F / static_cast<float>(x.cols), centres, accumulate);
}

void layer_norm_backward(const kassay_layer_norm_backward_args& args, Call& call) {
  backward(args, call, true, args.mean, args.dbeta, 0);
}

void rms_norm_backward(const kassay_rms_norm_backward_args& args, Call& call) {
  backward(args, call, false, nullptr, nullptr, args.gamma_offset);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(layer_norm_backward)
KASSAY_EXPORT(rms_norm_backward)
