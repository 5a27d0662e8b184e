// Column sums of a, or of a·b, on the column skeleton.
//
// Reference: reference/reduce/sums.hpp
// Contract: contracts/ops/reduce/sums.cpp
// Check: kassay check col_dot

#include "cuda/reduce/column_sums.hpp"
#include "cuda/skeleton/column.cuh"
#include "kassay/kernels/reduce.h"

namespace kassay::cuda {
namespace {

struct AddProduct {
  __device__ float operator()(float sum, float a, float b) const { return fmaf(a, b, sum); }
};

void col_dot(const kassay_col_dot_args& args, Call& call) {
  const Tensor a = call.input("a", args.a, {kAny, kAny});
  const Tensor b = call.input("b", args.b, {a.rows, a.cols}, {.optional = true});
  const Tensor y = call.output("y", args.y, {a.cols}, {.type = Type::f32});
  if (b.present) {
    run_column_sums(call, AddProduct{}, a.rows, y, args.accumulate != 0, a, b);
  } else {
    sum_columns(call, a, y, args.accumulate != 0);
  }
}

}  // namespace

void sum_columns(Call& call, const Tensor& a, const Tensor& y, bool accumulate) {
  run_column_sums(call, Plus{}, a.rows / std::max<Size>(y.rows, 1), y, accumulate, a);
}

}  // namespace kassay::cuda

KASSAY_EXPORT(col_dot)
