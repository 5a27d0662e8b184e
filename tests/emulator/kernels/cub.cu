// CUB's block algorithms, as a user would call them.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

constexpr int kThreads = 128;
constexpr int kItems = 4;

template <class T>
static __device__ void load(T (&items)[kItems], const T* x) {
  for (int i = 0; i < kItems; ++i) items[i] = x[(blockIdx.x * kThreads + threadIdx.x) * kItems + i];
}
template <class T>
static __device__ void store(const T (&items)[kItems], T* y) {
  for (int i = 0; i < kItems; ++i) y[(blockIdx.x * kThreads + threadIdx.x) * kItems + i] = items[i];
}

// The warp-shuffle algorithm on a full block, and the raking one on the first `valid` threads.
extern "C" __attribute__((visibility("default"))) __global__ void reduce(const float* x, float* y,
                                                                         int valid) {
  using ByShuffles = cub::BlockReduce<float, kThreads>;
  using ByRaking = cub::BlockReduce<float, kThreads, cub::BLOCK_REDUCE_RAKING>;
  __shared__ ByShuffles::TempStorage first;
  __shared__ ByShuffles::TempStorage second;
  __shared__ ByRaking::TempStorage third;
  float items[kItems];
  load(items, x);
  const float all = ByShuffles(first).Sum(items);
  const float some = ByShuffles(second).Sum(items[0], valid);
  const float raked = ByRaking(third).Sum(items[0], valid);
  if (threadIdx.x != 0) return;
  y[0] = all;
  y[1] = some;
  y[2] = raked;
}

extern "C" __attribute__((visibility("default"))) __global__ void scan(const int* x, int* inclusive,
                                                                       int* exclusive) {
  using ByRaking = cub::BlockScan<int, kThreads>;
  using ByShuffles = cub::BlockScan<int, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ ByRaking::TempStorage first;
  __shared__ ByShuffles::TempStorage second;
  int items[kItems];
  int sums[kItems];
  load(items, x);
  ByRaking(first).InclusiveSum(items, sums);
  store(sums, inclusive);
  ByShuffles(second).ExclusiveSum(items, sums);
  store(sums, exclusive);
}

extern "C" __attribute__((visibility("default"))) __global__ void sort(const float* x, float* y) {
  using Sort = cub::BlockRadixSort<float, kThreads, kItems>;
  __shared__ Sort::TempStorage storage;
  float items[kItems];
  load(items, x);
  Sort(storage).Sort(items);
  store(items, y);
}
