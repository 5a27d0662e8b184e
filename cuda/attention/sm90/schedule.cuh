// The schedule of attention's kernels. A job is a tile of one head's queries, or of its keys, which
// a block owns while tiles of the other side pass by.
#pragma once

#include "cuda/attention/sm90/launchers.cuh"
#include "cuda/sm90/fill.cuh"
#include "cuda/sm90/jobs.cuh"

namespace kassay::cuda::sm90 {

// What the producer tells the consumers.
struct Job {
  Size head, token;  // of the first own query, in lse
  Window own;        // in the operands of the own side
  int live;          // own rows that meet anything; the others are not read
  int first;         // the position of the first own row
  Sight sight;       // of the own rows
  int begin, end;    // the positions that pass by, which may be none

  __device__ bool exists() const { return own.count > 0; }
};

// Heads go in sections, and a section goes through its tiles for all its heads at once. Under a
// causal mask, jobs get shorter in one section and longer in the next, ending with the shortest.
// That loads the blocks evenly if a section takes them several rounds, so there it is as large as
// L2 allows.
struct Schedule {
  unsigned heads, tiles, section;
  std::uint32_t* counter;

  Schedule(const AttentionShape& shape, int rows, bool of_keys) {
    constexpr Size kSectionBytes = 16 << 20;
    constexpr Size kLeastRounds = 4;
    const Size own_heads = of_keys ? shape.heads / shape.group : shape.heads;
    const Size own_tiles = of_keys ? shape.tiles_of_keys(rows) : shape.tiles_of_queries(rows);
    setting("the number of tiles", own_heads * own_tiles, 0, INT32_MAX);
    const Size passing = of_keys ? shape.group * shape.queries : shape.keys / shape.group;
    const Size fitting = kSectionBytes / (4 * shape.head_size) / (passing + 1);
    const Size least = kLeastRounds * multiprocessor_count() / (own_tiles + 1) + 1;
    heads = own_heads;
    tiles = own_tiles;
    const bool needs_balance = !shape.is_ragged() && shape.ahead < shape.keys;
    section = needs_balance
                  ? ceil_div(own_heads, std::max<Size>(own_heads / std::max(fitting, least), 1))
                  : 1;
    counter = shape.is_ragged() ? shape.query_items.counters() + of_keys : nullptr;
  }

  [[nodiscard]] Size blocks() const {
    return std::min(Size{heads} * tiles, multiprocessor_count());
  }

  // Calls visit(head, tile), where tile 0 is the longest.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    for_each_job(heads * tiles, counter, 1, [&](unsigned index) {
      const unsigned first = index / (section * tiles) * section;
      const unsigned width = min(section, heads - first);
      const unsigned within = index - first * tiles;
      const bool shortens = (heads - 1 - first) / section % 2 == 0;
      visit(first + within % width, shortens ? within / width : tiles - 1 - within / width);
    });
  }
};

// For the queries from `first` to before `end`, as far as they exist.
template <int Passing>
__device__ Job job_of_queries(const Sequence& s, int first, int end) {
  const int count = min(end, s.queries) - first;
  const int seen = max(s.sight.keys_of(first + count - 1), 0);
  return {s.head,
          s.first_token + first,
          {s.query_row + first * s.query_step, count},
          count,
          first,
          s.sight,
          min(max(s.sight.first_of(first), 0), seen) / Passing * Passing,
          seen};
}

// For the tile at which the sequence starts. A key is seen by a band of queries, as a query sees a
// band of keys.
template <int Rows, int Passing>
__device__ Job job_of_keys(const Sequence& s) {
  const int count = min(s.keys - s.first, Rows);
  const int live = s.queries > 0 ? min(max(s.sight.keys_of(s.queries - 1), 0) - s.first, count) : 0;
  const Sight sight{s.queries, 1 - s.sight.behind, 1 - s.sight.ahead};
  const int end = live > 0 ? max(sight.keys_of(s.first + live - 1), 0) : 0;
  return {s.head,
          0,
          {s.key_row + s.first * s.key_step, count},
          live,
          s.first,
          sight,
          min(max(sight.first_of(s.first), 0), end) / Passing * Passing,
          end};
}

// Rows from one token to the next.
inline Size query_step(const AttentionShape& shape) { return shape.is_ragged() ? shape.heads : 1; }
inline Size key_step(const AttentionShape& shape) {
  return shape.is_ragged() ? shape.heads / shape.group : 1;
}

}  // namespace kassay::cuda::sm90
