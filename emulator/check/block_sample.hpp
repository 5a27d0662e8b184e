// For launches too large to run whole: which blocks run, and what can be known from them.
//
// Blocks that do not talk to each other store to different bytes. So what a finished block has
// stored plainly is final, and all else that the launch could write to is unknown. Unknown data is
// followed like unwritten data, and a block that it would steer is abandoned.
#pragma once

#include <bitset>
#include <random>
#include <unordered_set>

#include "check/findings.hpp"

namespace kassay::emulator {

inline constexpr const char* kHostNeedsAllBlocks =
    "its launcher reads a result of the device, which a sample of the blocks does not give";

class BlockSample {
 public:
  // Warp instructions after which a block is abandoned.
  static constexpr u64 kBlockSteps = 1 << 25;

  BlockSample() = default;
  BlockSample(Blocks blocks, u64 seed) : blocks_(blocks), random_(seed) {}

  [[nodiscard]] bool is_active() const { return blocks_ != Blocks::all; }
  [[nodiscard]] bool has_left_out() const { return has_left_out_; }
  [[nodiscard]] bool is_conclusive() const { return is_conclusive_; }
  // Part of a copy or fill was not carried out.
  void note_left_out() { has_left_out_ = true; }

  // Nothing once the launch has had its share. Where there are clusters, each counts as one block.
  std::optional<u64> next_block(const Launch& launch);
  // Throws Stopped to abandon the block.
  void accessed(Site site, const Access& access);
  void end_block(bool finished);
  void end_launch(const Launch& launch, Findings& findings);

 private:
  // What the running block has done with a sparse region.
  struct Visit {
    Region* region;
    std::bitset<SparsePages::kZones> zones;
    u64 furthest_zone = 0;  // of the first warp
  };
  struct LaunchState {
    std::unordered_set<u64> started;
    u64 finished = 0;
    // That so many blocks would all miss a zone, were the zones treated alike.
    double miss_chance = 1;
    bool is_opaque = false;  // a block was abandoned before it showed where it goes
    bool talks = false;      // a block has used a flag or the result of an atomic
    std::set<Region*> touched;
    std::set<Region*> stored;
    std::map<const Instruction*, bool> result_is_used;
  };

  [[nodiscard]] bool has_had_its_share(const Launch& launch) const;
  void note_strong_access(Site site);
  void note_zone(Site site, const Access& access);

  Blocks blocks_ = Blocks::all;
  std::mt19937_64 random_;
  bool has_left_out_ = false;
  bool is_conclusive_ = true;
  u64 steps_ = 0;  // of earlier launches
  LaunchState launch_;
  std::vector<Visit> visits_;
  u64 unknown_loads_ = 0;
  bool has_gone_round_ = false;
};

}  // namespace kassay::emulator
