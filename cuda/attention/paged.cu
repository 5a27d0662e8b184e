// The launcher of paged_attention. Its kernels are in decoding.cu and sm90/decoding.cu.
//
// Reference: reference/attention/gathered.hpp
// Contract: contracts/ops/attention/paged.cpp
// Check: kassay check paged_attention

#include "cuda/attention/decoding.cuh"
#include "cuda/common/grouped_heads.hpp"

namespace kassay::cuda {
namespace {

void paged_attention(const kassay_paged_attention_args& args, Call& call) {
  const Tensor q = call.input("q", args.q, {kAny, kAny, kAny, kAny});
  const int head_size = head_size_of(q, "head_size");
  const auto [batch, queries, heads] = std::array{q.shape[0], q.shape[1], q.shape[2]};
  Caches caches = caches_of(args, q, kAny, [&](auto... operand) { return call.input(operand...); });
  const Size group = group_size("q", heads, "k_cache", caches.kv_heads);
  const Tensor table =
      call.input("block_table", args.block_table, {batch, kAny}, {.type = Type::i32});
  const Tensor lengths =
      call.input("lengths", args.lengths, {batch}, {.type = Type::u32, .optional = true});
  caches.keys.given_scale = cache_scale(call, "k_scale", args.k_scale);
  caches.values.given_scale = cache_scale(call, "v_scale", args.v_scale);
  const Tensor y = call.output("y", args.y, {batch, queries, heads, head_size});
  const Tensor lse =
      call.output("lse", args.lse, {batch, queries, heads}, {.type = Type::f32, .optional = true});
  const Size capacity =
      caches.page_size * setting("the number of columns of block_table", table.cols, 1,
                                 kLongestSequence / caches.page_size);
  const Size window = std::min(setting("window", args.window, 0), capacity);
  const float scale = scale_or_default(args.scale, head_size);
  const Decoding decoding{.caches = caches,
                          .table = table,
                          .lengths = static_cast<const std::uint32_t*>(lengths.data),
                          .capacity = static_cast<int>(capacity),
                          .queries = static_cast<int>(setting("the number of queries in q", queries,
                                                              0, kLongestSequence / group)),
                          .group = static_cast<int>(group),
                          .head_size = head_size,
                          .query_step = heads,
                          .head_step = 1,
                          .ahead = 1,
                          .behind = window > 0 ? static_cast<int>(1 - window) : -kLongestSequence,
                          .ends_meet = true,
                          .exponent_scale = static_cast<float>(scale * kLog2E),
                          .cap = SoftCap(args.softcap, scale),
                          .lse_unit = static_cast<float>(args.base2 != 0 ? 1 : 1 / kLog2E)};
  const Partials partials = claim_partials(call, q, capacity);
  if (call.ready()) run_decoding(call, q, y, lse, decoding, partials);
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(paged_attention)
