// The launcher of attention's backward, and the pass that prepares each query's terms.
//
// References: reference/attention/attention.hpp, gathered.hpp
// Contracts: contracts/ops/attention/attention.cpp, varlen.cpp
// Check: kassay check attention_backward varlen_attention_backward

#include "cuda/attention/sm90/launchers.cuh"

namespace kassay::cuda {
namespace {

constexpr int kThreads = 128;

// Lanes that share a query.
__host__ __device__ constexpr int team_for(int head_size) { return head_size <= 16 ? 1 : 8; }

template <class T>
__global__ void __launch_bounds__(kThreads)
    query_terms_kernel(View<const T> y, View<const T> dy, View<const float> lse, QueryTerms* terms,
                       Divisor by_terms_in_head, AttentionShape shape) {
  const int team = team_for(shape.head_size);
  const Size index = (Size{blockIdx.x} * kThreads + threadIdx.x) >> (__ffs(team) - 1);
  const int member = threadIdx.x & (team - 1);
  const auto [head, place] = by_terms_in_head.divide(index);
  const int tile = tile_of_terms(shape.head_size);
  const Sequence sequence = shape.sequence_at(min(head, shape.heads - 1),
                                              static_cast<unsigned>(place) / tile, tile, false);
  const int query = sequence.first + (place & (tile - 1));
  const bool real = head < shape.heads && query < sequence.queries;
  float mean = 0;
  if (real) {
    const T* outputs = sequence.of_queries(y).at(query, 0);
    const T* upstream = sequence.of_queries(dy).at(query, 0);
    constexpr int N = kPackSize<T>;
    const auto add_packs = [&]<bool Aligned>() {
#pragma unroll 2
      for (int col = member * N; col < shape.head_size; col += team * N) {
        const Pack<T, N, Aligned> a(outputs + col, shape.head_size - col);
        const Pack<T, N, Aligned> b(upstream + col, shape.head_size - col);
#pragma unroll
        for (int i = 0; i < N; ++i) mean = fmaf(a[i], b[i], mean);
      }
    };
    shape.aligned ? add_packs.template operator()<true>() : add_packs.template operator()<false>();
  }
  for (int distance = 1; distance < team; distance *= 2)
    mean += __shfl_xor_sync(kAllLanes, mean, distance);
  if (head >= shape.heads || member != 0) return;
  const float log_sum = real ? *lse.at(head, sequence.first_token + query) : -kInfinity;
  terms[index] = {log_sum == -kInfinity ? kInfinity : log_sum * float{kLog2E}, mean};
}

template <class Args>
void run_backward(const Args& args, Call& call) {
  AttentionInputs in = attention_inputs(args, call);
  const Tensor y = in.like(call, &Call::input, "y", args.y, in.q);
  const Tensor lse = in.per_query(call, &Call::input, "lse", args.lse, false);
  const Tensor dy = in.like(call, &Call::input, "dy", args.dy, in.q);
  const Tensor dq = in.like(call, &Call::output, "dq", args.dq, in.q, {.optional = true});
  const Tensor dk = in.like(call, &Call::output, "dk", args.dk, in.k, {.optional = true});
  const Tensor dv = in.like(call, &Call::output, "dv", args.dv, in.k, {.optional = true});
  const int tile = tile_of_terms(in.shape.head_size);
  const Size terms_in_head = in.shape.tiles_of_queries(tile) * tile;
  const Size count = in.shape.heads * terms_in_head;
  auto* terms = reinterpret_cast<QueryTerms*>(call.scratch(2 * count));
  if (!in.ready(call)) return;
  in.shape.aligned = in_whole_packs({in.q, in.k, in.v, y, dy, dq, dk, dv}, kPackBytes);
  with_storage(call, [&]<class T>() {
    call.launch(query_terms_kernel<T>,
                {ceil_div(count * team_for(in.shape.head_size), kThreads), kThreads}, y, dy, lse,
                terms, Divisor(terms_in_head), in.shape);
    const BackwardOperands o{
        in.q, in.k, in.v, dy, dq, dk, dv, {terms, terms_in_head}, args.accumulate != 0};
    const bool has_keys = dk.present || dv.present;
    if (sm90::suits(call, in.shape)) {
      if (dq.present) sm90::run_query_gradients(call, o, in.shape);
      if (has_keys) sm90::run_key_gradients(call, o, in.shape);
    } else {
      if (dq.present) launch_query_gradients(call, Gradients<T>(o), in.shape);
      if (has_keys) launch_key_gradients(call, Gradients<T>(o), in.shape);
    }
  });
}

constexpr auto attention_backward = run_backward<kassay_attention_backward_args>;
constexpr auto varlen_attention_backward = run_backward<kassay_varlen_attention_backward_args>;

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(attention_backward)
KASSAY_EXPORT(varlen_attention_backward)
