// What the launcher of ring_rows.cuh tells its kernel.
#pragma once

#include "cuda/skeleton/sm90/strip.cuh"

namespace kassay::cuda::sm90 {

inline constexpr int kMostRingThreads = 512;
inline constexpr int kMostRingElements = 32;
inline constexpr int kMostRingGroups = 4;
// More measured no faster.
inline constexpr int kRingStages = 2;

// What one reduction leaves for a row.
using Totals = Floats<2>;
// The most reductions that an op makes of a row in passes.
inline constexpr int kMostPasses = 3;

// The first role of each kind of strip. Known ones are the totals of earlier passes.
inline constexpr int kStoredRole = 0;
inline constexpr int kLoadedRoles = 1;
inline constexpr int kStatisticRoles = 3;
inline constexpr int kKnownRoles = 5;
inline constexpr int kRoles = kKnownRoles + kMostPasses;

// Items dealt out as evenly as can be.
struct Shares {
  int each, more;  // the first `more` shares have one more

  Shares(Size items, Size shares)
      : each(static_cast<int>(items / shares)), more(static_cast<int>(items % shares)) {}
  __device__ int size(int share) const { return each + (share < more ? 1 : 0); }
  __device__ Size start(int share) const { return Size{share} * each + min(share, more); }
};

struct RingWalk {
  Size rows, cols;
  Divisor32 pieces;      // to a row
  Shares threads{0, 1};  // of a row's full threads, among its pieces
  Shares tiles{0, 1};    // among the walkers
  int cluster;           // a row's pieces, or 1
  int walkers;           // blocks that take a piece's tiles in turn
  int groups;            // that a thread has
  int turns;             // that a team has in a tile
  // A warp has 2^side_bits teams, whose rows lie `apart` and so in different banks.
  int side_bits, apart;
  // From a thread's first element to its others, in bytes. As parameters they take no register.
  int offsets[kMostRingElements];

  // For a row in passes: the reductions that earlier launches made, and where this launch leaves
  // the next one, as [pieces][rows]. The last launch has none to leave, and alone writes.
  int known;
  Totals* summaries;

  int input_bytes, output_bytes;  // a stage's buffers
  bool has_short_rows;
  bool stores_packs;  // which is over at once, so the stages share one buffer for results
  int pitches[kRoles];
  int present;  // strips. The stored one comes first, if there is one
  Strip strips[kRoles];
};

}  // namespace kassay::cuda::sm90
