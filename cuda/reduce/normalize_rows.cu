// Rows scaled to unit length, on the row skeleton.
//
// Reference: reference/reduce/normalize.hpp
// Contract: contracts/ops/reduce/normalize.cpp
// Check: kassay check normalize_rows

#include "cuda/reduce/norm_floor.cuh"
#include "cuda/skeleton/row_reduce.cuh"
#include "kassay/kernels/reduce.h"

namespace kassay::cuda {
namespace {

template <class T>
struct NormalizeRows {
  static constexpr int kHeldElements = 32;
  static constexpr int kMostThreads = 512;
  static constexpr int kPieceElements = kUsualPieceElements<T>;
  static constexpr int kLongestTiledRow = 8;

  View<const T> x;
  View<T> y;
  float largest;

  __device__ RowOperands<T, 1, 1> operands() const { return {.loaded = {&x}, .stored = {&y}}; }

  template <class Row>
  __device__ void operator()(const Row& row) const {
    const auto values = row.load(x);
    const float factor =
        inverse_norm(row.totals(each([](float v) { return v * v; }, values))[0], largest);
    row.store(y, each([=](float v) { return v * factor; }, values));
  }
};

void normalize_rows(const kassay_normalize_rows_args& args, Call& call) {
  const Tensor x = call.input("x", args.x, {kAny, kAny});
  const Tensor y = call.output("y", args.y, {x.rows, x.cols}, {.over = {&x}});
  run_rows<NormalizeRows>(call, {x, y}, x, y, largest_factor(args.eps));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(normalize_rows)
