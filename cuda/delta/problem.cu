// Validates a call of the delta rule, and puts its offsets in order.

#include "cuda/delta/problem.cuh"

#include <algorithm>

#include "cuda/common/any_layout.cuh"
#include "cuda/common/grouped_heads.hpp"

namespace kassay::cuda {
namespace {

constexpr Rule kSecond{.type = Type::second};
constexpr int kClearingThreads = 128;
constexpr Size kMostClearingBlocks = 256;

// The running maximum, cut off at `steps`, by one warp. Sequences then never share a step.
__global__ void __launch_bounds__(kWarp)
    tidy_offsets_kernel(const std::uint32_t* given, std::uint32_t* tidy, Size count,
                        std::uint32_t steps) {
  std::uint32_t before = 0;
  for (Size first = 0; first < count; first += kWarp) {
    const Size index = first + threadIdx.x;
    std::uint32_t offset = max(before, index < count ? min(given[index], steps) : 0);
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2)
      offset = max(offset, __shfl_up_sync(kAllLanes, offset, distance));
    if (index < count) tidy[index] = offset;
    before = __shfl_sync(kAllLanes, offset, kWarp - 1);
  }
}

// The rows of y before the first sequence and after the last. A token has `each` of them.
__global__ void __launch_bounds__(kClearingThreads)
    clear_unowned_kernel(AnyReals y, Size each, Size cols, DeltaShape shape) {
  const Size first = shape.offsets[0] * each;
  const Size owned = shape.offsets[shape.batch] * each - first;
  for (Size row = blockIdx.x; row < shape.steps * each - owned; row += gridDim.x) {
    for (Size col = threadIdx.x; col < cols; col += kClearingThreads)
      y.set(row < first ? row : row + owned, col, 0);
  }
}

template <class Args>
DeltaShape shape_of(const Args& args, Size batch, Size steps, Size heads, Size value_heads,
                    int key_size, Size value_size) {
  if (!(args.eps >= 0)) refuse("eps is %g, and cannot be negative", args.eps);
  return {.batch = batch,
          .steps = steps,
          .heads = heads,
          .value_heads = value_heads,
          .by_value_heads = Divisor(value_heads),
          .by_group = Divisor(group_size("v", value_heads, "q", heads)),
          .key_size = key_size,
          .value_size = static_cast<int>(setting("the value_size of v", value_size, 0, 1 << 30)),
          .scale = scale_or_default(args.scale, key_size),
          .l2norm = args.l2norm != 0,
          .eps = static_cast<float>(args.eps)};
}

template <class Args>
DeltaProblem inputs_of_sequences(const Args& args, Call& call, bool halves_only) {
  const Tensor q = call.input("q", args.q, {args.offsets != nullptr ? 1 : kAny, kAny, kAny, kAny});
  if (halves_only && q.type == Type::f32) refuse("q must be f16 or bf16");
  const int key_size = head_size_of(q, "key_size");
  const auto [items, steps, heads] = std::array{q.shape[0], q.shape[1], q.shape[2]};
  const Tensor k = call.input("k", args.k, {items, steps, heads, key_size});
  const Tensor v = call.input("v", args.v, {items, steps, kAny, kAny});
  const Tensor offsets =
      call.input("offsets", args.offsets, {kAny}, {.type = Type::u32, .optional = true});
  if (offsets.present && offsets.cols == 0) refuse("offsets is empty, and needs batch + 1 entries");
  const Size batch = offsets.present ? offsets.cols - 1 : items;
  const Size value_heads = v.shape[2];
  DeltaShape shape = shape_of(args, batch, steps, heads, value_heads, key_size, v.cols);
  const Tensor g = call.input("g", args.g, {items, steps, value_heads}, kSecond);
  const Tensor beta = call.input("beta", args.beta, {items, steps, value_heads});
  const Shape states = {batch, value_heads, key_size, v.cols};
  const Tensor initial_state = call.input("initial_state", args.initial_state, states,
                                          {.type = Type::second, .optional = true});
  auto* tidy = reinterpret_cast<std::uint32_t*>(call.scratch(offsets.cols));
  if (offsets.present) shape.offsets = tidy;
  return {q, k, v, g, beta, initial_state, {}, {}, shape, offsets};
}

}  // namespace

DeltaProblem inputs_of(const kassay_delta_rule_chunked_backward_args& args, Call& call) {
  return inputs_of_sequences(args, call, true);
}

void tidy_offsets(const Call& call, const DeltaProblem& p) {
  if (!p.offsets.present) return;
  call.launch(tidy_offsets_kernel, {1, kWarp}, static_cast<const std::uint32_t*>(p.offsets.data),
              const_cast<std::uint32_t*>(p.shape.offsets), p.offsets.cols,
              std::min<Size>(p.shape.steps, UINT32_MAX));
}

void clear_unowned(const Call& call, const DeltaProblem& p, const Tensor& output) {
  if (!p.offsets.present || !output.present || output.rows == 0) return;
  call.launch(clear_unowned_kernel,
              {std::min(ceil_div(output.rows, 64), kMostClearingBlocks), kClearingThreads}, output,
              output.rows / p.shape.steps, output.cols, p.shape);
}

std::optional<DeltaProblem> prepare(const kassay_delta_rule_args& args, Call& call,
                                    bool halves_only) {
  DeltaProblem p = inputs_of_sequences(args, call, halves_only);
  const DeltaShape& shape = p.shape;
  p.y = call.output("y", args.y, {p.v.shape[0], shape.steps, shape.value_heads, p.v.cols});
  p.final_state = call.output("final_state", args.final_state,
                              {shape.batch, shape.value_heads, shape.key_size, p.v.cols},
                              {.type = Type::second, .optional = true, .over = {&p.initial_state}});
  if (!call.ready()) return std::nullopt;

  tidy_offsets(call, p);
  clear_unowned(call, p, p.y);
  return p;
}

std::optional<DeltaProblem> prepare(const kassay_delta_rule_decode_args& args, Call& call) {
  const Tensor q = call.input("q", args.q, {kAny, kAny, kAny});
  const int key_size = head_size_of(q, "key_size");
  const Size batch = q.shape[0];
  const Tensor k = call.input("k", args.k, {batch, q.shape[1], key_size});
  const Tensor v = call.input("v", args.v, {batch, kAny, kAny});
  const Size value_heads = v.shape[1];
  const DeltaShape shape = shape_of(args, batch, 1, q.shape[1], value_heads, key_size, v.cols);
  const Tensor g = call.input("g", args.g, {batch, value_heads}, kSecond);
  const Tensor beta = call.input("beta", args.beta, {batch, value_heads});
  const Shape states = {batch, value_heads, key_size, v.cols};
  const Tensor initial_state = call.input("initial_state", args.initial_state, states, kSecond);
  const Tensor y = call.output("y", args.y, {batch, value_heads, v.cols});
  const Tensor final_state =
      call.output("final_state", args.final_state, states,
                  {.type = Type::second, .optional = true, .over = {&initial_state}});
  if (!call.ready()) return std::nullopt;
  return DeltaProblem{q, k, v, g, beta, initial_state, y, final_state, shape, {}};
}

}  // namespace kassay::cuda
