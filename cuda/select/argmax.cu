// The largest of the maxima of a row's segments.
//
// Reference: reference/select/rows.hpp
// Contract: contracts/ops/select/rows.cpp
// Check: kassay check argmax

#include "cuda/select/maxima.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 64;
constexpr Size kSegmentBytes = 2048;

__global__ void __launch_bounds__(kThreads)
    argmax_kernel(Maxima maxima, Size rows, AnyReals x, View<std::uint32_t> index, AnyReals value) {
  const Size row = Size{blockIdx.x} * blockDim.y + threadIdx.y;
  const std::uint32_t position = position_of(maxima.of_row(row, blockDim.x, row < rows));
  if (row >= rows || threadIdx.x != 0) return;
  index[row] = position;
  if (value) value.set(0, row, x.at(row, position));
}

void argmax(const kassay_argmax_args& args, Call& call) {
  const Tensor x = rows_to_rank(call, args.x);
  const Tensor index = call.output("index", args.index, {x.rows}, {.type = Type::i32});
  const Tensor value = call.output("value", args.value, {x.rows}, {.optional = true});
  Maxima maxima = segments_of(x, kSegmentBytes);
  claim_maxima(call, x, maxima);
  if (!call.ready()) return;
  find_maxima(call, x, maxima);
  const unsigned lanes = lanes_for(maxima.segments);
  call.launch(argmax_kernel, {ceil_div(x.rows * lanes, kThreads), lanes, kThreads / lanes}, maxima,
              x.rows, x, index, value);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(argmax)
