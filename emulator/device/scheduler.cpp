#include "device/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "check/clusters.hpp"
#include "check/monitor.hpp"
#include "isa/clusters.hpp"
#include "isa/interpreter.hpp"

namespace kassay::emulator {
namespace {

// Clusters, which are single blocks in most launches, are shuffled within windows of this many. A
// device starts blocks roughly in order too, and kernels that wait for an earlier block rely on it.
constexpr u64 kWindow = 256;

// What stays the same for all blocks of a launch.
void prepare(Block& block, Launch& launch) {
  const Program& program = launch.program;
  const u64 shared_end = program.dynamic_shared_offset + launch.shape.dynamic_shared_bytes;
  block.shared = Region(Space::shared, shared_end, "shared memory");
  block.shared.owner = &block;
  block.shared.begin =
      program.uses_reserved_shared ? kGroupScratchOffset : launch.gpu.reserved_shared_bytes;
  const std::size_t warps = round_up(launch.shape.block.count(), kLanes) / kLanes;
  for (; block.warps.size() > warps; block.warps.pop_back()) {
    block.spare_warps.push_back(std::move(block.warps.back()));
  }
  for (; block.warps.size() < warps && !block.spare_warps.empty(); block.spare_warps.pop_back()) {
    block.warps.push_back(std::move(block.spare_warps.back()));
  }
  block.warps.resize(warps);
  for (u32 index = 0; index < warps; ++index) {
    Warp& warp = block.warps[index];
    warp.launch = &launch;
    warp.block = &block;
    warp.index = index;
    if (warp.rows.size() < program.row_count) warp.rows.resize(program.row_count);
    for (const auto& [row, value] : program.constants) warp[row].fill(value);
    for (const auto& [row, value] : program.shared_addresses)
      warp[row].fill(value | block.rank << kRankShift);
    for (const SpecialRow& special : program.specials)
      special.fill(warp[special.row], warp, special.axis);
    if (warp.local.space != Space::local || warp.local.end != program.local_bytes) {
      warp.local = Region(Space::local, kLanes * program.local_bytes, "local memory");
      warp.local.end = program.local_bytes;
    }
  }
}

void prepare(Cluster& cluster, Launch& launch) {
  cluster.blocks.resize(launch.shape.cluster.count());
  for (u32 rank = 0; rank < cluster.blocks.size(); ++rank) {
    std::unique_ptr<Block>& block = cluster.blocks[rank];
    if (!block) block = std::make_unique<Block>();
    block->cluster = &cluster;
    block->rank = rank;
    prepare(*block, launch);
  }
}

void start(Warp& warp) {
  const Program& program = warp.launch->program;
  const u64 threads = warp.launch->shape.block.count() - warp.thread(0);
  warp.live = threads >= kLanes ? kAllLanes : lane_bit(threads) - 1;
  warp.running = {.lanes = warp.live};
  warp.parked.clear();
  warp.polled = false;
  warp.shadow.reset(program.unwritten_at_start);
  for (const RowIndex row : {kCarryRow, kFrameRow}) warp[row].fill(0);
  for (const SpecialRow& special : program.specials) {
    if (special.follows_block) special.fill(warp[special.row], warp, special.axis);
  }
  warp.copies.clear();
  warp.copy_waits = {};
  if (warp.products.issued != 0 || warp.products.committed != 0) warp.products = {};
  warp.registers = program.registers_at_entry;
  warp.waited_for_grids = warp.cluster_arrived = warp.cluster_released = 0;
  if (program.local_bytes != 0) warp.local.set_states(0, warp.local.size, kUnwritten);
  if (std::exchange(warp.has_called, false)) {
    for (auto& calls : warp.calls) calls.clear();
  }
}

void start(Block& block, Launch& launch, u64 index) {
  const Program& program = launch.program;
  block.index = index;
  block.steps = 0;
  block.barriers = {};
  block.mismatch = {};
  block.repetition.forget();
  block.counted_barriers = block.polled = block.has_ended = false;
  if (program.is_asynchronous || launch.shape.has_explicit_cluster) block.asynchrony = {};
  block.shared.set_states(block.shared.begin, program.dynamic_shared_offset - block.shared.begin,
                          kPadding);
  if (program.uses_reserved_shared) {
    // Cooperative groups sets and clears single bits of it, which leaves no word wholly written.
    std::fill_n(&block.shared.data[kGroupScratchOffset], kGroupScratchBytes, 0);
    block.shared.set_states(kGroupScratchOffset, kGroupScratchBytes, kWritten);
  }
  for (const SharedVariable& variable : program.shared) {
    block.shared.set_states(variable.offset, variable.size, kUnwritten);
  }
  block.shared.set_states(program.dynamic_shared_offset, launch.shape.dynamic_shared_bytes,
                          kUnwritten);
  for (Warp& warp : block.warps) start(warp);
}

void start(Cluster& cluster, Launch& launch, u64 index) {
  for (const auto& block : cluster.blocks)
    start(*block, launch, launch.shape.block_at(index, block->rank));
  cluster.idle_rounds = cluster.grid_waits = 0;
  cluster.has_arrivals = cluster.has_looked_outside = false;
  cluster.held_for.reset();
  cluster.arrivals.warps.clear();
  launch.monitor.cluster_started(cluster);
}

// Only a block that is alone can be proven to go round in circles.
bool is_stuck(const Cluster& cluster, const Launch& launch) {
  return cluster.blocks.front()->repetition.is_proven(launch.changes);
}

// Whether its turn was nothing but a wait that failed, and that only its own cluster can end.
bool has_waited_in_vain(const Warp& warp) {
  constexpr u64 kLongestLook = 256;
  return warp.blocked.at != nullptr && !warp.has_looked && warp.turn_steps < kLongestLook;
}

bool is_spinning(const Block& block) {
  return block.polled && std::ranges::any_of(block.warps, [](const Warp& warp) {
           return std::ranges::count(warp.parked, Path::State::yielded, &Path::state) != 0 &&
                  !has_waited_in_vain(warp);
         });
}

// Returns whether all have ended.
bool end_blocks(Cluster& cluster, Monitor& monitor) {
  bool have_all_ended = true;
  for (const auto& block : cluster.blocks) {
    if (!block->has_ended && std::ranges::none_of(block->warps, &Warp::live)) {
      monitor.block_ended(*block);
      block->has_ended = true;
    }
    have_all_ended = have_all_ended && block->has_ended;
  }
  return have_all_ended;
}

// Names a thread that spins, or else one at a warp collective, or else one at a barrier.
[[noreturn]] void stop_at_deadlock(Cluster& cluster, const std::string& circumstance = "") {
  Launch& launch = *cluster.blocks.front()->warps.front().launch;
  using State = Path::State;
  for (const auto& [state, what] :
       {std::pair{State::yielded, "spins on memory that no running thread changes"},
        std::pair{State::gathering,
                  "waits at a warp collective for lanes that never come with the same mask"},
        std::pair{State::barrier, "waits at a barrier for threads that never come"},
        std::pair{State::cluster, "waits at the cluster's barrier for threads that never come"}}) {
    for (const auto& block : cluster.blocks) {
      for (Warp& warp : block->warps) {
        const auto path = std::ranges::find(warp.parked, state, &Path::state);
        if (path == warp.parked.end() || has_waited_in_vain(warp)) continue;
        const u32 pc = state == State::yielded ? path->pc : path->pc - 1;
        launch.monitor.findings.stop(Fault::deadlock,
                                     fmt::format("deadlock: a thread {}{}", what, circumstance),
                                     {launch.program.code[pc], warp}, first_lane(path->lanes));
      }
    }
  }
  throw Stopped{Fault::deadlock};
}

[[noreturn]] void stop_at_endless_loop(Block& block) {
  Launch& launch = *block.warps.front().launch;
  const auto is_looping = [](const Path& path) { return path.state <= Path::State::yielded; };
  for (Warp& warp : block.warps) {
    const auto path = std::ranges::find_if(warp.parked, is_looping);
    if (path == warp.parked.end()) continue;
    launch.monitor.findings.stop(Fault::deadlock,
                                 "endless loop: it no longer changes any register or memory",
                                 {launch.program.code[path->pc], warp}, first_lane(path->lanes));
  }
  stop_at_deadlock(*block.cluster);
}

}  // namespace

// SplitMix64. The standard library's distributions may differ from one system to the next.
u64 Scheduler::draw(u64 bound) {
  u64 bits = random_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return ((bits ^ bits >> 31) >> 32) * bound >> 32;
}

template <class T>
void Scheduler::shuffle(std::vector<T>& items) {
  for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[draw(i)]);
}

// On a GPU, a later block may overtake one that has only begun to look back at its predecessors,
// and must then add up their partial results. In every other run of 64, more are held than a warp
// looks at in one step.
u32 Scheduler::draw_hold(u64 started) {
  constexpr u32 kPastAWarp = kLanes + 8;
  return started / 64 % 2 == 1 ? kPastAWarp : draw(4);
}

Scheduler::Progress Scheduler::advance(Cluster& cluster) {
  // A wait may have a time limit, so it is given many tries.
  constexpr u32 kMostIdleRounds = 4096;
  Block& first = *cluster.blocks.front();
  Launch& launch = *first.warps.front().launch;
  if (is_stuck(cluster, launch)) return Progress::spinning;
  warp_order_.clear();
  for (const auto& block : cluster.blocks) {
    for (Warp& warp : block->warps) warp_order_.push_back(&warp);
  }
  while (true) {
    shuffle(warp_order_);
    const u64 changes = launch.changes;
    bool ran = false;
    bool is_idle = true;
    bool released = false;
    for (Warp* const warp : warp_order_) {
      if (run_turn(*warp)) {
        ran = true;
        is_idle = is_idle && has_waited_in_vain(*warp);
      }
      // A barrier for part of the block must open as soon as its count is met.
      if (warp->block->counted_barriers) released = release_barriers(*warp->block) || released;
    }
    for (const auto& block : cluster.blocks) released = release_barriers(*block) || released;
    if (cluster.has_arrivals) released = release_cluster_barrier(cluster) || released;
    if (end_blocks(cluster, launch.monitor)) return Progress::finished;
    if (!ran && !released) stop_at_deadlock(cluster);
    cluster.idle_rounds =
        is_idle && !released && changes == launch.changes ? cluster.idle_rounds + 1 : 0;
    if (cluster.idle_rounds > kMostIdleRounds)
      stop_at_blocked_wait(launch.monitor.findings, cluster);
    const bool spinning = !released && std::ranges::any_of(cluster.blocks, [](const auto& block) {
      return is_spinning(*block);
    });
    if (cluster.blocks.size() == 1) first.repetition.look_at(first, spinning);
    if (spinning) {
      for (const auto& block : cluster.blocks) block->polled = false;
      return Progress::spinning;
    }
    if (is_stuck(cluster, launch)) {
      if (first.repetition.polls()) return Progress::spinning;
      stop_at_endless_loop(first);
    }
  }
}

void Scheduler::run(Launch& launch, Listener* listener) {
  Monitor& monitor = launch.monitor;
  const u64 seed = random_;
  try {
    do {
      random_ = seed;
      launch.steps = launch.changes = 0;
      launch.printed.clear();
      monitor.launch_started(launch);
      monitor.sample.is_active() ? run_sample(launch) : run_blocks(launch, listener);
    } while (monitor.rewinds_launch());
  } catch (const Stopped&) {
    monitor.launch_ended(launch);
    throw;
  }
  monitor.launch_ended(launch);
}

// A block is abandoned when it waits for another, needs what another stores, or runs too long.
bool Scheduler::finishes_alone(Cluster& cluster, Launch& launch) try {
  while (advance(cluster) == Progress::spinning) {
    if (is_stuck(cluster, launch)) return false;
  }
  return true;
} catch (const Stopped& stopped) {
  if (stopped.fault != Fault::step_budget && stopped.fault != Fault::unwritten_value) throw;
  launch.monitor.findings.drop(stopped.fault);
  return false;
}

void Scheduler::run_sample(Launch& launch) {
  BlockSample& sample = launch.monitor.sample;
  if (clusters_.empty()) clusters_.push_back(std::make_unique<Cluster>());
  Cluster& cluster = *clusters_.front();
  prepare(cluster, launch);
  launch.step_budget = BlockSample::kBlockSteps;
  while (const std::optional<u64> index = sample.next_block(launch)) {
    start(cluster, launch, *index);
    sample.end_block(finishes_alone(cluster, launch));
  }
  sample.end_launch(launch, launch.monitor.findings);
}

void Scheduler::run_blocks(Launch& launch, Listener* listener) {
  const u64 size = launch.shape.cluster.count();
  const u64 surely_resident = resident_clusters(launch.gpu, size, 1);
  const u64 cluster_count = launch.shape.clusters().count();
  std::vector<u64> window;
  u64 next_window = 0;
  std::size_t prepared = 0;
  std::size_t resident = 0;  // the first of clusters_
  u64 changes = 0;
  u64 last_change = 0;
  u64 round = 0;

  // A cluster runs to its end unless it spins; only then does another start beside it.
  while (resident > 0 || !window.empty() || next_window < cluster_count) {
    if (window.empty() && next_window < cluster_count) {
      window.resize(std::min(kWindow, cluster_count - next_window));
      std::iota(window.begin(), window.end(), next_window);
      next_window += window.size();
      shuffle(window);
    }
    const bool stalled = resident == 0 || changes == launch.changes || ++round % 256 == 0;
    changes = launch.changes;
    const auto has_room = [&] {
      return resident < surely_resident ||
             resident < resident_clusters(launch.gpu, size, launch.blocks_per_multiprocessor());
    };
    if (stalled && !window.empty() && has_room()) {
      // Those that wait may need the earliest block, which a GPU would have started by now.
      if (resident > 0) std::iter_swap(std::ranges::min_element(window), window.end() - 1);
      if (clusters_.size() == resident) clusters_.push_back(std::make_unique<Cluster>());
      if (prepared == resident) prepare(*clusters_[prepared++], launch);
      for (const auto& cluster : std::span(clusters_).first(resident)) {
        if (cluster->held_for > 0U) --*cluster->held_for;
      }
      if (on_block != nullptr) on_block(launch.steps == 0);
      start(*clusters_[resident++], launch, window.back());
      window.pop_back();
      for (u64 block = 0; listener != nullptr && block < size; ++block)
        listener->block_started(launch);
      last_change = launch.steps;
    }
    const u64 unstarted = window.size() + cluster_count - next_window;
    for (std::size_t i = resident; i-- > 0;) {
      Cluster& cluster = *clusters_[i];
      if (cluster.held_for > 0U && unstarted != 0 && has_room()) continue;
      if (advance(cluster) == Progress::spinning) {
        if (cluster.has_looked_outside && !cluster.held_for)
          cluster.held_for = draw_hold(cluster_count - unstarted);
        continue;
      }
      std::swap(clusters_[i], clusters_[--resident]);
      last_change = launch.steps;
    }
    if (changes != launch.changes) last_change = launch.steps;
    if (resident == 0 || (unstarted != 0 && has_room())) continue;
    if (launch.steps - last_change > launch.step_budget / 4 ||
        std::ranges::all_of(std::span(clusters_).first(resident),
                            [&](const auto& cluster) { return is_stuck(*cluster, launch); })) {
      stop_at_deadlock(
          *clusters_.front(),
          unstarted == 0
              ? ""
              : fmt::format(", while {} blocks cannot start: only {} are resident at once on the "
                            "{}, so size the grid by occupancy, and launch it cooperatively",
                            unstarted * size, resident * size, launch.gpu.name));
    }
  }
  clusters_.resize(1);
}

}  // namespace kassay::emulator
