// Stores off alignment pass through shared memory, since a narrow store costs L2 a whole sector.
#pragma once

#include "cuda/common/pack.cuh"

namespace kassay::cuda {

inline constexpr int kMostShortRowPacks = 3;

__device__ inline uint4* staging() {
  extern __shared__ uint4 packs[];
  return packs;
}

// For a block of `teams`, whose threads hold `packs`.
inline std::size_t staging_bytes(unsigned team, unsigned teams, int packs) {
  const std::size_t threads = std::size_t{team} * teams;
  const bool is_run = team < kWarp && packs <= kMostShortRowPacks;
  return kPackBytes * (is_run ? threads * packs + threads / kWarp : threads);
}

// Short rows that lie end to end are one run for their warp, which writes it in whole vectors.
// `row` is the start of the team's own, and `exists` is false past the last.
template <int Packs, class T, class Sequence>
__device__ void store_run(T* row, int cols, bool exists, const Sequence& sequence) {
  using Bits = BitsOf<T>;
  constexpr int N = kPackSize<T>;
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int lane = thread % kWarp;
  const int team_bits = __ffs(blockDim.x) - 1;
  const int before = (lane >> team_bits) * cols;
  const int length = (__popc(__ballot_sync(kAllLanes, exists)) >> team_bits) * cols;
  // The run lies in shared memory at its own offset from a vector's boundary.
  const int lead = reinterpret_cast<std::uintptr_t>(row - before) / sizeof(T) % N;
  auto* const to = reinterpret_cast<Bits*>(anchored(row - before - lead));
  auto* const staged = reinterpret_cast<Bits*>(staging() + thread / kWarp * (Packs * kWarp + 1));

  // The lanes have read the run before.
  __syncwarp();
#pragma unroll
  for (int k = 0; k < Packs; ++k) {
    const int col = (threadIdx.x + k * blockDim.x) * N;
    const auto words = Words<T, N>::round(sequence(k));
    const Positions<T> live(exists ? cols - col : 0);
    Bits* const own = staged + lead + before + col;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (live.has(i)) own[i] = static_cast<Bits>(words.element(i));
    }
  }
  __syncwarp();

  const int end = lead + length;
  const int first_whole = lead > 0 ? N : 0;
#pragma unroll
  for (int k = 0; k < Packs; ++k) {
    const int at = first_whole + (k * kWarp + lane) * N;
    if (at + N <= end) reinterpret_cast<const Words<Bits, N>*>(staged + at)->store(to + at);
  }
  // N lanes take the elements before the first whole vector, and N those after the last.
  const int at = lane < N ? lane : max(end / N * N, first_whole) + lane - N;
  if (lane < N ? at >= lead && at < min(first_whole, end) : at < end) to[at] = staged[at];
}

}  // namespace kassay::cuda
