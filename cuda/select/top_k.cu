// The k largest of a row lie in the k segments with the largest maxima, and none is below the least
// of those. So a long row is read once at memory speed, and then one block looks at k segments.
//
// Reference: reference/select/rows.hpp
// Contract: contracts/ops/select/rows.cpp
// Check: kassay check top_k

#include <algorithm>

#include "cuda/select/maxima.cuh"
#include "kassay/kernels/select.h"

namespace kassay::cuda {
namespace {

constexpr Size kLargestK = 2048;
constexpr Size kMostThreads = 512;
constexpr int kAtOnce = 4;  // entries of a thread
constexpr Size kSegmentBytes = 256;
constexpr int kLongestCounted = 256;
constexpr int kLineBytes = 128;

// A block's largest entries so far, in shared memory. Entries differ, so the order in which threads
// add them does not show after sorting.
class Shortlist {
 public:
  __device__ Shortlist(Ranked* entries, int capacity, int k)
      : entries_(entries), capacity_(capacity), k_(k) {}

  __device__ Ranked operator[](int rank) const { return entries_[rank]; }

  // Leaves the k largest of entry(0) to entry(count − 1) in order. At least k are `least` or more.
  template <class Entry>
  __device__ void select(int count, Ranked least, Entry entry) {
    __shared__ int size;
    if (threadIdx.x == 0) size = 0;
    const int batch = kAtOnce * blockDim.x;
    for (int first = 0; first < count; first += batch) {
      const auto own = generate<kAtOnce>([&](int j) {
        const int index = first + j * blockDim.x + threadIdx.x;
        // With no branch, all the loads are in flight together.
        const Ranked found = entry(min(index, count - 1));
        return index < count ? found : 0;
      });
      if (least == 1 && first == 0) least = lower_bound(own, min(count, blockDim.x));
      __syncthreads();
#pragma unroll
      for (const Ranked candidate : own.items) {
        if (candidate >= least) entries_[atomicAdd(&size, 1)] = candidate;
      }
      __syncthreads();
      const int listed = size;
      if (first + batch < count && listed + batch <= capacity_) continue;
      sort(listed);
      if (threadIdx.x == 0) size = k_;
      least = entries_[k_ - 1];
    }
  }

 private:
  // The k-th largest of the maxima of 2k or more groups, which few entries reach. The first
  // `threads` have entries.
  __device__ Ranked lower_bound(const Array<Ranked, kAtOnce>& own, int threads) {
    if (threads < 2 * k_) return 1;
    const int lanes = min(1 << (31 - __clz(threads / (2 * k_))), kWarp);
    Ranked best = 0;
#pragma unroll
    for (const Ranked candidate : own.items) best = max(best, candidate);
    best = largest_across(best, lanes);
    if (threadIdx.x % lanes == 0) entries_[threadIdx.x / lanes] = best;
    __syncthreads();
    sort(threads / lanes);
    return entries_[k_ - 1];
  }

  // The largest first. In a short list each entry counts those above it, and a long one is bitonic.
  __device__ void sort(int count) {
    if (count <= min(blockDim.x, kLongestCounted)) {
      const Ranked own = threadIdx.x < count ? entries_[threadIdx.x] : 0;
      int rank = 0;
#pragma unroll 8
      for (int other = 0; other < (threadIdx.x < count ? count : 0); ++other)
        rank += entries_[other] > own ? 1 : 0;
      __syncthreads();
      if (threadIdx.x < count) entries_[rank] = own;
      __syncthreads();
      return;
    }
    const int width = count <= 1 ? 1 : 2 << (31 - __clz(count - 1));
    for (int index = count + threadIdx.x; index < width; index += blockDim.x) entries_[index] = 0;
    __syncthreads();
    for (int run = 2; run <= width; run *= 2) {
      for (int distance = run / 2; distance > 0; distance /= 2) {
        for (int pair = threadIdx.x; pair < width / 2; pair += blockDim.x) {
          const int low = 2 * pair - (pair & (distance - 1));
          const Ranked a = entries_[low];
          const Ranked b = entries_[low + distance];
          if ((a < b) != ((low & run) == 0)) continue;
          entries_[low] = b;
          entries_[low + distance] = a;
        }
        __syncthreads();
      }
    }
  }

  Ranked* entries_;
  int capacity_, k_;
};

template <class T>
__global__ void __launch_bounds__(kMostThreads)
    top_k_kernel(View<const T> x, int cols, int k, Maxima maxima, int capacity, View<T> values,
                 View<std::uint32_t> indices) {
  extern __shared__ Ranked entries[];
  auto* const starts = reinterpret_cast<int*>(entries + capacity);
  const Size row = blockIdx.x;
  Shortlist list(entries, capacity, k);
  const bool by_segments = maxima.entries != nullptr;
  Ranked least = 1;
  if (by_segments) {
    list.select(maxima.segments, least, [&](int segment) { return maxima.at(row, segment); });
    least = list[k - 1];
    for (int rank = threadIdx.x; rank < k; rank += blockDim.x) {
      const int start = starts[rank] = position_of(list[rank]) & -maxima.length;
      for (int col = start; col < min(start + maxima.length, cols); col += kLineBytes / sizeof(T))
        prefetch(x.at(row, col));
    }
    __syncthreads();
  }
  const int shift = __ffs(maxima.length) - 1;
  list.select(by_segments ? k * maxima.length : cols, least, [&](int index) {
    const int col = by_segments ? starts[index >> shift] + (index & (maxima.length - 1)) : index;
    const Ranked entry = ranked(*x.at(row, min(col, cols - 1)), col);
    return col < cols ? entry : 0;
  });
  for (int rank = threadIdx.x; rank < k; rank += blockDim.x) {
    const std::uint32_t position = *indices.at(row, rank) = position_of(list[rank]);
    if (values) *values.at(row, rank) = *x.at(row, position);
  }
}

void top_k(const kassay_top_k_args& args, Call& call) {
  const Tensor x = rows_to_rank(call, args.x);
  const Tensor values = call.output("values", args.values, {x.rows, kAny}, {.optional = true});
  const Tensor indices = call.output(
      "indices", args.indices, {x.rows, values.present ? values.cols : kAny}, {.type = Type::i32});
  const Size k =
      setting("the number of columns of indices", indices.cols, 1, std::min(x.cols, kLargestK));
  Maxima maxima = segments_of(x, kSegmentBytes);
  const bool by_segments = maxima.segments >= 2 * k + 4;
  if (by_segments) claim_maxima(call, x, maxima);
  if (!call.ready()) return;
  if (by_segments) find_maxima(call, x, maxima, Reuse::none);
  const Size read = by_segments ? std::max<Size>(k * maxima.length, maxima.segments) : x.cols;
  const unsigned threads = lanes_for(std::max<Size>(ceil_div(read, kAtOnce), kWarp), kMostThreads);
  const unsigned capacity = std::bit_ceil(static_cast<unsigned>(k) + kAtOnce * threads);
  with_storage(call, [&]<class T>() {
    call.launch(top_k_kernel<T>, {x.rows, threads, 1, capacity * sizeof(Ranked) + k * sizeof(int)},
                x, x.cols, k, maxima, capacity, values, indices);
  });
}

}  // namespace
}  // namespace kassay::cuda

KASSAY_EXPORT(top_k)
