// Decoding reads each key once, for all the queries of its group: up to 16 of those are the rows of
// one tensor-core tile. Keys are cut into runs by their number alone, so that no sum depends on the
// batch. A block's warps take the tiles of a run in turn, and a second kernel joins the runs by
// their log-sum-exps.
#pragma once

#include <algorithm>

#include "cuda/attention/cache_feed.cuh"
#include "cuda/attention/decoding.cuh"
#include "cuda/attention/products.cuh"
#include "cuda/attention/running_softmax.cuh"
#include "cuda/common/divisor32.cuh"
#include "cuda/common/team.cuh"

namespace kassay::cuda::decoding {

inline constexpr int kRows = 16;
inline constexpr int kTile = 16;
// Short runs spread a short item over the card, and long ones cost less to join.
inline constexpr int kShortRun = 256;
inline constexpr int kLongRun = 512;
inline constexpr int kMostShortRuns = 8;
inline constexpr Size kMostJoiningWarps = 16;
// Lengths are not known at launch, and a block with nothing to do takes a microsecond. So beyond
// this many blocks, each takes several runs.
inline constexpr Size kEnoughBlocks = 4096;
inline constexpr Size kLeastShares = 4;

struct Work : Decoding {
  Partials partials;
  AnyReals y;
  View<float> lse;
  Divisor by_lse_cols;
  Divisor32 by_page_size, by_group, by_kv_heads, by_row_tiles, by_shares;
  unsigned runs, row_tiles, kv_heads;
  unsigned shares;  // blocks that take the runs of one tile of rows
  bool has_aligned_queries;
  bool tiles_are_in_pages;

  __device__ int length_of(Size item) const {
    return lengths != nullptr ? min(lengths[item], static_cast<unsigned>(capacity)) : capacity;
  }
  // Of q and y, for one of the queries · group rows of a key head.
  __device__ Size row_of(Size item, Size kv_head, int row) const {
    const auto [query, member] = by_group.divide(row);
    return item * queries * group * kv_heads + query * query_step +
           (kv_head * group + member) * head_step;
  }
  __device__ void set_log_sum(Size row, float log_sum) const {
    const auto [down, across] = by_lse_cols.divide(row);
    if (lse) *lse.at(down, across) = log_sum * lse_unit;
  }
};

__device__ inline int run_for(int length) {
  return length <= kMostShortRuns * kShortRun ? kShortRun : kLongRun;
}
__device__ inline int runs_in(int length) {
  return max((length + run_for(length) - 1) / run_for(length), 1);
}
inline Size most_runs(Size capacity) {
  return std::max(std::min<Size>(ceil_div(capacity, kShortRun), kMostShortRuns),
                  ceil_div(capacity, kLongRun));
}

// How decode() keeps and reads keys and values. Each warp has kDepth tiles of them.
template <class T, int Width>
struct PlainTiles {
  using Element = T;
  static constexpr int kDepth = 2;
  using Queries = OwnRows<T, Width, 1, sizeof(T) == 2 && Width <= 128>;

  // One pack of a row, of which `count` elements exist.
  __device__ static void fetch_queries(T* row, int col, const T* from, int count, bool is_aligned) {
    if (is_aligned) return start_copy(row + col, from, count > 0);
    *reinterpret_cast<uint4*>(row + col) = gathered(from, count);
  }
  template <class Use>
  __device__ __forceinline__ static auto read(const Caches&, CacheTile<T, Width> tile, Use use) {
    return use(tile);
  }
  // The lane's sums of two blocks, to their places among 16 columns.
  __device__ static void store(float* to, float2 first, float2 second) {
    reinterpret_cast<float2*>(to)[lane_place()] = first;
    reinterpret_cast<float2*>(to + 8)[lane_place()] = second;
  }
};

template <class T, int Width, class Tiles>
struct Shared {
  using Element = typename Tiles::Element;
  static constexpr int kWarps = std::clamp<int>(1024 / (Width * sizeof(T)), 1, 4);

  struct alignas(kPackBytes) Sums {
    float weighted[kRows][Width + 8];
    float base[kRows], total[kRows];
  };
  alignas(kPackBytes) T queries[kRows * SharedMatrix<T, Width>::kPitch];
  union alignas(kLineBytes) {
    Element buffers[Tiles::kDepth][2 * kTile * CacheTile<Element, Width>::kPitch];
    Sums sums;
  } of_warps[kWarps];
};

template <class T, int Width, class Tiles>
__device__ __forceinline__ void decode(const View<const T>& q, const Work& p) {
  using Layout = Shared<T, Width, Tiles>;
  using Element = typename Tiles::Element;
  constexpr int kDepth = Tiles::kDepth;
  constexpr int N = kPackSize<T>;
  constexpr int kWarps = Layout::kWarps;
  constexpr int kRound = kWarps * kTile;
  extern __shared__ __align__(kLineBytes) char lines[];
  auto& shared = *reinterpret_cast<Layout*>(lines);
  const int warp = threadIdx.x / kWarp;
  const auto buffer = [&](unsigned key) {
    return CacheTile<Element, Width>{shared.of_warps[warp].buffers[key / kRound % kDepth]};
  };

  // Neighbouring blocks take the heads of the same tokens, which lie side by side.
  const auto of_heads = p.by_kv_heads.divide(blockIdx.x);
  const auto of_rows = p.by_row_tiles.divide(of_heads.quotient);
  const auto of_shares = p.by_shares.divide(of_rows.quotient);
  const unsigned kv_head = of_heads.remainder;
  const int first_row = of_rows.remainder * kRows;
  const int share = of_shares.remainder;
  const Size item = of_shares.quotient;
  const int all_rows = p.queries * p.group;
  const int rows = min(all_rows - first_row, kRows);
  const int length = p.length_of(item);
  const int runs = runs_in(length);
  if (share >= runs) return;
  const int shift = p.ends_meet ? length - p.queries : 0;
  const Sight sight{length, p.ahead + shift, p.behind + shift};
  const auto query_of = [&](int row) -> int { return p.by_group.divide(first_row + row).quotient; };
  const auto own = generate<2>([&](int half) { return query_of(row_in_panel(0, half)); });
  const int first_query = query_of(0);
  const int last_query = query_of(rows - 1);
  const int2 seen_by_all{sight.first_of(last_query), sight.keys_of(first_query)};
  const float key_scale = p.caches.keys.scale();
  const SoftCap cap = p.cap.before(key_scale);
  const CacheFeed<Element, Width> feed(p.caches, p.head_size);
  const bool takes_whole_tiles = p.tiles_are_in_pages && feed.can_start_whole();

  const SharedMatrix<T, Width> queries{shared.queries};
  // Several threads share each row.
  const auto fetch_queries = [&] {
    constexpr int kAcross = kWarps * kWarp / kRows;
    const int row = threadIdx.x / kAcross;
    const T* const from = q.at(p.row_of(item, kv_head, first_row + row), 0);
#pragma unroll 1
    for (int col = threadIdx.x % kAcross * N; col < Width; col += kAcross * N) {
      Tiles::fetch_queries(queries.at(row, 0), col, from + col, row < rows ? p.head_size - col : 0,
                           p.has_aligned_queries);
    }
  };

#pragma unroll 1
  for (int run = share; run < runs; run += p.shares) {
    const int begin =
        max(sight.first_of(first_query), run * run_for(length)) / kTile * kTile + warp * kTile;
    const int end = min(sight.keys_of(last_query), (run + 1) * run_for(length));
    // The page and the slot of the lane's key in a tile.
    const auto place_of = [&](int key) -> uint2 {
      const unsigned token = key + lane_index() % kTile;
      if (static_cast<int>(token) >= end) return {~0U, 0};
      if (!p.table) return {static_cast<unsigned>(item), token};
      const auto [page, slot] = p.by_page_size.divide(token);
      return {*p.table.at(item, page), slot};
    };
    const auto fetch = [&](int key, uint2 place) {
      if (takes_whole_tiles && __all_sync(kAllLanes, place.x < p.caches.pages)) {
        feed.start_whole(buffer(key), place.x, place.y - lane_index() % kTile, kv_head);
      } else if (key < end) {
        feed.start(buffer(key), place.x, place.y, kv_head);
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
    };
    auto places = generate<kDepth>([&](int i) { return place_of(begin + i * kRound); });
    // While the pages' numbers come. The last run's sums lie where this one's keys go.
    run == share ? fetch_queries() : __syncthreads();
#pragma unroll 1
    for (int i = 0; i < kDepth; ++i) {
      fetch(begin + i * kRound, places[0]);
      places = generate<kDepth>([&](int j) { return places[(j + 1) % kDepth]; });
    }
    // The queries come with the first tile.
    asm volatile("cp.async.wait_group %0;" ::"n"(kDepth - 1) : "memory");
    __syncthreads();

    const typename Tiles::Queries own_queries(queries);
    RunningSoftmax<1, Width> softmax;
#pragma unroll 1
    for (int key = begin; key < end; key += kRound) {
      const uint2 place = place_of(key + kDepth * kRound);
      feed.finish(buffer(key));
      __syncwarp();
      auto weights = Tiles::read(p.caches, buffer(key),
                                 [&](auto keys) { return own_queries.template dot<kTile>(keys); });
      cap.apply(weights);
      if (key < seen_by_all.x || key + kTile > seen_by_all.y) {
        for_each_sum<1, kTile>([&](int slab, int half, int block, int index) {
          if (!sight.sees(own[half], key + 8 * block + 2 * lane_place() + index % 2))
            weights[slab][block][index] = -kInfinity;
        });
      }
      const float scale = p.exponent_scale * key_scale;
      if (Array<Floats<2>, 1> shrink;
          softmax.template move_bases_if_needed<kTile>(weights, scale, shrink))
        rescale(softmax.weighted, shrink);
      softmax.template weigh_at_bases<kTile>(weights, scale);
      Tiles::read(p.caches, buffer(key).from_row(kTile),
                  [&](auto values) { add_weighted(softmax.weighted, weights, values); });
      // This buffer is the next to be filled.
      __syncwarp();
      fetch(key + kDepth * kRound, place);
      asm volatile("cp.async.wait_group %0;" ::"n"(kDepth - 1) : "memory");
    }

    auto& sums = shared.of_warps[warp].sums;
    softmax.finish();
    for_each_row<1>([&](int slab, int half) {
      const int row = row_in_panel(slab, half);
      if (row >= rows) return;
      if (lane_place() == 0) {
        sums.base[row] = softmax.base[slab][half];
        sums.total[row] = softmax.total[slab][half];
      }
#pragma unroll
      for (int col = 0; col < Width; col += 16) {
        const Sums& first = softmax.weighted[slab][col / 8];
        const Sums& second = softmax.weighted[slab][col / 8 + 1];
        const int i = 2 * half;
        Tiles::store(&sums.weighted[row][col], {first[i], first[i + 1]},
                     {second[i], second[i + 1]});
      }
    });
    __syncthreads();
    for (int row = warp; row < rows; row += kWarps) {
      const auto bases = generate<kWarps>([&](int w) { return shared.of_warps[w].sums.base[row]; });
      const float top = fold<kWarps>(Larger{}, bases);
      const auto over_warps = [&](auto term) {
        return fold<kWarps>(Plus{}, generate<kWarps>([&](int w) {
                              return flushing_exp2(bases[w] - top) * term(shared.of_warps[w].sums);
                            }));
      };
      const float total = over_warps([&](const auto& of) { return of.total[row]; });
      const float inverse = total == 0 ? 0 : 1 / total;
      const Size y_row = p.row_of(item, kv_head, first_row + row);
      const Size partial =
          ((item * p.kv_heads + kv_head) * all_rows + first_row + row) * p.runs + run;
      const auto means = generate<Width / kWarp>([&](int i) {
        return over_warps(
                   [&](const auto& of) { return of.weighted[row][lane_index() + i * kWarp]; }) *
               inverse;
      });
      const float value_scale = runs == 1 ? p.caches.values.scale() : 1;
#pragma unroll
      for (int i = 0; i < Width / kWarp; ++i) {
        const int col = lane_index() + i * kWarp;
        if (col >= p.head_size) break;
        if (runs == 1) {
          p.y.set(y_row, col, means[i] * value_scale);
        } else {
          p.partials.values[partial * p.head_size + col] = means[i];
        }
      }
      if (lane_index() > 0) continue;
      if (runs == 1) {
        p.set_log_sum(y_row, top + __log2f(total));
      } else {
        p.partials.log_sums[partial] = top + __log2f(total);
      }
    }
  }
}

// A block takes some columns of a row, and its warps take batches of runs in turn.
inline constexpr int kLaneCols = 4;
inline constexpr int kJoinedCols = kLaneCols * kWarp;
inline constexpr int kBatch = 8;

// Sums of weights 2^(log_sum − top), alone and times the values.
struct Joined {
  float top = kNoBase;
  float total = 0;
  Floats<kLaneCols> sums{};

  __device__ void raise_top(float log_sum) {
    const float shrink = flushing_exp2(top - fmaxf(top, log_sum));
    top = fmaxf(top, log_sum);
    total *= shrink;
    sums = generate<kLaneCols>([&](int i) { return sums[i] * shrink; });
  }
  __device__ void add(const Joined& other) {
    const float weight = flushing_exp2(other.top - top);
    total = fmaf(weight, other.total, total);
    sums = generate<kLaneCols>([&](int i) { return fmaf(weight, other.sums[i], sums[i]); });
  }
};

__device__ __forceinline__ void join(const Work& p) {
  extern __shared__ uint4 memory[];
  const unsigned parts = ceil_div(p.head_size, kJoinedCols);
  const unsigned index = blockIdx.x / parts;
  const unsigned all_rows = p.queries * p.group;
  const unsigned item = index / all_rows / p.kv_heads;
  const int runs = runs_in(p.length_of(item));
  if (runs == 1) return;
  const int col = blockIdx.x % parts * kJoinedCols + threadIdx.x;
  Joined joined;
  for (int first = threadIdx.y * kBatch; first < runs; first += blockDim.y * kBatch) {
    const auto batch = generate<kBatch>([&](int k) {
      const Size run = Size{index} * p.runs + min(first + k, runs - 1);
      return Joined{
          first + k < runs ? p.partials.log_sums[run] : -kInfinity, 1,
          generate<kLaneCols>([&](int i) {
            return p.partials.values[run * p.head_size + min(col + i * kWarp, p.head_size - 1)];
          })};
    });
    joined.raise_top(fold<kBatch>(Larger{}, generate<kBatch>([&](int k) { return batch[k].top; })));
#pragma unroll
    for (const Joined& run : batch.items) joined.add(run);
  }
  Joined* const of_warps = reinterpret_cast<Joined*>(memory) + threadIdx.x;
  of_warps[threadIdx.y * kWarp] = joined;
  __syncthreads();
  if (threadIdx.y > 0) return;
  for (int warp = 1; warp < blockDim.y; ++warp) {
    joined.raise_top(of_warps[warp * kWarp].top);
    joined.add(of_warps[warp * kWarp]);
  }
  const Size row = p.row_of(item, index / all_rows % p.kv_heads, index % all_rows);
  const float factor = joined.total == 0 ? 0 : p.caches.values.scale() / joined.total;
#pragma unroll
  for (int i = 0; i < kLaneCols; ++i) {
    if (col + i * kWarp < p.head_size) p.y.set(row, col + i * kWarp, joined.sums[i] * factor);
  }
  if (col == 0) p.set_log_sum(row, joined.top + __log2f(joined.total));
}

template <class T, int Width, class Tiles>
void launch_runs(const Call& call, void (*kernel)(View<const T>, Work), const Tensor& q,
                 const Work& p) {
  using Layout = Shared<T, Width, Tiles>;
  launch_with_shared<sizeof(Layout)>(call, kernel, q.shape[0] * p.kv_heads * p.row_tiles * p.shares,
                                     Layout::kWarps * kWarp, q, p);
}

// Calls body.operator()<Width>() with the least that holds a head.
template <class Body>
void with_width(int head_size, Body body) {
  if (head_size <= 64) return body.template operator()<64>();
  if (head_size <= 128) return body.template operator()<128>();
  body.template operator()<256>();
}

// In sm90/decoding.cu. The first is for halves with a cache of fp8.
void run_codes_on_hopper(const Call& call, const Tensor& q, const Work& p);
void join_on_hopper(const Call& call, Launch shape, const Work& p);

}  // namespace kassay::cuda::decoding
