// Attention for a step of decoding, where a tensor core's tile would be nearly empty and one warp
// would walk all the keys. A block takes one query. Its groups of lanes take the keys in turn, each
// with an online softmax of its own, and are merged at the end.

#include <bit>

#include "cuda/attention/forward.cuh"
#include "cuda/common/team.cuh"

namespace kassay::cuda {
namespace {

// Each query reads the keys for itself, and a block's merging has to be repaid.
constexpr int kMostQueries = 2;
constexpr int kLeastKeys = 256;

constexpr int kThreads = 1024;
constexpr int kWarps = kThreads / kWarp;
constexpr int kLaneColumns = 8;
constexpr int kInFlight = 4;

// A lane's part of a row: packs lane, lane + lanes, ...
template <class T, bool Aligned>
struct Slice {
  static constexpr int N = kPackSize<T>;
  static constexpr int kPacks = kLaneColumns / N;

  Array<Pack<T, N, Aligned>, kPacks> packs;

  __device__ static int column(int index, int lanes) {
    return (index / N * lanes + (threadIdx.x & (lanes - 1))) * N + index % N;
  }
  __device__ Slice(const T* row, int cols, int lanes)
      : packs(generate<kPacks>([=](int k) {
          const int col = column(k * N, lanes);
          return Pack<T, N, Aligned>(row + col, cols - col);
        })) {}
  __device__ float operator[](int index) const { return packs[index / N][index % N]; }
};

// Over the lanes whose numbers differ in the bits from `least` to below `end`.
template <int N>
__device__ void sum_across(Floats<N>& values, int least, int end) {
#pragma unroll 1
  for (int distance = least; distance < end; distance *= 2) {
#pragma unroll
    for (float& value : values.items) value += __shfl_xor_sync(kAllLanes, value, distance);
  }
}

// Sums of weights 2^(score − top), alone and times the values.
struct Running {
  float top = -kInfinity;
  float total = 0;
  Floats<kLaneColumns> weighted{};

  // Returns what to subtract from a score.
  __device__ float raise_top(float highest) {
    const float base = highest == -kInfinity ? 0.0F : highest;
    const float shrink = flushing_exp2(top - base);
    top = highest;
    total *= shrink;
#pragma unroll
    for (float& sum : weighted.items) sum *= shrink;
    return base;
  }

  template <class Values>
  __device__ void add(float weight, const Values& values) {
    total += weight;
#pragma unroll
    for (int i = 0; i < kLaneColumns; ++i) weighted[i] = fmaf(weight, values[i], weighted[i]);
  }
};

template <class T, bool Aligned>
__global__ void __launch_bounds__(kThreads)
    few_queries_kernel(ForwardViews<T> x, AttentionShape shape, int lanes) {
  using Row = Slice<T, Aligned>;
  const Size head = blockIdx.x / shape.queries;
  const int query = blockIdx.x % shape.queries;
  const Sight sight = shape.sight_of(head);
  const int begin = max(sight.first_of(query), 0);
  const int seen = sight.keys_of(query);
  const Size origin = shape.by_group.divide(head).quotient * shape.keys;
  const int groups = kThreads / lanes;
  const int group = threadIdx.x / lanes;
  const Row given(x.q.at(blockIdx.x, 0), shape.head_size, lanes);
  const auto q = generate<kLaneColumns>([&](int i) { return given[i]; });

  Running running;
  for (int first = begin; first < seen; first += kInFlight * groups) {
    const auto key = [&](int k) { return first + k * groups + group; };
    const auto load = [&](View<const T> view) {
      const T* next = view.at(origin + key(0), 0);
      return generate<kInFlight>([&](int k) {
        const T* const row = anchored(next);
        next = row + groups * view.stride;
        return Row(row, key(k) < seen ? shape.head_size : 0, lanes);
      });
    };
    const auto keys = load(x.k);
    const auto values = load(x.v);
    auto dots = generate<kInFlight>([&](int k) {
      float dot = 0;
#pragma unroll
      for (int i = 0; i < kLaneColumns; ++i) dot = fmaf(q[i], keys[k][i], dot);
      return dot;
    });
    sum_across(dots, 1, lanes);
    if (shape.cap) dots = generate<kInFlight>([&](int k) { return shape.cap(dots[k]); });
    const auto scores = generate<kInFlight>(
        [&](int k) { return key(k) < seen ? dots[k] * shape.exponent_scale : -kInfinity; });
    const float base = running.raise_top(fmaxf(running.top, fold<kInFlight>(Larger{}, scores)));
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) running.add(flushing_exp2(scores[k] - base), values[k]);
  }

  Team block;
  running.raise_top(block.reduce(Larger{}, Floats<1>{running.top})[0]);
  __shared__ float of_warps[kWarps][kWarp * kLaneColumns];
  sum_across(running.weighted, lanes, kWarp);
#pragma unroll
  for (int i = 0; i < kLaneColumns; ++i) {
    if (threadIdx.x % kWarp < lanes)
      of_warps[threadIdx.x / kWarp][Row::column(i, lanes)] = running.weighted[i];
  }
  // Its barrier serves `of_warps` too.
  const float total =
      block.reduce(Plus{}, Floats<1>{threadIdx.x % lanes == 0 ? running.total : 0.0F})[0];
  if (threadIdx.x >= shape.head_size) return;
  const float sum =
      fold<kWarps>(Plus{}, generate<kWarps>([](int warp) { return of_warps[warp][threadIdx.x]; }));
  *x.y.at(blockIdx.x, threadIdx.x) = static_cast<T>(seen <= begin ? 0.0F : sum / total);
  if (x.lse && threadIdx.x == 0)
    *x.lse.at(head, query) = (running.top + __log2f(total)) * float{1 / kLog2E};
}

}  // namespace

bool run_few_queries(const Call& call, const ForwardOperands& operands,
                     const AttentionShape& shape) {
  if (shape.is_ragged() || shape.queries > kMostQueries || shape.keys < kLeastKeys) return false;
  const int lanes = std::bit_ceil(static_cast<unsigned>(ceil_div(shape.head_size, kLaneColumns)));
  with_storage(call, [&]<class T>() {
    call.launch(shape.aligned ? few_queries_kernel<T, true> : few_queries_kernel<T, false>,
                {shape.heads * shape.queries, kThreads}, operands, shape, lanes);
  });
  return true;
}

}  // namespace kassay::cuda
