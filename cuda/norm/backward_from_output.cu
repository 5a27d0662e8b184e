// Layer norm's dx from its output, on the row skeleton. With no column sums to keep, a block takes
// its rows once and leaves.
//
// Reference: reference/norm/layer_norm.hpp
// Contract: contracts/ops/norm/layer_norm.cpp
// Check: kassay check layer_norm_backward_from_output

#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/norm.h"

namespace kassay::cuda {
namespace {

template <class T>
struct BackwardFromOutput {
  static constexpr int kHeldElements = 16;
  static constexpr int kMostThreads = 1024;
  static constexpr int kPieceElements = 16;
  static constexpr int kLongestTiledRow = 8;

  View<const T> y, dy;
  View<const float> saved_rstd;
  View<T> dx;
  float inverse_cols;
  bool accumulate;

  __device__ RowOperands<T, 2, 1> operands() const {
    return {.loaded = {&y, &dy}, .stored = {&dx}, .accumulates = accumulate};
  }

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto z = row.load(y);
    const auto g = row.load(dy);
    const float rstd = row.load_statistic(saved_rstd);
    const Floats<2> sums = row.totals(g, each([](float g, float z) { return g * z; }, g, z));
    const float mean_g = sums[0] * inverse_cols;
    const float mean_gz = sums[1] * inverse_cols;
    row.store(dx,
              each([=](float g, float z) { return rstd * fmaf(-z, mean_gz, g - mean_g); }, g, z),
              accumulate);
  }
};

void layer_norm_backward_from_output(const kassay_layer_norm_backward_from_output_args& args,
                                     Call& call) {
  const Tensor y = call.input("y", args.y, {kAny, kAny});
  const Tensor rstd = call.input("rstd", args.rstd, {y.rows}, {.type = Type::f32});
  const Tensor dy = call.input("dy", args.dy, {y.rows, y.cols});
  const Tensor dx = call.output("dx", args.dx, {y.rows, y.cols}, {.optional = true, .over = {&dy}});
  run_rows<BackwardFromOutput>(call, {dx, y, dy}, y, dy, rstd, dx,
                               1.0F / static_cast<float>(y.cols), args.accumulate != 0);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(layer_norm_backward_from_output)
