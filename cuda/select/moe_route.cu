// A warp takes a row, with its keys in registers. Each of k rounds finds the largest with one
// reduction and strikes it out, and lane j keeps the expert of round j.
//
// Reference: reference/select/moe.hpp
// Contract: contracts/ops/select/moe.cpp
// Check: kassay check moe_route

#include <algorithm>

#include "cuda/common/approximate.cuh"
#include "cuda/select/maxima.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kWarps = 8;
constexpr Size kMostExperts = 1024;

struct Routing {
  View<const float> bias;
  View<float> weights;
  View<std::uint32_t> indices;
  Size rows;
  int experts, k;
  bool sigmoid, renormalize;
  float scale;
};

__device__ float sum_over_warp(float value) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

template <class T, int OfLane>
__global__ void __launch_bounds__(kWarps* kWarp) route_kernel(View<const T> all, Routing r) {
  const Size row = Size{blockIdx.x} * kWarps + threadIdx.y;
  if (row >= r.rows) return;
  const int lane = threadIdx.x;
  const auto exists = [&](int j) { return j * kWarp + lane < r.experts; };
  const T* const own = anchored(all.at(row, 0));
  const auto stored =
      generate<OfLane>([&](int j) { return own[min(j * kWarp + lane, r.experts - 1)]; });
  const auto logits = generate<OfLane>(
      [&](int j) { return exists(j) ? static_cast<float>(stored[j]) : -kInfinity; });
  auto keys = generate<OfLane>([&](int j) { return exists(j) ? order_key(logits[j]) : 0; });
  const auto largest_key = [&] {
    std::uint32_t key = keys[0];
#pragma unroll
    for (int j = 1; j < OfLane; ++j) key = max(key, keys[j]);
    return __reduce_max_sync(kAllLanes, key);
  };

  const float top = value_of(Ranked{largest_key()} << 32);
  const auto exponential = [&](float logit) {
    return flushing_exp2((logit - top) * float{kLog2E});
  };
  // Renormalising cancels the softmax's total, unless a bias is added to the scores.
  float inverse = 1;
  if (!r.sigmoid && (!r.renormalize || r.bias)) {
    float total = 0;
#pragma unroll
    for (const float logit : logits.items) total += exponential(logit);
    inverse = flushing_inverse(sum_over_warp(total));
  }
  const auto score = [&](float logit) {
    return r.sigmoid ? quick_sigmoid(logit) : exponential(logit) * inverse;
  };
  if (r.bias) {
#pragma unroll
    for (int j = 0; j < OfLane; ++j) {
      if (exists(j)) keys[j] = order_key(score(logits[j]) + r.bias[j * kWarp + lane]);
    }
  }

  std::uint32_t chosen = 0;
  for (int round = 0; round < r.k; ++round) {
    const std::uint32_t best = largest_key();
    std::uint32_t expert = ~0U;
#pragma unroll
    for (int j = OfLane - 1; j >= 0; --j) expert = keys[j] == best ? j * kWarp + lane : expert;
    expert = __reduce_min_sync(kAllLanes, expert);
#pragma unroll
    for (int j = 0; j < OfLane; ++j) keys[j] = expert == j * kWarp + lane ? 0 : keys[j];
    if (lane == round) chosen = expert;
  }
  float weight = lane < r.k ? score(own[chosen]) : 0;
  if (r.renormalize) weight = quick_quotient(weight, sum_over_warp(weight));
  if (lane >= r.k) return;
  *r.weights.at(row, lane) = r.scale * weight;
  *r.indices.at(row, lane) = chosen;
}

void moe_route(const kassay_moe_route_args& args, Call& call) {
  const Tensor logits = call.input("logits", args.logits, {kAny, kAny});
  const Size experts = setting("the number of experts in logits", logits.cols, 1, kMostExperts);
  const Tensor bias =
      call.input("bias", args.bias, {experts}, {.type = Type::f32, .optional = true});
  const Tensor weights =
      call.output("weights", args.weights, {logits.rows, kAny}, {.type = Type::f32});
  const Size k =
      setting("the number of columns of weights", weights.cols, 1, std::min<Size>(experts, kWarp));
  const Tensor indices =
      call.output("indices", args.indices, {logits.rows, k}, {.type = Type::i32});
  if (!(args.scale > 0)) refuse("scale is %g, and must be positive", args.scale);
  if (!call.ready()) return;
  with_storage(call, [&]<class T>() {
    call.launch(
        experts <= 32    ? route_kernel<T, 1>
        : experts <= 128 ? route_kernel<T, 4>
        : experts <= 384 ? route_kernel<T, 12>
                         : route_kernel<T, 32>,
        {ceil_div(logits.rows, kWarps), kWarp, kWarps}, logits,
        {bias, weights, indices, logits.rows, static_cast<int>(experts), static_cast<int>(k),
         args.sigmoid != 0, args.renormalize != 0, static_cast<float>(args.scale)});
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(moe_route)
