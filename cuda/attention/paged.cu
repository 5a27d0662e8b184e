// Decoding reads each key once, for all the queries of its group: up to 16 of those are the rows of
// one tensor-core tile. A warp is a block of its own, and takes a run of keys whose length does not
// depend on the batch. A second kernel joins the runs by their log-sum-exps.
//
// Reference: reference/attention/gathered.hpp
// Contract: contracts/ops/attention/paged.cpp
// Check: kassay check paged_attention

#include "cuda/attention/cache.cuh"
#include "cuda/attention/problem.cuh"
#include "cuda/attention/running_softmax.cuh"

namespace kassay::cuda {
namespace {

constexpr int kRows = 16;
constexpr int kTile = 16;
constexpr int kRun = 256;
constexpr Size kMostJoiningWarps = 16;

struct Paged {
  Caches caches;
  View<const std::uint32_t> table, lengths;
  int capacity, queries, group, head_size, window;
  unsigned runs, row_tiles, kv_heads;
  Divisor by_page_size;
  float exponent_scale;
  SoftCap cap;
  // For each item, key head, query, member of the group and run.
  float* partials;
  float* log_sums;

  // Of q and y, for one of the queries · group rows of a key head.
  __device__ Size row_of(Size item, Size kv_head, int row) const {
    return ((item * queries + row / group) * kv_heads + kv_head) * group + row % group;
  }
};

// A pack of a head from `col` on, with zeros after its end, whatever the cache's layout and type.
template <class T>
__device__ __noinline__ uint4 gather_from(const Cache cache, ByteFormat format, bool is_quantized,
                                          Size first, int col, int head_size) {
  const auto values = generate<kPackSize<T>>([&](int i) -> float {
    if (col + i >= head_size) return 0;
    const Size index = first + cache.offset_of(col + i);
    if (is_quantized) return format.decode(static_cast<const std::uint8_t*>(cache.data)[index])[0];
    return static_cast<const T*>(cache.data)[index];
  });
  return __builtin_bit_cast(uint4, Words<T, kPackSize<T>>::round(values));
}

// Four lanes fetch a row. Every fp8 value is one of T's.
template <class T, int Width>
__device__ void fetch_row(const Paged& p, const Cache& cache, Size first, bool exists, T* to) {
  constexpr int N = kPackSize<T>;
  constexpr int kPacks = Width / (4 * N);
  const Caches& caches = p.caches;
  const int size = exists ? p.head_size : 0;
  const auto col_of = [](int k) { return (4 * k + lane_place()) * N; };
  if (caches.aligned && !caches.is_quantized) {
    const T* const from = anchored(static_cast<const T*>(cache.data) + first);
#pragma unroll
    for (int k = 0; k < kPacks; ++k) start_copy(to + col_of(k), from + col_of(k), col_of(k) < size);
  } else if (caches.aligned) {
    using Codes = Array<std::uint32_t, N / 4>;
    using Vector = std::conditional_t<N == 4, unsigned, uint2>;
    const auto* const from = static_cast<const std::uint8_t*>(cache.data) + first;
#pragma unroll 4
    for (int k = 0; k < kPacks; ++k) {
      const Vector codes =
          col_of(k) < size ? __ldg(reinterpret_cast<const Vector*>(from + col_of(k))) : Vector{};
      *reinterpret_cast<Words<T, N>*>(to + col_of(k)) =
          Words<T, N>::round(caches.format.decode(__builtin_bit_cast(Codes, codes)));
    }
  } else {
#pragma unroll 1
    for (int k = 0; k < kPacks; ++k) {
      *reinterpret_cast<uint4*>(to + col_of(k)) =
          col_of(k) < size
              ? gather_from<T>(cache, caches.format, caches.is_quantized, first, col_of(k), size)
              : uint4{};
    }
  }
}

template <class T, int Width>
__global__ void __launch_bounds__(kWarp)
    paged_kernel(View<const T> q, const __grid_constant__ Paged p) {
  constexpr int N = kPackSize<T>;
  using Matrix = SharedMatrix<T, Width>;
  extern __shared__ uint4 shared[];
  const Matrix queries{reinterpret_cast<T*>(shared)};
  const auto buffer = [&](int key) { return queries.from_row(kRows + 2 * (key & kTile)); };

  // Neighbouring blocks take the heads of the same tokens, which lie side by side.
  const unsigned kv_head = blockIdx.x % p.kv_heads;
  const int first_row = blockIdx.x / p.kv_heads % p.row_tiles * kRows;
  const unsigned run = blockIdx.x / p.kv_heads / p.row_tiles % p.runs;
  const Size item = blockIdx.x / p.kv_heads / p.row_tiles / p.runs;
  const int all_rows = p.queries * p.group;
  const int rows = min(all_rows - first_row, kRows);
  const int length = p.lengths ? min(p.lengths[item], p.capacity) : p.capacity;
  const int ahead = length - p.queries + 1;
  const Sight sight{length, ahead, p.window > 0 ? ahead - p.window : -kLongestSequence};
  const int begin =
      max(sight.first_of(first_row / p.group), static_cast<int>(run * kRun)) / kTile * kTile;
  const int end =
      min(sight.keys_of((first_row + rows - 1) / p.group), static_cast<int>((run + 1) * kRun));
  const Size result = ((item * p.kv_heads + kv_head) * all_rows + first_row) * p.runs + run;
  if (begin >= end) {
    if (threadIdx.x < rows) p.log_sums[result + threadIdx.x * p.runs] = -kInfinity;
    return;
  }

  // A lane fetches for rows g and g + 8, and looks their pages up a tile ahead.
  const auto pages_of = [&](int key) {
    return generate<2>([&](int half) {
      const int own = key + row_in_panel(0, half);
      return own < end ? *p.table.at(item, p.by_page_size.divide(own).quotient) : ~0U;
    });
  };
  auto pages = pages_of(begin);
#pragma unroll 1
  for (int row = lane_group(); row < kRows; row += 8) {
    const T* const from = q.at(p.row_of(item, kv_head, first_row + row), 0);
#pragma unroll 2
    for (int col = lane_place() * N; col < Width; col += 4 * N) {
      const int count = row < rows ? p.head_size - col : 0;
      *reinterpret_cast<uint4*>(queries.at(row, col)) =
          count > 0 ? gathered(from + col, count) : uint4{};
    }
  }
  __syncwarp();
  const OwnRows<T, Width, 1, sizeof(T) == 2 && Width <= 128> own_queries(queries);
  const auto own =
      generate<2>([&](int half) { return (first_row + row_in_panel(0, half)) / p.group; });
  const float key_scale = p.caches.keys.scale();
  const SoftCap cap = p.cap.before(key_scale);
  RunningSoftmax<1, Width> softmax;

#pragma unroll 1
  for (int key = begin - kTile; key < end; key += kTile) {
    if (const int next = key + kTile; next < end) {
#pragma unroll 1
      for (int half = 0; half < 2; ++half) {
        const int row = row_in_panel(0, half);
        const Size page = half == 0 ? pages[0] : pages[1];
        const Size slot = p.by_page_size.divide(next + row).remainder;
        const auto fetch = [&](const Cache& cache, int to) {
          fetch_row<T, Width>(p, cache, cache.head_at(page, slot, kv_head), page < p.caches.pages,
                              buffer(next).at(to, 0));
        };
        fetch(p.caches.keys, row);
        fetch(p.caches.values, kTile + row);
      }
      pages = pages_of(next + kTile);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
    if (key < begin) continue;
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncwarp();
    auto weights = own_queries.template dot<kTile>(buffer(key));
    cap.apply(weights);
    for_each_sum<1, kTile>([&](int slab, int half, int block, int index) {
      if (!sight.sees(own[half], key + 8 * block + 2 * lane_place() + index % 2))
        weights[slab][block][index] = -kInfinity;
    });
    softmax.template weigh<kTile>(weights, p.exponent_scale * key_scale);
    add_weighted(softmax.weighted, weights, buffer(key).from_row(kTile));
    // This buffer is the next to be filled.
    __syncwarp();
  }

  const auto log_sums = softmax.finish();
  for_each_row<1>([&](int slab, int half) {
    if (lane_place() == 0 && row_in_panel(slab, half) < rows)
      p.log_sums[result + row_in_panel(slab, half) * p.runs] = log_sums[slab][half];
  });
  store_panel<float>({p.partials + result * p.head_size, Size{p.runs} * p.head_size, rows,
                      p.head_size, p.head_size % 2 == 0, false},
                     softmax.weighted,
                     [&](int slab, int half) { return softmax.inverse_total(slab, half); });
}

// A block takes 32 columns of a row, and its warps take the runs in turn.
__global__ void __launch_bounds__(kMostJoiningWarps* kWarp)
    join_kernel(const __grid_constant__ Paged p, AnyReals y, View<float> lse, float lse_unit) {
  __shared__ float sums[kMostJoiningWarps][kWarp];
  const unsigned parts = ceil_div(p.head_size, kWarp);
  const unsigned index = blockIdx.x / parts;
  const int col = blockIdx.x % parts * kWarp + threadIdx.x;
  const float* const log_sums = p.log_sums + Size{index} * p.runs;
  const auto over_runs = [&](auto combine, auto term) {
    float result = combine.kIdentity;
    for (unsigned run = threadIdx.x; run < p.runs; run += kWarp)
      result = combine(result, term(log_sums[run]));
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2)
      result = combine(result, __shfl_xor_sync(kAllLanes, result, distance));
    return result;
  };
  const float top = fmaxf(over_runs(Larger{}, [](float sum) { return sum; }), kNoBase);
  const float total = over_runs(Plus{}, [&](float sum) { return flushing_exp2(sum - top); });
  float sum = 0;
#pragma unroll 8
  for (unsigned run = threadIdx.y; run < p.runs; run += blockDim.y) {
    const bool exists = log_sums[run] != -kInfinity && col < p.head_size;
    sum = fmaf(flushing_exp2(log_sums[run] - top),
               exists ? p.partials[(Size{index} * p.runs + run) * p.head_size + col] : 0, sum);
  }
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || col >= p.head_size) return;
  for (int warp = 1; warp < blockDim.y; ++warp) sum += sums[warp][threadIdx.x];
  const unsigned all_rows = p.queries * p.group;
  const Size row =
      p.row_of(index / all_rows / p.kv_heads, index / all_rows % p.kv_heads, index % all_rows);
  y.set(row, col, total == 0 ? 0 : sum / total * p.caches.values.scale());
  const Size heads = Size{p.kv_heads} * p.group;
  if (lse && col == 0) *lse.at(row / heads, row % heads) = (top + __log2f(total)) * lse_unit;
}

template <class T, int Width>
void launch_paged(const Call& call, const Tensor& q, const Paged& p) {
  launch_with_shared<(kRows + 4 * kTile) * SharedMatrix<T, Width>::kRowBytes>(
      call, paged_kernel<T, Width>, q.shape[0] * p.kv_heads * p.row_tiles * p.runs, kWarp, q, p);
}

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
  const Size runs = ceil_div(capacity, kRun);
  const float scale = scale_or_default(args.scale, head_size);
  const Paged p{
      caches,
      table,
      lengths,
      static_cast<int>(capacity),
      static_cast<int>(setting("the number of queries in q", queries, 0, kLongestSequence / group)),
      static_cast<int>(group),
      head_size,
      static_cast<int>(std::min(setting("window", args.window, 0), capacity)),
      static_cast<unsigned>(runs),
      static_cast<unsigned>(ceil_div(queries * group, kRows)),
      static_cast<unsigned>(caches.kv_heads),
      Divisor(caches.page_size),
      static_cast<float>(scale * kLog2E),
      SoftCap(args.softcap, scale),
      call.scratch(q.rows * runs * head_size),
      call.scratch(q.rows * runs)};
  if (!call.ready()) return;
  with_storage(call, [&]<class T>() {
    (head_size <= 64    ? launch_paged<T, 64>
     : head_size <= 128 ? launch_paged<T, 128>
                        : launch_paged<T, 256>)(call, q, p);
  });
  call.launch(
      join_kernel,
      {q.rows * ceil_div(head_size, kWarp), kWarp, lanes_for(ceil_div(runs, 8), kMostJoiningWarps)},
      p, y, lse, static_cast<float>(args.base2 != 0 ? 1 : 1 / kLog2E));
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(paged_attention)
