// What the forward and the backward of attention share: operands, the mask, and the shape of a
// block.
#pragma once

#include <algorithm>

#include "cuda/attention/products.cuh"
#include "cuda/attention/scores.cuh"
#include "cuda/common/feed.cuh"
#include "cuda/common/grouped_heads.hpp"
#include "cuda/common/ragged.cuh"
#include "kassay/kernels/attention.h"

namespace kassay::cuda {

// Heads are padded to Width with zeros. Each of a block's warps owns Slabs · 16 rows, and Tile rows
// of the other side pass by at a time. `Resident` blocks share a multiprocessor's registers.
template <int Width, int Warps, int Slabs, int Tile, int Resident = 1>
struct Tiling {
  static constexpr int kWidth = Width;
  static constexpr int kThreads = Warps * kWarp;
  static constexpr int kSlabs = Slabs;
  static constexpr int kWarpRows = Slabs * 16;
  static constexpr int kRows = Warps * kWarpRows;
  static constexpr int kTile = Tile;
  static constexpr int kResident = Resident;
};

// Calls body(tiling) with the first that is wide enough.
template <class... Tilings, class Body>
void with_tiling(int head_size, Body body) {
  ((head_size <= Tilings::kWidth && (body(Tilings{}), true)) || ...);
}

// One head of one item.
struct Sequence {
  Size head, item;
  Size query_row, key_row;    // of the first, in q and in k
  Size query_step, key_step;  // in rows, from one token to the next
  Size first_token;           // in a row of lse
  int queries, keys;
  int first;  // the block's first query, or its first key
  Sight sight;

  template <class T>
  __device__ View<T> of_queries(View<T> x) const {
    return part(x, query_row, query_step);
  }
  template <class T>
  __device__ View<T> of_keys(View<T> x) const {
    return part(x, key_row, key_step);
  }

 private:
  template <class T>
  __device__ static View<T> part(View<T> x, Size row, Size step) {
    x.data = x.at(row, 0);
    x.stride *= step;
    return x;
  }
};

struct AttentionShape {
  Size heads;  // of q: over the whole batch, unless the items are ragged
  Divisor heads_in_item;
  Divisor by_group;
  Size group;
  int queries, keys, head_size;
  int ahead, behind;  // as in Sight, for a first query that stands at the first key
  const std::uint32_t* key_len;
  float scale;
  float exponent_scale;  // to base 2
  SoftCap cap;
  Ragged query_items, key_items;
  bool ends_meet;  // a ragged item's last query stands at its last key
  bool aligned;    // the rows of all operands are whole packs

  [[nodiscard]] __host__ __device__ bool is_ragged() const { return query_items.items > 0; }
  [[nodiscard]] Size tiles_of_queries(int tile) const {
    return is_ragged() ? query_items.slots(tile) : ceil_div(queries, tile);
  }
  [[nodiscard]] Size tiles_of_keys(int tile) const {
    return is_ragged() ? key_items.slots(tile) : ceil_div(keys, tile);
  }

  // Where the items are not ragged.
  __device__ Sight sight_of(Size head) const {
    const std::uint32_t given =
        key_len != nullptr ? key_len[heads_in_item.divide(head).quotient] : keys;
    return {static_cast<int>(min(given, static_cast<std::uint32_t>(keys))), ahead, behind};
  }

  // The one with that tile of a head's queries, or of its keys. The tile may be empty.
  __device__ Sequence sequence_at(Size head, unsigned slot, int tile, bool of_keys) const {
    const Size key_head = by_group.divide(head).quotient;
    if (!is_ragged())
      return {head,
              0,
              head * queries,
              key_head * keys,
              1,
              1,
              0,
              queries,
              keys,
              static_cast<int>(slot * tile),
              sight_of(head)};
    const Ragged& cut = of_keys ? key_items : query_items;
    const Size item = cut.item_in(slot, tile);
    const Size key_heads = by_group.divide(heads).quotient;
    const int own_queries = query_items.length(item);
    const int own_keys = key_items.length(item);
    const int shift = ends_meet ? own_keys - own_queries : 0;
    return {head,
            item,
            query_items.bounds[item] * heads + head,
            key_items.bounds[item] * key_heads + key_head,
            heads,
            key_heads,
            query_items.bounds[item],
            own_queries,
            own_keys,
            static_cast<int>(slot - cut.first_slot(item, tile)) * tile,
            {cut.is_callers(item) ? own_keys : 0, ahead + shift,
             max(behind + shift, -kLongestSequence)}};
  }
};

// Of the rows from `first` to before `end`.
template <int Rows, class Shape, class T>
__device__ auto feed_of(const AttentionShape& shape, View<const T> from, int first, int end) {
  return Feed<T, Rows, Shape::kWidth, Shape::kThreads>(from.at(first, 0), from.stride, end - first,
                                                       shape.head_size, threadIdx.x);
}

struct ForwardOperands {
  Tensor q, k, v, y, lse;
};

struct AttentionInputs {
  using Role = Tensor (Call::*)(const char*, const DLTensor*, Shape, const Rule&);

  Tensor q, k, v, q_offsets, k_offsets;
  AttentionShape shape;

  [[nodiscard]] Tensor like(Call& call, Role role, const char* name, const DLTensor* tensor,
                            const Tensor& model, const Rule& rule = {}) const {
    const auto& sizes = model.shape;
    if (shape.is_ragged()) return (call.*role)(name, tensor, {sizes[0], sizes[1], sizes[2]}, rule);
    return (call.*role)(name, tensor, {sizes[0], sizes[1], sizes[2], sizes[3]}, rule);
  }

  [[nodiscard]] Tensor per_query(Call& call, Role role, const char* name, const DLTensor* tensor,
                                 bool optional) const {
    const Rule rule{.type = Type::f32, .optional = optional};
    if (shape.is_ragged()) return (call.*role)(name, tensor, {q.shape[1], q.shape[0]}, rule);
    return (call.*role)(name, tensor, {q.shape[0], q.shape[1], q.shape[2]}, rule);
  }

  // Ends validation, as Call::ready() does.
  [[nodiscard]] bool ready(Call& call) const {
    if (!call.ready()) return false;
    if (q_offsets.present) fill_ragged(call, q_offsets, shape.query_items);
    if (k_offsets.present) fill_ragged(call, k_offsets, shape.key_items);
    return true;
  }
};

// For `attention` and its backward, or for their ragged forms.
template <class Args>
AttentionInputs attention_inputs(const Args& args, Call& call) {
  constexpr bool kRagged = requires { args.q_offsets; };
  constexpr Rule kOptionalU32{.type = Type::u32, .optional = true};
  const Tensor q = kRagged ? call.input("q", args.q, {kAny, kAny, kAny})
                           : call.input("q", args.q, {kAny, kAny, kAny, kAny});
  const int head_size = head_size_of(q, "head_size");
  const Tensor k = kRagged ? call.input("k", args.k, {kAny, kAny, head_size})
                           : call.input("k", args.k, {q.shape[0], kAny, kAny, head_size});
  const Size group = group_size("q", q.shape[1], "k", k.shape[1]);
  const Tensor v = kRagged
                       ? call.input("v", args.v, {k.shape[0], k.shape[1], head_size})
                       : call.input("v", args.v, {k.shape[0], k.shape[1], k.shape[2], head_size});
  const Size queries =
      setting("the number of queries in q", q.shape[kRagged ? 0 : 2], 0, kLongestSequence);
  const Size keys =
      setting("the number of keys in k", k.shape[kRagged ? 0 : 2], 0, kLongestSequence);
  const Size end = setting("start", args.start, 0) + 1;
  const Size window = setting("window", args.window, 0);
  const auto within_range = [](Size offset) {
    return static_cast<int>(std::clamp<Size>(offset, -kLongestSequence, kLongestSequence));
  };
  const float scale = scale_or_default(args.scale, head_size);
  AttentionInputs in{q,
                     k,
                     v,
                     {},
                     {},
                     {.heads = (kRagged ? 1 : q.shape[0]) * q.shape[1],
                      .heads_in_item = Divisor(q.shape[1]),
                      .by_group = Divisor(group),
                      .group = group,
                      .queries = static_cast<int>(queries),
                      .keys = static_cast<int>(keys),
                      .head_size = head_size,
                      .ahead = args.causal != 0 ? within_range(end) : kLongestSequence,
                      .behind = window > 0 ? within_range(end - window) : -kLongestSequence,
                      .scale = scale,
                      .exponent_scale = static_cast<float>(scale * kLog2E),
                      .cap = SoftCap(args.softcap, scale)}};
  if constexpr (kRagged) {
    in.q_offsets = call.input("q_offsets", args.q_offsets, {kAny}, {.type = Type::u32});
    in.k_offsets = call.input("k_offsets", args.k_offsets, {in.q_offsets.cols}, kOptionalU32);
    if (!in.k_offsets.present && keys != queries)
      refuse("k needs as many tokens as q, without k_offsets");
    in.shape.query_items = claim_ragged(call, in.q_offsets, queries);
    in.shape.key_items =
        in.k_offsets.present ? claim_ragged(call, in.k_offsets, keys) : in.shape.query_items;
    in.shape.ends_meet = args.top_left == 0;
  } else {
    in.shape.key_len = static_cast<const std::uint32_t*>(
        call.input("key_len", args.key_len, {q.shape[0]}, kOptionalU32).data);
  }
  return in;
}

}  // namespace kassay::cuda
