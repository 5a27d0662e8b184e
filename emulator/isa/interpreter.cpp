#include "isa/interpreter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "check/barriers.hpp"
#include "check/monitor.hpp"

namespace kassay::emulator {
namespace {

// The deepest call and then the lowest address go first, which makes paths meet again.
bool pick_path(Warp& warp) {
  if (warp.running.lanes != 0) {
    if (warp.parked.empty()) {
      warp.stop = std::numeric_limits<u32>::max();
      return true;
    }
    warp.parked.push_back(warp.running);
  }
  const Path* best = nullptr;
  for (const Path& path : warp.parked) {
    if (path.state != Path::State::ready) continue;
    if (best == nullptr || path.depth > best->depth ||
        (path.depth == best->depth && path.pc < best->pc)) {
      best = &path;
    }
  }
  warp.running = best != nullptr ? *best : Path{};
  if (best == nullptr) return false;
  warp.stop = std::numeric_limits<u32>::max();
  std::erase_if(warp.parked, [&](const Path& path) {
    if (path.state != Path::State::ready || path.depth != warp.running.depth) return false;
    if (path.pc == warp.running.pc) {
      warp.running.lanes |= path.lanes;
      return true;
    }
    warp.stop = std::min(warp.stop, path.pc);
    return false;
  });
  return true;
}

// Runs the chosen path until it branches, waits, or catches up with another.
void run_straight(Warp& warp) {
  Launch& launch = *warp.launch;
  UnwrittenChecker& unwritten = launch.monitor.unwritten;
  const Instruction* const code = launch.program.code.data();
  u8* const reached = launch.reached.data();
  const Mask active = warp.running.lanes;
  const u32 start = warp.running.pc;
  u32 pc = start;
  do {
    const Instruction& instruction = code[pc];
    warp.running.pc = ++pc;
    Mask lanes = active;
    if (instruction.guard != kZeroRow) {
      const Mask holds = true_lanes(warp[instruction.guard]);
      lanes &= instruction.guard_negated ? ~holds : holds;
      if (const Mask spoiled = warp.shadow.lanes(instruction.guard) & active; spoiled != 0) {
        lanes &= ~unwritten.unwritten_guard({instruction, warp}, spoiled);
      }
      if (lanes == 0) continue;
    }
    if (reached[pc - 1] == 0) reached[pc - 1] = 1;  // a needless store would hold up the next loads
    unwritten.before({instruction, warp}, lanes);
    instruction.execute(instruction, warp, lanes);
  } while (pc < warp.stop);

  const u64 steps = code[pc].ordinal - code[start].ordinal;
  launch.monitor.thread_instructions += steps * std::popcount(active);
  launch.steps += steps;
  warp.turn_steps += steps;
  warp.block->steps += steps;
  if (warp.block->steps > launch.step_budget) {
    launch.monitor.findings.stop(
        Fault::step_budget,
        fmt::format("the block is still running after its budget of {} warp instructions",
                    launch.step_budget),
        {code[pc - 1], warp}, first_lane(active));
  }
}

const Instruction& waiting_at(const Warp& warp, const Path& path) {
  return warp.launch->program.code[path.pc - 1];
}

// Stops a lane that its own mask leaves out. Returns whether the lanes that name each other give
// the same mask, without which they are not at the same collective.
bool check_masks(const Instruction& instruction, Warp& warp, Mask lanes) {
  const Row& members = warp[instruction.in[0]];
  Row absent;
  for (unsigned lane = 0; lane < kLanes; ++lane) absent[lane] = ~members[lane];
  if (!any_has(absent, kAllLanes)) return true;
  bool agree = true;
  Mask checked = 0;
  for (const unsigned lane : Lanes{lanes}) {
    if (!has_lane(members[lane], lane)) {
      warp.launch->monitor.findings.stop(
          Fault::divergent_barrier,
          fmt::format(
              "lane {} runs a warp collective whose mask, {:#x}, leaves it out; every lane "
              "that runs one must be in its mask: widen the mask, or branch around the call",
              lane, members[lane]),
          {instruction, warp}, lane);
    }
    if (members[lane] == std::exchange(checked, members[lane])) continue;
    for (const unsigned other : Lanes{members[lane] & lanes})
      agree = agree && members[other] == members[lane];
  }
  return agree;
}

// Lets go the lanes whose members all wait at the same kind of collective, with the same mask.
void release_collectives(Warp& warp) {
  PerLane<const Instruction*> waiting{};
  PerLane<Mask> members{};
  for (const Path& path : warp.parked) {
    if (path.state != Path::State::gathering) continue;
    for (const unsigned lane : Lanes{path.lanes}) {
      waiting[lane] = &waiting_at(warp, path);
      members[lane] = warp[waiting[lane]->in[0]][lane];
    }
  }
  Mask ready = 0;
  for (const unsigned lane : Lanes{warp.live}) {
    bool complete = waiting[lane] != nullptr;
    for (const unsigned other : Lanes{members[lane] & warp.live}) {
      complete = complete && waiting[other] != nullptr && members[other] == members[lane] &&
                 waiting[other]->inner == waiting[lane]->inner;
    }
    ready |= Mask{complete} << lane;
  }
  for (std::size_t i = 0, count = warp.parked.size(); i < count; ++i) {
    const Path path = warp.parked[i];
    const Mask lanes = path.lanes & ready;
    if (lanes == 0) continue;
    const Instruction& instruction = waiting_at(warp, path);
    warp.launch->monitor.order.meet(warp);
    instruction.inner(instruction, warp, lanes);
    warp.parked[i].lanes &= ~lanes;
    warp.parked.push_back({path.pc, lanes, path.depth});
  }
  std::erase_if(warp.parked, [](const Path& path) { return path.lanes == 0; });
}

Mask lanes_at_barrier(const Warp& warp, unsigned barrier) {
  Mask lanes = 0;
  for (const Path& path : warp.parked) {
    if (path.state == Path::State::barrier && path.barrier == barrier) lanes |= path.lanes;
  }
  return lanes;
}

// Threads that have exited count as arrived. A count of threads is met a warp at a time, and a
// warp that arrives and then waits counts twice.
bool release_barrier(Block& block, unsigned index) {
  Barrier& barrier = block.barriers[index];
  Mask live = 0;
  Mask waiting = 0;
  Mask arrived = barrier.passed;
  for (const Warp& warp : block.warps) {
    if (warp.live == 0) continue;
    live |= lane_bit(warp.index);
    if (lanes_at_barrier(warp, index) == warp.live) waiting |= lane_bit(warp.index);
  }
  arrived |= waiting;
  const u32 threads = barrier.passes + kLanes * std::popcount(waiting);
  const bool all_arrived = (live & ~arrived) == 0;
  const bool whole_block =
      barrier.expected == 0 ||
      (barrier.expected >= kLanes * block.warps.size() && (barrier.passed & waiting) == 0);
  if (whole_block ? !all_arrived : threads < barrier.expected) return false;

  Monitor& monitor = block.warps.front().launch->monitor;
  check_barrier(monitor.findings, block, index);
  if (waiting == live) {
    monitor.order.synchronise_block(block);
  } else {
    monitor.order.synchronise_warps(block, index, waiting);
  }
  for (const unsigned warp_index : Lanes{waiting}) {
    Warp& warp = block.warps[warp_index];
    for (Path& path : warp.parked) {
      const Instruction& instruction = waiting_at(warp, path);
      if (instruction.inner != nullptr) instruction.inner(instruction, warp, path.lanes);
      path.state = Path::State::ready;
    }
  }
  barrier = {.expected = barrier.expected, .warps = barrier.warps & ~arrived};
  return true;
}

}  // namespace

void exit_lanes(Warp& warp, Mask lanes) {
  // To the cluster's barrier, an exit is an arrival that releases nothing.
  if (Cluster& cluster = *warp.block->cluster; cluster.blocks.size() > 1)
    warp.launch->monitor.order.release(warp, lanes, cluster.arrivals, 0, Scope::cluster);
  warp.detach(lanes);
  warp.live &= ~lanes;
  const auto gathering = [](const Path& path) { return path.state == Path::State::gathering; };
  if (std::ranges::any_of(warp.parked, gathering)) release_collectives(warp);
}

bool run_turn(Warp& warp) {
  for (Path& path : warp.parked) {
    if (path.state == Path::State::yielded) path.state = Path::State::ready;
  }
  warp.turn_steps = 0;
  warp.blocked.at = nullptr;
  warp.has_looked = false;
  bool ran = false;
  for (; pick_path(warp); ran = true) run_straight(warp);
  return ran;
}

void gather(const Instruction& instruction, Warp& warp, Mask lanes) {
  Monitor& monitor = warp.launch->monitor;
  monitor.unwritten.steers({instruction, warp}, warp.shadow.lanes(instruction.in[0]) & lanes,
                           warp.shadow.source(instruction.in[0]), "the mask of a warp collective");
  const Row& members = warp[instruction.in[0]];
  Mask named = 0;
  if (lanes != warp.live) {
    for (const unsigned lane : Lanes{lanes}) named |= members[lane];
  }
  if (check_masks(instruction, warp, lanes) && (named & warp.live & ~lanes) == 0) {
    monitor.order.meet(warp);
    return instruction.inner(instruction, warp, lanes);
  }
  Path waiting{warp.running.pc, lanes, warp.running.depth, Path::State::gathering};
  // Lanes that came to this very instruction by another way run it together with these.
  std::erase_if(warp.parked, [&](const Path& path) {
    const bool joins =
        path.state == waiting.state && path.pc == waiting.pc && path.depth == waiting.depth;
    if (joins) waiting.lanes |= path.lanes;
    return joins;
  });
  warp.fork(waiting);
  release_collectives(warp);
}

bool release_barriers(Block& block) {
  bool released = false;
  for (unsigned index = 0; index < block.barriers.size(); ++index) {
    if (block.barriers[index].warps != 0) released = release_barrier(block, index) || released;
  }
  return released;
}

}  // namespace kassay::emulator
