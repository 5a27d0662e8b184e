// Runs a launch: blocks and warps in an order that a seed picks.
#pragma once

#include <memory>
#include <vector>

#include "device/listener.hpp"
#include "machine/limits.hpp"
#include "machine/state.hpp"

namespace kassay::emulator {

class Scheduler {
 public:
  void seed(u64 seed) { random_ = seed; }
  // Throws Stopped when a finding ends the launch.
  void run(Launch& launch, Listener* listener);

  void (*on_block)(bool is_first) = nullptr;

 private:
  enum class Progress { finished, spinning };

  u64 draw(u64 bound);
  template <class T>
  void shuffle(std::vector<T>& items);
  u32 draw_hold(u64 started);
  Progress advance(Cluster& cluster);
  void run_blocks(Launch& launch, Listener* listener);
  bool finishes_alone(Cluster& cluster, Launch& launch);
  void run_sample(Launch& launch);

  u64 random_ = 0;
  std::vector<Warp*> warp_order_;
  // Kept from launch to launch, since register files are costly to allocate.
  std::vector<std::unique_ptr<Cluster>> clusters_;
};

}  // namespace kassay::emulator
