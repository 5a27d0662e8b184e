// A few lanes of one warp take a head of a token.
//
// Reference: reference/attention/merge.hpp
// Contract: contracts/ops/attention/merge.cpp
// Check: kassay check merge_attention

#include "cuda/common/any_layout.cuh"
#include "kassay/kernels/attention.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;

struct LogSums {
  View<const float> a, b;
  View<float> merged;
  Divisor by_heads;
  bool heads_first;
  float to_base2, from_base2;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    merge_kernel(View<const T> a, View<const T> b, View<T> y, Size rows, Size cols, LogSums lse) {
  constexpr int N = kPackSize<T>;
  const Size row = Size{blockIdx.x} * blockDim.y + threadIdx.y;
  const auto [token, head] = lse.by_heads.divide(row);
  const Size lse_row = lse.heads_first ? head : token;
  const Size lse_col = lse.heads_first ? token : head;
  const float of_a = row < rows ? *lse.a.at(lse_row, lse_col) : 0;
  const float of_b = row < rows ? *lse.b.at(lse_row, lse_col) : 0;
  float merged = 0;
#pragma unroll 1
  for (Size col = threadIdx.x * N; row < rows && col < cols; col += blockDim.x * N) {
    const auto from_a = load_pack(a.at(row, col), cols - col);
    const auto from_b = load_pack(b.at(row, col), cols - col);
    const float top = fmaxf(of_a, of_b);
    const bool is_empty = of_a == -kInfinity && of_b == -kInfinity;
    const float lesser = is_empty ? 0 : flushing_exp2(-fabsf(of_a - of_b) * lse.to_base2);
    const float inverse = is_empty ? 0 : flushing_inverse(1.0F + lesser);
    const float by_a = of_a == top ? inverse : lesser * inverse;
    const float by_b = of_a == top ? lesser * inverse : inverse;
    write_pack(y.at(row, col),
               generate<N>([&](int i) { return fmaf(by_a, from_a[i], by_b * from_b[i]); }),
               cols - col);
    merged = fmaf(flushing_log2(1.0F + lesser), lse.from_base2, top);
  }
  // In place, every lane has read the log-sum-exp that one now writes over.
  __syncwarp();
  if (lse.merged && row < rows && threadIdx.x == 0) *lse.merged.at(lse_row, lse_col) = merged;
}

void merge_attention(const kassay_merge_attention_args& args, Call& call) {
  const bool heads_first = args.heads_first != 0;
  const Tensor a = call.input("a", args.a, {kAny, kAny, kAny});
  const Shape of_parts = {a.shape[0], a.shape[1], setting("the head_size of a", a.cols, 1)};
  const Shape of_sums = {a.shape[heads_first ? 1 : 0], a.shape[heads_first ? 0 : 1]};
  const Tensor a_lse = call.input("a_lse", args.a_lse, of_sums, {.type = Type::f32});
  const Tensor b = call.input("b", args.b, of_parts);
  const Tensor b_lse = call.input("b_lse", args.b_lse, of_sums, {.type = Type::f32});
  const Tensor y = call.output("y", args.y, of_parts, {.over = {&a, &b}});
  const Tensor lse = call.output("lse", args.lse, of_sums,
                                 {.type = Type::f32, .optional = true, .over = {&a_lse, &b_lse}});
  if (!call.ready()) return;
  const double unit = args.base2 != 0 ? 1 : kLog2E;
  with_storage(call, [&]<class T>() {
    const unsigned lanes = lanes_for(ceil_div(a.cols, kPackSize<T>));
    call.launch(merge_kernel<T>, {ceil_div(a.rows * lanes, kThreads), lanes, kThreads / lanes}, a,
                b, y, a.rows, a.cols,
                {a_lse, b_lse, lse, Divisor(a.shape[1]), heads_first, static_cast<float>(unit),
                 static_cast<float>(1 / unit)});
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(merge_attention)
