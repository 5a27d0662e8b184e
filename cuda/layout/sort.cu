// Radix sort from the lowest byte, over as many bytes as the limit has. Each block owns a run of
// the entries. In a pass, one kernel counts each block's digits, and the next works out from those
// counts where the block's entries go and moves them there in order.
//
// A few entries take one launch instead, in which each counts those that go before it.

#include "cuda/layout/sort.hpp"

#include <algorithm>
#include <bit>

#include "cuda/common/pack.cuh"

namespace kassay::cuda {
namespace {

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
// A thread for each digit.
constexpr int kThreads = kDigits;
constexpr int kWarps = kThreads / kWarp;
constexpr int kRounds = 8;
constexpr unsigned kTile = kThreads * kRounds;
// Every block reads the counts of all.
constexpr Size kMostBlocks = 256;
constexpr int kCountsInFlight = 32;
constexpr int kRankingWarps = 16;
// At 8192 the radix passes measured as fast.
constexpr Size kMostRanked = 6144;

struct Pass {
  const std::uint32_t* index;
  const SortEntry* entries;  // null in the first pass, which reads the index
  std::uint32_t* counts;     // [blocks][digits]
  unsigned count, share, limit, shift;

  __device__ unsigned begin() const { return blockIdx.x * share; }
  __device__ unsigned end() const { return min(begin() + share, count); }
  __device__ unsigned digit(const SortEntry& entry) const { return (entry.key >> shift) % kDigits; }

  // A warp's entries of a tile start at `first`; in each round its lanes take the next 32. Lanes
  // past the end take the last again, so that no branch keeps the loads from being in flight
  // together.
  __device__ Array<SortEntry, kRounds> load(unsigned first) const {
    const auto at = [&](int round) {
      return min(first + round * kWarp + threadIdx.x % kWarp, count - 1);
    };
    if (entries != nullptr) return generate<kRounds>([&](int round) { return entries[at(round)]; });
    return generate<kRounds>(
        [&](int round) { return SortEntry{min(index[at(round)], limit), at(round)}; });
  }
};

__device__ unsigned first_of_warp(unsigned tile) {
  return tile + threadIdx.x / kWarp * kWarp * kRounds;
}

__global__ void __launch_bounds__(kThreads) count_kernel(Pass pass) {
  __shared__ unsigned counts[kDigits];
  counts[threadIdx.x] = 0;
  __syncthreads();
  for (unsigned first = first_of_warp(pass.begin()); first < pass.end(); first += kTile) {
    const auto entries = pass.load(first);
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (first + round * kWarp + threadIdx.x % kWarp < pass.end())
        atomicAdd(&counts[pass.digit(entries[round])], 1);
    }
  }
  __syncthreads();
  pass.counts[blockIdx.x * kDigits + threadIdx.x] = counts[threadIdx.x];
}

// Where this block's first entry with the thread's digit goes: after all smaller digits, and after
// the same digit in earlier blocks.
__device__ unsigned first_place(const Pass& pass) {
  __shared__ unsigned of_warps[kWarps];
  unsigned total = 0;
  unsigned earlier = 0;
#pragma unroll 1
  for (unsigned first = 0; first < gridDim.x; first += kCountsInFlight) {
    const auto counts = generate<kCountsInFlight>([&](int k) {
      return first + k < gridDim.x ? pass.counts[(first + k) * kDigits + threadIdx.x] : 0;
    });
#pragma unroll
    for (int k = 0; k < kCountsInFlight; ++k) {
      total += counts[k];
      earlier += first + k < blockIdx.x ? counts[k] : 0;
    }
  }
  unsigned through = total;
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const unsigned lower = __shfl_up_sync(kAllLanes, through, distance);
    if (threadIdx.x % kWarp >= distance) through += lower;
  }
  if (threadIdx.x % kWarp == kWarp - 1) of_warps[threadIdx.x / kWarp] = through;
  __syncthreads();

#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp)
    through += warp < threadIdx.x / kWarp ? of_warps[warp] : 0;
  return through - total + earlier;
}

// The lanes among `live` that have the same digit as this one.
__device__ unsigned peers_of(unsigned digit, bool live) {
  unsigned peers = __ballot_sync(kAllLanes, live);
#pragma unroll
  for (int bit = 0; bit < kDigitBits; ++bit) {
    const bool set = (digit >> bit & 1) != 0;
    const unsigned lanes = __ballot_sync(kAllLanes, set);
    peers &= set ? lanes : ~lanes;
  }
  return peers;
}

__global__ void __launch_bounds__(kThreads, 2) place_kernel(Pass pass, SortEntry* sorted) {
  // For each warp and digit: first its count in the tile, then the place of its first entry.
  __shared__ unsigned tally[kWarps][kDigits];
  unsigned* const own = tally[threadIdx.x / kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  auto entries = pass.load(first_of_warp(pass.begin()));
  unsigned place = first_place(pass);

#pragma unroll 1
  for (unsigned tile = pass.begin(); tile < pass.end(); tile += kTile) {
    const unsigned first = first_of_warp(tile);
    const auto is_live = [&](int round) { return first + round * kWarp + lane < pass.end(); };
#pragma unroll
    for (int k = 0; k < kDigits / kWarp; ++k) own[k * kWarp + lane] = 0;
    Array<unsigned, kRounds> ranks{};
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (first + round * kWarp >= pass.end()) break;
      const unsigned digit = pass.digit(entries[round]);
      const unsigned peers = peers_of(digit, is_live(round));
      __syncwarp();
      ranks[round] = own[digit] + __popc(peers & ((1U << lane) - 1));
      // All peers have read the count before the last of them raises it.
      __syncwarp();
      if (peers >> lane == 1) own[digit] = ranks[round] + 1;
    }
    __syncthreads();
#pragma unroll
    for (auto& of_warp : tally) {
      const unsigned count = of_warp[threadIdx.x];
      of_warp[threadIdx.x] = place;
      place += count;
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (is_live(round)) sorted[own[pass.digit(entries[round])] + ranks[round]] = entries[round];
    }
    __syncwarp();
    if (tile + kTile < pass.end()) entries = pass.load(first + kTile);
  }
}

// A lane for each entry. The warps share the others out, 32 at a time.
__global__ void __launch_bounds__(kRankingWarps* kWarp) rank_kernel(Pass pass, SortEntry* sorted) {
  __shared__ uint4 keys[kMostRanked / 4];
  __shared__ unsigned of_warps[kRankingWarps][kWarp];
  auto* const key_of = reinterpret_cast<std::uint32_t*>(keys);
  const unsigned thread = threadIdx.y * kWarp + threadIdx.x;
#pragma unroll 8
  for (unsigned entry = thread; entry < gridDim.x * kWarp; entry += kRankingWarps * kWarp) {
    const std::uint32_t key = min(pass.index[min(entry, pass.count - 1)], pass.limit);
    key_of[entry] = entry < pass.count ? key : pass.limit;
  }
  __syncthreads();

  const unsigned own = blockIdx.x * kWarp + threadIdx.x;
  const std::uint32_t key = key_of[own];
  // Of equal keys, those of earlier entries go first.
  int before = 0;
#pragma unroll 1
  for (unsigned group = threadIdx.y; group < gridDim.x; group += kRankingWarps) {
    const auto count = [&](auto goes_before) {
#pragma unroll
      for (int quarter = 0; quarter < kWarp / 4; ++quarter) {
        const uint4 four = keys[group * (kWarp / 4) + quarter];
        before +=
            goes_before(four.x) + goes_before(four.y) + goes_before(four.z) + goes_before(four.w);
      }
    };
    if (group < blockIdx.x) {
      count([&](std::uint32_t other) { return other <= key ? 1 : 0; });
    } else {
      count([&](std::uint32_t other) { return other < key ? 1 : 0; });
    }
  }
  of_warps[threadIdx.y][threadIdx.x] = before;
  __syncthreads();
  if (threadIdx.y > 0) return;
  before += __popc(__match_any_sync(kAllLanes, key) & ((1U << threadIdx.x) - 1));
#pragma unroll
  for (int warp = 1; warp < kRankingWarps; ++warp) before += of_warps[warp][threadIdx.x];
  if (own < pass.count) sorted[before] = {key, own};
}

}  // namespace

IndexSort::IndexSort(Call& call, const Tensor& index, Size limit)
    : index_(static_cast<const std::uint32_t*>(index.data)),
      count_(index.cols),
      limit_(static_cast<std::uint32_t>(std::min<Size>(limit, UINT32_MAX))),
      share_(kTile * std::max<Size>(ceil_div(count_, kTile * kMostBlocks), 1)),
      blocks_(ceil_div(count_, share_)),
      counts_(reinterpret_cast<std::uint32_t*>(call.scratch(blocks_ * kDigits))) {
  if (count_ > kMostEntries) refuse("%s has more than 2^31 entries", index.name);
  for (SortEntry*& buffer : buffers_)
    buffer = reinterpret_cast<SortEntry*>(call.scratch(2 * count_));
}

const SortEntry* IndexSort::run(const Call& call) const {
  Pass pass{index_, nullptr, counts_, static_cast<unsigned>(count_), static_cast<unsigned>(share_),
            limit_, 0};
  if (count_ <= kMostRanked) {
    call.launch(rank_kernel, {ceil_div(count_, kWarp), kWarp, kRankingWarps}, pass, buffers_[0]);
    return buffers_[0];
  }
  do {
    SortEntry* const sorted = buffers_.at(pass.shift / kDigitBits % 2);
    call.launch(count_kernel, {blocks_, kThreads}, pass);
    call.launch(place_kernel, {blocks_, kThreads}, pass, sorted);
    pass.entries = sorted;
    pass.shift += kDigitBits;
  } while (pass.shift < std::bit_width(limit_));
  return pass.entries;
}

}  // namespace kassay::cuda
