// Layer norm on the row skeleton: one read of x, two reductions over registers, one write.
//
// Reference: reference/norm/layer_norm.hpp
// Contract: contracts/ops/norm/layer_norm.cpp
// Check: kassay check layer_norm

#include "cuda/norm/statistics.cuh"
#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

template <class T>
struct LayerNorm {
  static constexpr int kHeldElements = 32;
  static constexpr int kMostThreads = 512;
  static constexpr int kPieceElements = kUsualPieceElements<T>;

  View<const T> x, gamma, beta;
  View<T> y;
  View<float> saved_mean, saved_rstd;
  float eps;

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto values = row.load(x);
    row.expect(gamma);
    row.expect(beta);
    Floats<2> moments;
    if constexpr (Row::kSplit) moments = moments_of_pieces(row, values);
    const float mean = Row::kSplit ? moments[0] : row_mean(row, values);
    const auto centred = row.keep(each([=](float value) { return value - mean; }, values));
    const float rstd = Row::kSplit ? rstd_from(row, moments[1], eps) : row_rstd(row, centred, eps);
    row.store_statistic(saved_mean, mean);
    row.store_statistic(saved_rstd, rstd);
    row.store(
        y, each([=](float value, float gain, float bias) { return fmaf(value * rstd, gain, bias); },
                centred, row.stream(gamma, 1.0F), row.stream(beta, kNothing)));
  }
};

void layer_norm(const kassay_layer_norm_args& args, Call& call) {
  constexpr Rule kStatistic{.type = Type::f32, .optional = true};
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor gamma = call.input("gamma", args.gamma, {x.cols}, {.optional = true});
  const Tensor beta = call.input("beta", args.beta, {x.cols}, {.optional = true});
  const Tensor y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&x}});
  const Tensor mean = call.output("mean", args.mean, {x.rows}, kStatistic);
  const Tensor rstd = call.output("rstd", args.rstd, {x.rows}, kStatistic);
  run_rows<LayerNorm>(call, {x, gamma, beta, y}, x, gamma, beta, y, mean, rstd,
                      validated_eps(args.eps));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(layer_norm)
