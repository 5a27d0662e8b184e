// Binary ops with broadcasting, on the map skeleton.

#include <cinttypes>

#include "cuda/skeleton/map.cuh"

namespace kassay::cuda {
namespace {

// The output's sizes, as far as the inputs seen so far decide them.
struct Extent {
  Size rows = kAny;
  Size cols = kAny;
};

MapInput broadcast_input(Call& call, const char* name, const DLTensor* tensor, std::int64_t shape,
                         Extent& extent) {
  Operand operand;
  switch (shape) {
    case KASSAY_FULL:
      operand = call.input(name, tensor, {extent.rows, extent.cols});
      extent = {operand.rows, operand.cols};
      break;
    case KASSAY_ROW:
      operand = call.input(name, tensor, {extent.cols});
      extent.cols = operand.cols;
      break;
    case KASSAY_COL:
      operand = call.input(name, tensor, {extent.rows});
      extent.rows = operand.cols;
      break;
    case KASSAY_SCALAR: operand = call.input(name, tensor, {1}); break;
    default: refuse("%s_shape is %" PRId64 ", which is no kassay_broadcast", name, shape);
  }
  return {operand, static_cast<kassay_broadcast>(shape)};
}

template <class Function, class Args>
void run_binary(const Args& args, Call& call) {
  Extent extent;
  const MapInput a = broadcast_input(call, "a", args.a, args.a_shape, extent);
  const MapInput b = broadcast_input(call, "b", args.b, args.b_shape, extent);
  const Operand y =
      call.output("y", args.y, {extent.rows, extent.cols}, {.over = {&a.operand, &b.operand}});
  run_map(call, Function{}, y, args.accumulate != 0, a, b);
}

void add(const kassay_add_args& args, Call& call) { run_binary<Plus>(args, call); }

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(add)
