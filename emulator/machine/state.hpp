// The state of a running launch: its blocks, their warps, and the paths that a warp has split into.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "machine/asynchrony.hpp"
#include "machine/gpus.hpp"
#include "machine/memory.hpp"
#include "machine/program.hpp"
#include "machine/repetition.hpp"
#include "machine/shadow.hpp"

namespace kassay::emulator {

class Monitor;
struct Block;
struct Cluster;

struct Extent {
  std::array<u32, 3> axes{1, 1, 1};

  [[nodiscard]] u64 count() const { return u64{axes[0]} * axes[1] * axes[2]; }
  [[nodiscard]] std::array<u32, 3> position(u64 index) const {
    if (index < axes[0]) return {static_cast<u32>(index), 0, 0};
    return {static_cast<u32>(index % axes[0]), static_cast<u32>(index / axes[0] % axes[1]),
            static_cast<u32>(index / axes[0] / axes[1])};
  }
};

struct LaunchShape {
  Extent grid;
  Extent block;
  u64 dynamic_shared_bytes = 0;
  bool cooperative = false;
  Extent cluster;
  bool has_explicit_cluster = false;
  bool is_dependent = false;  // it may start before the kernel ahead of it has ended

  [[nodiscard]] Extent clusters() const {
    return {{grid.axes[0] / cluster.axes[0], grid.axes[1] / cluster.axes[1],
             grid.axes[2] / cluster.axes[2]}};
  }
  [[nodiscard]] u64 block_at(u64 cluster_index, u32 rank) const;
  // The narrowest scope that holds both blocks.
  [[nodiscard]] Scope scope_between(u64 first, u64 second) const;
};

struct Launch {
  const Program& program;
  LaunchShape shape;
  const Gpu& gpu;
  GlobalMemory& memory;
  Monitor& monitor;
  Region parameters;
  std::vector<u8> reached = std::vector<u8>(program.code.size());  // for each step
  u64 grid_workspace = 0;  // where cooperative groups keep their grid barrier
  // Asked only once blocks wait for each other, since the answer may take a run of ptxas.
  std::function<u64()> blocks_per_multiprocessor = [] { return 1; };
  std::string printed;
  u64 step_budget = 0;
  u64 steps = 0;
  u64 changes = 0;  // stores that altered memory: the evidence that waiting threads may yet go on
};

// Lanes of a warp that are at the same instruction.
struct Path {
  enum class State : u8 {
    ready,
    yielded,    // lets the others run first, until the warp's next turn
    gathering,  // at a warp collective whose members have not all arrived
    barrier,
    cluster,  // at barrier.cluster.wait
  };
  u32 pc = 0;  // the next instruction; a waiting path waits at the one before
  Mask lanes = 0;
  u32 depth = 0;  // of calls
  State state = State::ready;
  u8 barrier = 0;
};

struct CallFrame {
  u32 return_pc = 0;
  std::size_t site = 0;
  std::size_t callee = 0;
  std::vector<Word> saved;  // the callee's registers, when it was already running
};

// A cp.async that has been issued and has not landed.
struct PendingCopy {
  Mask lanes = 0;
  u32 size = 0;
  Mask spoiled = 0;  // lanes whose data has unwritten bits
  Row groups;
  Row destinations;
  PerLane<std::array<u8, 16>> data{};
  std::vector<Word> unwritten;  // four for each lane, once any is spoiled
};

struct Warp {
  Row& operator[](RowIndex index) { return rows[index]; }
  const Row& operator[](RowIndex index) const { return rows[index]; }
  [[nodiscard]] u64 wide(RowIndex low, RowIndex high, unsigned lane) const {
    return rows[low][lane] | u64{rows[high][lane]} << 32;
  }
  [[nodiscard]] u32 thread(unsigned lane) const { return index * kLanes + lane; }

  // Takes lanes out of the running path, which ends its straight run.
  void detach(Mask lanes) {
    running.lanes &= ~lanes;
    stop = 0;
  }
  // Moves lanes of the running path to a path of their own.
  void fork(const Path& path) {
    detach(path.lanes);
    parked.push_back(path);
  }
  // Notes a look at a flag, after which a loop lets other threads run.
  void poll();
  // The same for a sleep, which looks at nothing.
  void pause();
  // Notes a look at a flag in global memory. The cluster's first ends the warp's turn.
  void look_outside();
  void note_blocked(const Blocked& wait);
  // Has the whole running path try this instruction again in the warp's next turn.
  void retry(const Instruction& instruction, Blocked::On on);
  void jump(Mask lanes, u32 target);

  std::vector<Row> rows;
  RegisterShadow shadow;
  Path running;
  u32 stop = 0;  // the running path looks for others to join when it gets here
  std::vector<Path> parked;
  Mask live = 0;
  bool polled = false;  // it read a flag, and may be spinning on it
  u64 turn_steps = 0;

  Launch* launch = nullptr;
  Block* block = nullptr;
  u32 index = 0;
  Region local;
  WarpOrder order;
  bool has_called = false;
  PerLane<std::vector<CallFrame>> calls;
  std::vector<PendingCopy> copies;
  Row copy_groups{};
  Completion copy_waits;  // how often it has waited for cp.async

  Blocked blocked;
  bool has_looked = false;  // at memory, in this turn
  Products products;
  u32 registers = 0;
  Mask waited_for_grids = 0;
  // At the cluster's barrier: lanes that have arrived in this phase, and those that have yet to
  // learn that the last one is over.
  Mask cluster_arrived = 0;
  Mask cluster_released = 0;
};

struct Barrier {
  u32 expected = 0;  // threads; 0 for all that still run
  Mask warps = 0;    // those of which some lane has arrived
  Mask passed = 0;   // those that arrived without waiting
  u32 passes = 0;    // their threads, each as often as it did
  u32 votes = 0;     // for bar.red
  u32 voters = 0;
};

// Two different instructions from which warps completed the last barrier.
struct Mismatch {
  const Instruction* first = nullptr;
  const Instruction* second = nullptr;
  unsigned warps = 0;
};

struct Block {
  u64 index = 0;
  std::vector<Warp> warps;
  std::vector<Warp> spare_warps;  // from a launch with larger blocks
  Region shared;
  std::array<Barrier, 16> barriers;
  BlockOrder order;
  u64 steps = 0;
  Mismatch mismatch;
  Repetition repetition;
  bool counted_barriers = false;  // some barrier has named a count of threads
  bool polled = false;
  Cluster* cluster = nullptr;
  u32 rank = 0;
  bool has_ended = false;
  BlockAsynchrony asynchrony;
};

// Blocks that are resident together. A launch without clusters has one block in each.
struct Cluster {
  std::vector<std::unique_ptr<Block>> blocks;  // by rank
  Time started = 0;
  u32 first_async_access = 0;
  u32 idle_rounds = 0;  // in which its warps did nothing but fail to wait
  Counter grid_waits = 0;
  bool has_looked_outside = false;
  std::optional<u32> held_for;  // so many more clusters start before it goes on from that look
  bool has_arrivals = false;    // at its barrier
  Knowledge arrivals;
  Knowledge completed;  // `arrivals`, when its last phase was
};

// Where an event happened.
struct Site {
  const Instruction& instruction;
  Warp& warp;
};

}  // namespace kassay::emulator
