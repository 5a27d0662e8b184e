// A vector clock over the warps of a cluster: what a warp has learnt of the others, or what a
// barrier passes on.
#pragma once

#include <algorithm>
#include <vector>

#include "machine/limits.hpp"

namespace kassay::emulator {

using Time = u32;

// How far one warp is known to have come: all its lanes up to one time, and some up to a later one.
struct Reach {
  Time all = 0;
  Time some = 0;
  Mask lanes = 0;

  [[nodiscard]] Mask lanes_past(Time time) const {
    return time < all ? kAllLanes : time < some ? lanes : 0;
  }
  void join(const Reach& other) {
    all = std::max(all, other.all);
    lanes = (some > all ? lanes : 0) | (other.some > all ? other.lanes : 0);
    some = std::max(some, other.some);
  }
};

// A load is over once its thread has gone on. A store has to be released as well.
enum class Strength : u8 { steps, stores };

struct Knowledge {
  using Seen = std::array<Reach, 2>;  // by strength

  std::array<u32, kMaxClusterBlocks> blocks{};  // by rank, as a Stamp has them
  u32 block_warps = 0;
  std::vector<Seen> warps;  // block after block

  [[nodiscard]] Mask lanes_past(u32 block, u32 warp, Time time, Strength strength) const {
    for (std::size_t rank = 0; rank * block_warps < warps.size(); ++rank) {
      if (blocks[rank] == block)
        return warps[rank * block_warps + warp][static_cast<u8>(strength)].lanes_past(time);
    }
    return 0;
  }

  void join(const Knowledge& other, Strength strength = Strength::stores) {
    if (warps.empty())
      *this = {other.blocks, other.block_warps, std::vector<Seen>(other.warps.size())};
    for (std::size_t warp = 0; warp < other.warps.size(); ++warp) {
      warps[warp][0].join(other.warps[warp][0]);
      if (strength == Strength::stores) warps[warp][1].join(other.warps[warp][1]);
    }
  }
};

}  // namespace kassay::emulator
