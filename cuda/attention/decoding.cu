// Decoding reads each key once, for all the queries of its group: up to 16 of those are the rows of
// one tensor-core tile. Keys are cut into runs by their number alone, so that no sum depends on the
// batch. A block's warps take the tiles of a run in turn, and a second kernel joins the runs by
// their log-sum-exps.
//
// Check: kassay check attention paged_attention

#include "cuda/attention/decoding.cuh"

#include <algorithm>

#include "cuda/attention/cache_feed.cuh"
#include "cuda/attention/products.cuh"
#include "cuda/attention/running_softmax.cuh"
#include "cuda/common/team.cuh"

namespace kassay::cuda {
namespace {

constexpr int kRows = 16;
constexpr int kTile = 16;
// Short runs spread a short item over the card, and long ones cost less to join.
constexpr int kShortRun = 256;
constexpr int kLongRun = 512;
constexpr int kMostShortRuns = 8;
constexpr Size kMostJoiningWarps = 16;
// Lengths are not known at launch, and a block with nothing to do takes a microsecond. So beyond
// this many blocks, each takes several runs.
constexpr Size kEnoughBlocks = 4096;
constexpr Size kLeastShares = 4;

struct Work : Decoding {
  Partials partials;
  AnyReals y;
  View<float> lse;
  Divisor by_lse_cols, by_page_size;
  unsigned runs, row_tiles, kv_heads;
  unsigned shares;  // blocks that take the runs of one tile of rows
  bool has_aligned_queries;

  __device__ int length_of(Size item) const {
    return lengths != nullptr ? min(lengths[item], static_cast<unsigned>(capacity)) : capacity;
  }
  // Of q and y, for one of the queries · group rows of a key head.
  __device__ Size row_of(Size item, Size kv_head, int row) const {
    return item * queries * group * kv_heads + row / group * query_step +
           (kv_head * group + row % group) * head_step;
  }
  __device__ void set_log_sum(Size row, float log_sum) const {
    const auto [down, across] = by_lse_cols.divide(row);
    if (lse) *lse.at(down, across) = log_sum * lse_unit;
  }
};

__device__ int run_for(int length) {
  return length <= kMostShortRuns * kShortRun ? kShortRun : kLongRun;
}
__device__ int runs_in(int length) {
  return max((length + run_for(length) - 1) / run_for(length), 1);
}
Size most_runs(Size capacity) {
  return std::max(std::min<Size>(ceil_div(capacity, kShortRun), kMostShortRuns),
                  ceil_div(capacity, kLongRun));
}

template <class T, int Width>
struct Shared {
  using Matrix = SharedMatrix<T, Width>;
  static constexpr int kWarps = std::clamp<int>(1024 / (Width * sizeof(T)), 1, 4);

  struct alignas(kPackBytes) Sums {
    float weighted[kRows][Width + 8];
    float base[kRows], total[kRows];
  };
  alignas(kPackBytes) T queries[kRows * Matrix::kPitch];
  union {
    T buffers[2][2 * kTile * Matrix::kPitch];
    Sums sums;
  } of_warps[kWarps];
};

template <class T, int Width>
__global__ void __launch_bounds__(Shared<T, Width>::kWarps* kWarp)
    decoding_kernel(View<const T> q, const __grid_constant__ Work p) {
  constexpr int N = kPackSize<T>;
  constexpr int kWarps = Shared<T, Width>::kWarps;
  constexpr int kRound = kWarps * kTile;
  using Matrix = SharedMatrix<T, Width>;
  extern __shared__ uint4 memory[];
  auto& shared = *reinterpret_cast<Shared<T, Width>*>(memory);
  const int warp = threadIdx.x / kWarp;
  const auto buffer = [&](unsigned key) {
    return Matrix{shared.of_warps[warp].buffers[key / kRound % 2]};
  };

  // Neighbouring blocks take the heads of the same tokens, which lie side by side.
  const unsigned kv_head = blockIdx.x % p.kv_heads;
  const int first_row = blockIdx.x / p.kv_heads % p.row_tiles * kRows;
  const int share = blockIdx.x / p.kv_heads / p.row_tiles % p.shares;
  const Size item = blockIdx.x / p.kv_heads / p.row_tiles / p.shares;
  const int all_rows = p.queries * p.group;
  const int rows = min(all_rows - first_row, kRows);
  const int length = p.length_of(item);
  const int runs = runs_in(length);
  if (share >= runs) return;
  const int shift = p.ends_meet ? length - p.queries : 0;
  const Sight sight{length, p.ahead + shift, p.behind + shift};
  const auto own =
      generate<2>([&](int half) { return (first_row + row_in_panel(0, half)) / p.group; });
  const int first_query = first_row / p.group;
  const int last_query = (first_row + rows - 1) / p.group;
  const int2 seen_by_all{sight.first_of(last_query), sight.keys_of(first_query)};
  const float key_scale = p.caches.keys.scale();
  const SoftCap cap = p.cap.before(key_scale);
  const CacheFeed<T, Width> feed(p.caches, p.head_size);

  const Matrix queries{shared.queries};
#pragma unroll 1
  for (int pack = threadIdx.x; pack < kRows * Width / N; pack += kWarps * kWarp) {
    const int row = pack / (Width / N);
    const int col = pack % (Width / N) * N;
    const T* const from = q.at(p.row_of(item, kv_head, first_row + row), col);
    const int count = row < rows ? p.head_size - col : 0;
    if (p.has_aligned_queries) {
      start_copy(queries.at(row, col), from, count > 0);
    } else {
      *reinterpret_cast<uint4*>(queries.at(row, col)) = gathered(from, count);
    }
  }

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
      return {*p.table.at(item, page), static_cast<unsigned>(slot)};
    };
    const auto fetch = [&](int key, uint2 place) {
      if (key < end) feed.start(buffer(key), place.x, place.y, kv_head);
      asm volatile("cp.async.commit_group;" ::: "memory");
    };
    const uint2 places[] = {place_of(begin), place_of(begin + kRound)};
#pragma unroll 1
    for (int i = 0; i < 2; ++i) fetch(begin + i * kRound, i == 0 ? places[0] : places[1]);
    // The queries come with the first tile.
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncthreads();

    const OwnRows<T, Width, 1, sizeof(T) == 2 && Width <= 128> own_queries(queries);
    RunningSoftmax<1, Width> softmax;
#pragma unroll 1
    for (int key = begin; key < end; key += kRound) {
      const uint2 place = place_of(key + 2 * kRound);
      feed.finish(buffer(key));
      __syncwarp();
      auto weights = own_queries.template dot<kTile>(buffer(key));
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
      add_weighted(softmax.weighted, weights, buffer(key).from_row(kTile));
      // This buffer is the next to be filled.
      __syncwarp();
      fetch(key + 2 * kRound, place);
      asm volatile("cp.async.wait_group 1;" ::: "memory");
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
      for (int block = 0; block < Width / 8; ++block) {
        const Sums& pairs = softmax.weighted[slab][block];
        *reinterpret_cast<float2*>(&sums.weighted[row][8 * block + 2 * lane_place()]) = {
            pairs[2 * half], pairs[2 * half + 1]};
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
      for (int col = lane_index(); col < p.head_size; col += kWarp) {
        const float mean =
            over_warps([&](const auto& of) { return of.weighted[row][col]; }) * inverse;
        if (runs == 1) {
          p.y.set(y_row, col, mean * p.caches.values.scale());
        } else {
          p.partials.values[partial * p.head_size + col] = mean;
        }
      }
      if (lane_index() > 0) continue;
      if (runs == 1) {
        p.set_log_sum(y_row, top + __log2f(total));
      } else {
        p.partials.log_sums[partial] = top + __log2f(total);
      }
    }
    // The sums lie where the next run's keys go.
    __syncthreads();
  }
}

// A block takes some columns of a row, and its warps take batches of runs in turn.
constexpr int kLaneCols = 4;
constexpr int kJoinedCols = kLaneCols * kWarp;
constexpr int kBatch = 8;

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

__global__ void __launch_bounds__(kMostJoiningWarps* kWarp)
    join_kernel(const __grid_constant__ Work p) {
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

template <class T, int Width>
void launch_decoding(const Call& call, const Tensor& q, const Work& p) {
  launch_with_shared<sizeof(Shared<T, Width>)>(call, decoding_kernel<T, Width>,
                                               q.shape[0] * p.kv_heads * p.row_tiles * p.shares,
                                               Shared<T, Width>::kWarps * kWarp, q, p);
}

}  // namespace

Partials claim_partials(Call& call, const Tensor& q, Size capacity) {
  const Size count = capacity > kShortRun ? q.rows * most_runs(capacity) : 0;
  return {call.scratch(count * q.cols), call.scratch(count)};
}

void run_decoding(const Call& call, const Tensor& q, const Tensor& y, const Tensor& lse,
                  const Decoding& d, const Partials& partials) {
  if (q.rows == 0) return;
  const Size runs = most_runs(d.capacity);
  const Size row_tiles = ceil_div(Size{d.queries} * d.group, kRows);
  const Size shares =
      std::max(kEnoughBlocks / (q.shape[0] * d.caches.kv_heads * row_tiles), kLeastShares);
  const Work p{d,
               partials,
               y,
               lse,
               Divisor(lse.cols),
               Divisor(d.caches.page_size),
               static_cast<unsigned>(runs),
               static_cast<unsigned>(row_tiles),
               static_cast<unsigned>(d.caches.kv_heads),
               static_cast<unsigned>(std::min(runs, shares)),
               in_whole_packs({q}, kPackBytes)};
  with_storage(call, [&]<class T>() {
    (d.head_size <= 64    ? launch_decoding<T, 64>
     : d.head_size <= 128 ? launch_decoding<T, 128>
                          : launch_decoding<T, 256>)(call, q, p);
  });
  if (runs == 1) return;
  const unsigned warps = lanes_for(ceil_div(runs, kBatch), kMostJoiningWarps);
  call.launch(
      join_kernel,
      {q.rows * ceil_div(d.head_size, kJoinedCols), kWarp, warps, warps * kWarp * sizeof(Joined)},
      p);
}

}  // namespace kassay::cuda
