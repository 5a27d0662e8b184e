// Where a running sum over keys passes a target, with no sort: a block narrows the key down by
// histograms of eight bits. Amounts are integers, so no order of adding them changes the result.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

using Amount = unsigned long long;

// In shared memory, which has native atomics only for 32 bits.
struct SharedAmount {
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

__device__ inline SharedAmount* cleared_bins() {
  __shared__ SharedAmount bins[kBins];
  __syncthreads();
  for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) bins[bin] = {};
  __syncthreads();
  return bins;
}

// Each warp works it out for itself. The key is kBins if the sum never passes the target.
__device__ __noinline__ inline Crossing crossing_in(const SharedAmount* bins, Amount target) {
  constexpr int kOfLane = kBins / kWarp;
  const int lane = threadIdx.x % kWarp;
  const auto own = generate<kOfLane>([&](int j) { return bins[lane * kOfLane + j].value(); });
  Amount sum = 0;
#pragma unroll
  for (const Amount amount : own.items) sum += amount;
  Amount through = sum;
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const Amount earlier = __shfl_up_sync(kAllLanes, through, distance);
    if (lane >= distance) through += earlier;
  }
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
      if (amount != 0 && key >= found.key && bin >> (bits - shift) == 0) bins[bin].add(amount);
    });
    __syncthreads();
    const Crossing level = crossing_in(bins, target - found.before);
    if (level.key == kBins) return {kNoCrossing, level.before};
    found = {found.key + (level.key << shift), found.before + level.before};
    bits = shift;
  } while (bits > 0);
  return found;
}

// list(add) calls add(amount).
template <class List>
__device__ Amount sum_over_block(List list) {
  Amount own = 0;
  list([&](Amount amount) { own += amount; });
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2)
    own += __shfl_xor_sync(kAllLanes, own, distance);
  if (blockDim.x == kWarp) return own;
  __shared__ Amount of_warps[kWarp];
  __syncthreads();
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = own;
  __syncthreads();
  Amount sum = 0;
  for (int warp = 0; warp < blockDim.x / kWarp; ++warp) sum += of_warps[warp];
  return sum;
}

}  // namespace kassay::cuda
