// Where a running sum over keys passes a target, with no sort: a block narrows the key down by
// histograms of eight bits. Amounts are integers, so no order of adding them changes the result.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

using Amount = unsigned long long;

// In shared memory, which has native atomics only for 32 bits.
struct alignas(8) SharedAmount {
  std::uint32_t low, high;

  __device__ void add(Amount amount) {
    const auto part = static_cast<std::uint32_t>(amount);
    const std::uint32_t carry = (amount >> 32) + (atomicAdd(&low, part) > ~part ? 1 : 0);
    if (carry != 0) atomicAdd(&high, carry);
  }
  __device__ Amount value() const { return Amount{high} << 32 | low; }
};

struct Crossing {
  std::uint32_t key;
  Amount before;  // the sum over all lesser keys
};

namespace crossing_detail {

constexpr int kBits = 8;
constexpr int kBins = 1 << kBits;

constexpr int kOfLane = kBins / kWarp;

// A lane reads neighbouring bins, which so lie in the same banks.
__device__ inline int slot_of(int bin) { return bin % kOfLane * kWarp + bin / kOfLane; }

__device__ inline Amount sum_through_lane(Amount amount) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const Amount earlier = __shfl_up_sync(kAllLanes, amount, distance);
    if (threadIdx.x % kWarp >= distance) amount += earlier;
  }
  return amount;
}

__device__ inline SharedAmount* cleared_bins() {
  __shared__ SharedAmount bins[kBins];
  __syncthreads();
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) bins[bin] = {};
  __syncthreads();
  return bins;
}

// Each warp works it out for itself. The key is kBins if the sum never passes the target.
__device__ __noinline__ inline Crossing crossing_in(const SharedAmount* bins, Amount target) {
  const int lane = threadIdx.x % kWarp;
  const auto own = generate<kOfLane>([&](int j) { return bins[j * kWarp + lane].value(); });
  Amount sum = 0;
#pragma unroll
  for (const Amount amount : own.items) sum += amount;
  Amount through = sum_through_lane(sum);
  const int holder = min(__popc(__ballot_sync(kAllLanes, through <= target)), kWarp - 1);
  Crossing found{static_cast<std::uint32_t>(lane * kOfLane), through - sum};
  through = found.before;
#pragma unroll
  for (const Amount amount : own.items) {
    through += amount;
    if (through <= target) found = {found.key + 1, through};
  }
  return {__shfl_sync(kAllLanes, found.key, holder), __shfl_sync(kAllLanes, found.before, holder)};
}

}  // namespace crossing_detail

inline constexpr std::uint32_t kNoCrossing = ~0U;

// The least key, of `bits` bits, at which the sum passes the target. If none does, kNoCrossing and
// the whole sum. list(add) calls add(key, amount) for the thread's share of the entries. The whole
// block calls it together.
template <class List>
__device__ Crossing find_crossing(int bits, Amount target, List list) {
  using namespace crossing_detail;
  Crossing found{};
  do {
    const int shift = max(bits - kBits, 0);
    SharedAmount* const bins = cleared_bins();
    list([&](std::uint32_t key, Amount amount) {
      const std::uint32_t bin = (key - found.key) >> shift;
      if (amount != 0 && key >= found.key && bin >> (bits - shift) == 0)
        bins[slot_of(bin)].add(amount);
    });
    __syncthreads();
    const Crossing level = crossing_in(bins, target - found.before);
    if (level.key == kBins) return {kNoCrossing, level.before};
    found = {found.key + (level.key << shift), found.before + level.before};
    bits = shift;
  } while (bits > 0);
  return found;
}

// In parts of 22 bits, whose sums each fit a word.
__device__ inline Amount sum_over_warp(Amount amount) {
  Amount sum = 0;
#pragma unroll
  for (int shift = 0; shift < 64; shift += 22)
    sum += Amount{__reduce_add_sync(kAllLanes,
                                    static_cast<std::uint32_t>(amount >> shift) % (1U << 22))}
           << shift;
  return sum;
}

// Over the threads of the block before this one.
__device__ inline Amount sum_before_thread(Amount own) {
  __shared__ Amount of_warps[kWarp];
  const Amount through = crossing_detail::sum_through_lane(own);
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  __syncthreads();
  if (lane == kWarp - 1) of_warps[warp] = through;
  __syncthreads();
  return sum_over_warp(lane < warp ? of_warps[lane] : 0) + through - own;
}

// list(add) calls add(amount).
template <class List>
__device__ Amount sum_over_block(List list) {
  Amount own = 0;
  list([&](Amount amount) { own += amount; });
  own = sum_over_warp(own);
  if (blockDim.x == kWarp) return own;
  __shared__ Amount of_warps[kWarp];
  __syncthreads();
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = own;
  __syncthreads();
  return sum_over_warp(threadIdx.x % kWarp < blockDim.x / kWarp ? of_warps[threadIdx.x % kWarp]
                                                                : 0);
}

}  // namespace kassay::cuda
