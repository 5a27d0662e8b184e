// A few lanes take a row, with its keys in registers. A key's lowest bits give way to its expert,
// so all keys differ, and a round finds the next with one instruction for each and none to strike
// out. Where the last expert taken and the first one left differ only in those bits, further rounds
// decide by them. So the choice is exact.
//
// Reference: reference/select/moe.hpp
// Contract: contracts/ops/select/moe.cpp
// Check: kassay check moe_route

#include <algorithm>
#include <bit>

#include "cuda/common/any_layout.cuh"
#include "cuda/common/approximate.cuh"
#include "cuda/common/team.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kMostOfLane = 32;  // experts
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

template <class Value>
__device__ Value sum_over_row(Value value) {
#pragma unroll 1
  for (int distance = 1; distance < blockDim.x; distance *= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

// Steps past the row's lanes exchange nothing, which for the first two is faster than a branch.
template <class Value, class Pick>
__device__ Value extreme_over_row(Value value, Pick pick) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    if (distance >= 4 && distance <= 8 && blockDim.x <= distance) break;
    value = pick(value, __shfl_xor_sync(kAllLanes, value, distance & (blockDim.x - 1)));
  }
  return value;
}

template <class Combine, int OfLane>
__device__ float reduce(Combine combine, const Floats<OfLane>& values) {
  Floats<4> parts = generate<4>([&](int j) { return values[j]; });
#pragma unroll
  for (int j = 4; j < OfLane; ++j) parts[j % 4] = combine(parts[j % 4], values[j]);
  return fold<4>(combine, parts);
}

// As integers, larger values are less. Any sum that is NaN is positive, and so above +∞.
__device__ std::uint32_t rank_of(float value) {
  const std::uint32_t bits = __float_as_uint(value + 0.0F);
  return bits ^ (~(static_cast<std::int32_t>(bits) >> 31) & 0x7fffffffU);
}

// The row's least key from `least` on. Those below it wrap around to the top.
template <int OfLane>
__device__ std::uint32_t next_key(const Array<std::uint32_t, OfLane>& keys, std::uint32_t least) {
  const auto smaller = [](std::uint32_t a, std::uint32_t b) { return min(a, b); };
  Array<std::uint32_t, 2> gaps{{~least, ~least}};
#pragma unroll
  for (int j = 0; j < OfLane; ++j) gaps[j % 2] = min(gaps[j % 2], keys[j] - least);
  return least + extreme_over_row(min(gaps[0], gaps[1]), smaller);
}

// Lists the experts of the k least `ranks`, the first among equals. Ranks that are made from a half
// type all end in the same bits, which then do not matter.
template <int OfLane, class ExpertOf>
__device__ void choose(const Array<std::uint32_t, OfLane>& ranks, ExpertOf expert_of, int k,
                       bool low_bits_matter, std::uint16_t* chosen) {
  const std::uint32_t span = kMostOfLane * blockDim.x;
  const std::uint32_t low = span - 1;
  auto keys = generate<OfLane>([&](int j) { return (ranks[j] & ~low) | expert_of(j); });
  std::uint32_t least = 0;
#pragma unroll 1
  for (int round = 0; round < k; ++round) {
    least = next_key(keys, least) + 1;
    if (threadIdx.x == 0) chosen[round] = (least - 1) & low;
  }
  if (!low_bits_matter) return;
  const std::uint32_t last = (least - 1) & ~low;
  const bool in_doubt = (next_key(keys, least) & ~low) == last;
  if (!__any_sync(kAllLanes, in_doubt)) return;

  int sure = 0;
#pragma unroll
  for (int j = 0; j < OfLane; ++j) {
    sure += ranks[j] < last ? 1 : 0;
    keys[j] = min(ranks[j] - last, span) * span + expert_of(j);
  }
  sure = sum_over_row(sure);
  least = 0;
#pragma unroll 1
  for (int round = in_doubt ? sure : k; __any_sync(kAllLanes, round < k); ++round) {
    least = next_key(keys, least) + 1;
    if (threadIdx.x == 0 && round < k) chosen[round] = (least - 1) & low;
  }
}

template <class T, int OfLane>
__global__ void __launch_bounds__(kThreads, OfLane == 16 ? 8 : 4)
    route_kernel(View<const T> all, Routing r) {
  constexpr int N = kPackSize<T>;
  __shared__ std::uint16_t lists[kThreads * OfLane];
  const Size row = Size{blockIdx.x} * blockDim.y + threadIdx.y;
  const int lanes = blockDim.x;
  const int first = threadIdx.x * N;
  const auto expert_of = [&](int j) { return first + j / N * lanes * N + j % N; };
  // Lanes past the last row repeat it, since they take part in the shuffles.
  const T* const own = anchored(all.at(min(row, r.rows - 1), 0));
  const auto packs = load_packs<OfLane / N>(own + first, lanes * N, r.experts - first, -kInfinity);
  // Lanes that took different ways to load would otherwise stay apart, and shuffle slowly.
  __syncwarp();
  const auto logits = generate<OfLane>([&](int j) { return packs[j / N][j % N]; });

  const float top = r.sigmoid ? 0 : extreme_over_row(reduce(Larger{}, logits), Larger{});
  const auto exponential = [&](float logit) {
    return flushing_exp2((logit - top) * float{kLog2E});
  };
  // Renormalising cancels the softmax's total, unless a bias is added to the scores.
  float inverse = 1;
  if (!r.sigmoid && (!r.renormalize || r.bias)) {
    const auto terms = generate<OfLane>([&](int j) { return exponential(logits[j]); });
    inverse = flushing_inverse(sum_over_row(reduce(Plus{}, terms)));
  }
  const auto score = [&](float logit) {
    return r.sigmoid ? quick_sigmoid(logit) : exponential(logit) * inverse;
  };
  // What pads the row is −∞, and loses even a tie.
  auto merits = logits;
  if (r.bias) {
    const auto biases = generate<N / 4>([&](int part) {
      const int start = first + 4 * part;
      return load_packs<OfLane / N>(&r.bias[start], lanes * N, r.experts - start, -kInfinity);
    });
    const auto with_bias = [&](auto score_of) {
      return generate<OfLane>(
          [&](int j) { return score_of(logits[j]) + biases[j % N / 4][j / N][j % 4]; });
    };
    merits = r.sigmoid ? with_bias(quick_sigmoid) : with_bias(score);
  }

  std::uint16_t* const chosen = lists + threadIdx.y * r.k;
  choose(generate<OfLane>([&](int j) { return rank_of(merits[j]); }), expert_of, r.k,
         sizeof(T) == 4 || r.bias, chosen);
  __syncwarp();
  // A lane has every lanes-th choice, two at a time.
  const auto scores_from = [&](int start) {
    const auto taken =
        generate<2>([&](int i) -> float { return own[chosen[min(start + i * lanes, r.k - 1)]]; });
    return generate<2>([&](int i) { return start + i * lanes < r.k ? score(taken[i]) : 0; });
  };
  auto scores = scores_from(threadIdx.x);
  float total = 0;
  if (r.renormalize) {
    total = fold<2>(Plus{}, scores);
#pragma unroll 1
    for (int start = threadIdx.x + 2 * lanes; start < r.k; start += 2 * lanes)
      total += fold<2>(Plus{}, scores_from(start));
    total = sum_over_row(total);
  }
  if (row >= r.rows) return;
#pragma unroll 1
  for (int start = threadIdx.x;; scores = scores_from(start)) {
#pragma unroll
    for (const float weight : scores.items) {
      if (start >= r.k) return;
      *r.weights.at(row, start) =
          r.scale * (r.renormalize ? quick_quotient(weight, total) : weight);
      *r.indices.at(row, start) = chosen[start];
      start += lanes;
    }
    if (start >= r.k) return;
  }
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
  // Little padding comes first. Then more experts to a lane spread what a round costs besides.
  const auto padded = [&](Size of_lane) {
    return of_lane * std::bit_ceil<std::uint64_t>(ceil_div(experts, of_lane));
  };
  const Size of_lane = padded(24) < padded(16) ? 24 : experts <= 64 ? 16 : kMostOfLane;
  const unsigned lanes = lanes_for(ceil_div(experts, of_lane));
  with_storage(call, [&]<class T>() {
    call.launch(
        of_lane == 16   ? route_kernel<T, 16>
        : of_lane == 24 ? route_kernel<T, 24>
                        : route_kernel<T, kMostOfLane>,
        {ceil_div(logits.rows * lanes, kThreads), lanes, kThreads / lanes}, logits,
        {bias, weights, indices, logits.rows, static_cast<int>(experts), static_cast<int>(k),
         args.sigmoid != 0, args.renormalize != 0, static_cast<float>(args.scale)});
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(moe_route)
