// The delta rule's backward, in four stages with no atomics:
//
//   1. q and k are normalised, if asked.
//   2. backward_scans.cu takes the state forth and its gradient back. It keeps each step's change
//      and that change's gradient, and both matrices once in 64 steps.
//   3. With those, spans of 64 steps are independent: backward_spans.cu.
//   4. The value heads' shares of dq and dk are summed, and go through the norm's backward.
//
// Hopper has two stages, sm90/scan.cu and sm90/spans.cu, which do the first and the last in
// passing.
//
// Reference: reference/delta/backward.hpp
// Contract: contracts/ops/delta/delta_rule.cpp
// Check: kassay check delta_rule_chunked_backward

#include "cuda/common/any_layout.cuh"
#include "cuda/common/team.cuh"
#include "cuda/delta/backward.cuh"
#include "cuda/delta/sm90/launchers.cuh"

namespace kassay::cuda {
namespace {

constexpr int kRowThreads = 128;
constexpr int kPack = 8;

// A team has one head's row of q or k, and each of its threads a pack.
struct RowOfKeys {
  __device__ RowOfKeys(const DeltaShape& shape, Size rows)
      : row(Size{blockIdx.x} * blockDim.y + threadIdx.y),
        col(threadIdx.x * kPack),
        count(row < rows ? shape.key_size - col : 0) {}

  template <class T>
  __device__ Floats<kPack> load(View<const T> x) const {
    const auto pack = load_pack(x.at(row, col), count);
    return generate<kPack>([&](int i) { return pack[i]; });
  }
  __device__ static float dot(const Floats<kPack>& a, const Floats<kPack>& b) {
    const auto terms = generate<kPack>([&](int i) { return a[i] * b[i]; });
    return Team().reduce(Plus{}, Floats<1>{{fold<kPack>(Plus{}, terms)}})[0];
  }

  Size row;
  int col, count;
};

Launch for_rows_of(const Tensor& keys) {
  const unsigned lanes = lanes_for(ceil_div(keys.cols, kPack));
  return {ceil_div(keys.rows, kRowThreads / lanes), lanes, kRowThreads / lanes};
}

template <class T>
__global__ void __launch_bounds__(kRowThreads)
    normalise_kernel(View<const T> x, View<T> y, DeltaShape shape, Size rows) {
  const RowOfKeys own(shape, rows);
  const Floats<kPack> values = own.load(x);
  const float by = shape.normaliser(RowOfKeys::dot(values, values));
  write_pack(y.at(own.row, own.col), generate<kPack>([&](int i) { return by * values[i]; }),
             own.count);
}

template <class T>
__global__ void __launch_bounds__(kRowThreads)
    sum_shares_kernel(View<const T> x, View<const float> shares, View<T> dx, DeltaShape shape,
                      Size rows, Size group) {
  const RowOfKeys own(shape, rows);
  const bool is_owned = own.row >= shape.start_of(0) * shape.heads &&
                        own.row < shape.start_of(shape.batch) * shape.heads;
  Floats<kPack> sum{};
  for (Size head = 0; head < group && is_owned; ++head) {
    const float* from = shares.at(own.row * group + head, own.col);
    const auto low = load_pack(from, own.count);
    const auto high = load_pack(from + 4, own.count - 4);
    sum = generate<kPack>([&](int i) { return sum[i] + (i < 4 ? low[i % 4] : high[i % 4]); });
  }
  if (shape.l2norm) {
    const Floats<kPack> values = is_owned ? own.load(x) : Floats<kPack>{};
    const float squares = RowOfKeys::dot(values, values);
    const float by = shape.normaliser(squares);
    const auto unit = generate<kPack>([&](int i) { return by * values[i]; });
    const float dot = RowOfKeys::dot(unit, sum);
    const float along = squares + shape.eps > kLeastSquares ? dot : 0;
    sum = generate<kPack>([&](int i) { return by * fmaf(-along, unit[i], sum[i]); });
  }
  write_pack(dx.at(own.row, own.col), sum, own.count);
}

// A matrix in the workspace, with its rows padded to a multiple of `unit`.
Tensor claim(Call& call, Size rows, Size cols, Size unit, Size element_bytes) {
  const Size stride = ceil_div(cols, unit) * unit;
  return {.present = true,
          .data = call.scratch(ceil_div(rows * stride * element_bytes, 4)),
          .rows = rows,
          .cols = cols,
          .stride = stride,
          .element_bytes = element_bytes};
}

void claim_workspace(Call& call, DeltaBackward& p) {
  DeltaProblem& f = p.forward;
  for (Tensor* x : {&f.q, &f.k}) {
    if (f.shape.l2norm) *x = claim(call, x->rows, x->cols, 1, 2);
  }
  f.shape.l2norm = false;
  for (Tensor* x : {&p.changes, &p.dchanges}) *x = claim(call, f.v.rows, f.v.cols, kPack, 2);
  for (Tensor* x : {&p.dqueries, &p.dkeys}) *x = claim(call, f.v.rows, f.k.cols, 4, 4);
  for (SavedStates* saved : {&p.states, &p.dstates}) {
    const auto down = static_cast<int>(ceil_div(f.v.cols, 16));
    const auto across = static_cast<int>(ceil_div(f.k.cols, 16));
    float* data = call.scratch(p.slots * f.shape.value_heads * down * across * kWarp * 4);
    *saved = {reinterpret_cast<uint4*>(data), f.shape.value_heads, down, across};
  }
}

template <class T>
void run_stages(const Call& call, const DeltaProblem& given, const DeltaBackward& p,
                const Tensor& dq, const Tensor& dk) {
  const DeltaShape& shape = given.shape;
  const Launch rows = for_rows_of(given.k);
  if (shape.l2norm) {
    call.launch(normalise_kernel<T>, rows, given.q, p.forward.q, shape, given.k.rows);
    call.launch(normalise_kernel<T>, rows, given.k, p.forward.k, shape, given.k.rows);
  }
  scan_both_ways(call, p);
  if (dq.present || dk.present || p.dg.present || p.dbeta.present) differentiate_spans(call, p);
  const Size group = shape.value_heads / std::max<Size>(shape.heads, 1);
  if (dq.present)
    call.launch(sum_shares_kernel<T>, rows, given.q, p.dqueries, dq, shape, given.k.rows, group);
  if (dk.present)
    call.launch(sum_shares_kernel<T>, rows, given.k, p.dkeys, dk, shape, given.k.rows, group);
}

void run_on_hopper(Call& call, const DeltaBackward& p, const Tensor& dq, const Tensor& dk) {
  const DeltaProblem& f = p.forward;
  const Size state_rows = p.slots * f.shape.value_heads * f.v.cols;
  const int width = sm90::padded_width(f.shape);
  const sm90::Scanned scanned{.residuals = claim(call, f.v.rows, f.v.cols, kPack, 2),
                              .dchanges = claim(call, f.v.rows, f.v.cols, kPack, 2),
                              .states = claim(call, state_rows, width, kPack, 2),
                              .dstates = claim(call, state_rows, width, kPack, 2)};
  if (!call.ready()) return;

  tidy_offsets(call, f);
  sm90::scan_both_ways(call, p, scanned);
  for (const Tensor& gradient : {dq, dk, p.dv, p.dg, p.dbeta}) clear_unowned(call, f, gradient);
  sm90::differentiate_spans(call, p, scanned, dq, dk);
}

void delta_rule_chunked_backward(const kassay_delta_rule_chunked_backward_args& args, Call& call) {
  constexpr Rule kOptional{.optional = true};
  constexpr Rule kSecond{.type = Type::second, .optional = true};
  const DeltaProblem given = inputs_of(args, call);
  const DeltaShape& shape = given.shape;
  const Size items = given.q.shape[0];
  const Shape keys = {items, shape.steps, shape.heads, shape.key_size};
  const Shape values = {items, shape.steps, shape.value_heads, shape.value_size};
  const Shape gates = {items, shape.steps, shape.value_heads};
  const Shape states = {shape.batch, shape.value_heads, shape.key_size, shape.value_size};
  DeltaBackward p{
      .forward = given,
      .dy = call.input("dy", args.dy, values),
      .dfinal_state = call.input("dfinal_state", args.dfinal_state, states, kSecond),
      .dv = call.output("dv", args.dv, values, kOptional),
      .dg = call.output("dg", args.dg, gates, kSecond),
      .dbeta = call.output("dbeta", args.dbeta, gates, kOptional),
      .dinitial_state = call.output("dinitial_state", args.dinitial_state, states, kSecond)};
  const Tensor dq = call.output("dq", args.dq, keys, kOptional);
  const Tensor dk = call.output("dk", args.dk, keys, kOptional);
  p.slots = shape.batch > 0 ? given.g.rows / kSpan + shape.batch : 0;
  if (sm90::suits_backward(given)) return run_on_hopper(call, p, dq, dk);
  claim_workspace(call, p);
  if (!call.ready()) return;

  tidy_offsets(call, given);
  for (const Tensor& gradient : {p.dv, p.dg, p.dbeta}) clear_unowned(call, given, gradient);
  (call.storage() == Type::f16 ? run_stages<__half> : run_stages<__nv_bfloat16>)(call, given, p, dq,
                                                                                 dk);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(delta_rule_chunked_backward)
