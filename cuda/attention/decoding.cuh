// Attention for a few queries and many keys, which `paged_attention` and `attention` share.
#pragma once

#include "cuda/attention/cache.cuh"
#include "cuda/attention/scores.cuh"

namespace kassay::cuda {

struct Decoding {
  Caches caches;
  View<const std::uint32_t> table;  // without it, each item has the page of its own number
  const std::uint32_t* lengths;
  int capacity, queries, group, head_size;
  // Rows of q and y from one query to the next, and from one head to the next.
  Size query_step, head_step;
  int ahead, behind;  // as in Sight, for a first query that stands at the first key
  bool ends_meet;     // an item's last query stands at its last key
  float exponent_scale;
  SoftCap cap;
  float lse_unit;
};

// For each item, key head, query, member of the group and run of keys. Empty if there is one run.
struct Partials {
  float* values;
  float* log_sums;
};

Partials claim_partials(Call& call, const Tensor& q, Size capacity);

// lse, taken row after row, has an element for each row of q.
void run_decoding(const Call& call, const Tensor& q, const Tensor& y, const Tensor& lse,
                  const Decoding& decoding, const Partials& partials);

}  // namespace kassay::cuda
