#include "machine/state.hpp"

#include <utility>

namespace kassay::emulator {
namespace {

// A loop that has run this long lets others go first, in case it waits for them in some way that
// we do not recognise as polling.
constexpr u64 kTurnSteps = 1 << 16;

}  // namespace

u64 LaunchShape::block_at(u64 cluster_index, u32 rank) const {
  if (cluster.count() == 1) return cluster_index;
  const std::array<u32, 3> outer = clusters().position(cluster_index);
  const std::array<u32, 3> inner = cluster.position(rank);
  u64 index = 0;
  for (unsigned axis = 3; axis-- > 0;)
    index = index * grid.axes[axis] + u64{outer[axis]} * cluster.axes[axis] + inner[axis];
  return index;
}

Scope LaunchShape::scope_between(u64 first, u64 second) const {
  if (first == second) return Scope::block;
  if (cluster.count() == 1) return Scope::device;
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (grid.position(first)[axis] / cluster.axes[axis] !=
        grid.position(second)[axis] / cluster.axes[axis])
      return Scope::device;
  }
  return Scope::cluster;
}

void Warp::note_blocked(const Blocked& wait) {
  blocked = wait;
  polled = true;
  block->repetition.forget();
}

void Warp::retry(const Instruction& instruction, Blocked::On on) {
  note_blocked({&instruction, on, 0, first_lane(running.lanes)});
  polled = false;
  fork({running.pc - 1, running.lanes, running.depth, Path::State::yielded});
}

void Warp::poll() {
  has_looked = true;
  pause();
}

void Warp::pause() {
  polled = block->polled = true;
  block->repetition.note_poll();
}

void Warp::look_outside() {
  if (!std::exchange(block->cluster->has_looked_outside, true))
    fork({running.pc, running.lanes, running.depth, Path::State::yielded});
}

void Warp::jump(Mask lanes, u32 target) {
  const bool yields = target < running.pc && (polled || turn_steps > kTurnSteps);
  if (yields) {
    polled = false;
    fork({target, lanes, running.depth, Path::State::yielded});
  } else if (lanes == running.lanes) {
    running.pc = target;
    stop = 0;
  } else {
    fork({target, lanes, running.depth});
  }
}

}  // namespace kassay::emulator
