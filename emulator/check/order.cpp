#include "check/order.hpp"

#include <algorithm>
#include <utility>

namespace kassay::emulator {
namespace {

void join(PerLane<Time>& into, const PerLane<Time>& from) {
  for (unsigned i = 0; i < kLanes; ++i) into[i] = std::max(into[i], from[i]);
}

}  // namespace

void Order::start_launch(const LaunchShape& shape) {
  launch_started_ = tick();
  flags_.start_launch(shape);
  unfenced_flags_.start_launch(shape);
}

void Order::start_cluster(Cluster& cluster) {
  cluster.started = tick();
  const Time now = tick();
  for (const auto& block : cluster.blocks) {
    block->order = {.barrier = now, .horizon = now};
    for (Warp& warp : block->warps) warp.order = {};
  }
}

void Order::pass_on(const Warp& warp, Mask lanes, Knowledge& into, Strength strength) {
  const Block& block = *warp.block;
  if (into.warps.empty()) {
    into.block_warps = block.warps.size();
    into.warps.resize(block.cluster->blocks.size() * into.block_warps);
    for (const auto& each : block.cluster->blocks)
      into.blocks[each->rank] = each->index & Stamp::kBlockMask;
  }
  const WarpOrder& order = warp.order;
  if (const Knowledge* const known = order.known_to(lanes)) into.join(*known, strength);
  Mask covered = lanes;
  for (const unsigned lane : Lanes{order.pairs ? lanes : 0}) {
    for (unsigned other = 0; other < kLanes; ++other)
      covered |= Mask{(*order.pairs)[lane][other] > order.syncwarp} << other;
  }
  const Time now = tick();
  const Time whole = (warp.live & ~lanes) == 0 ? now : order.syncwarp;
  const std::span seen(&into.warps[std::size_t{block.rank} * into.block_warps], into.block_warps);
  for (unsigned each = 0; each <= static_cast<u8>(strength); ++each) {
    for (Knowledge::Seen& other : seen) other[each].join({block.order.barrier});
    seen[warp.index][each].join(
        {each == 0 ? std::max(whole, order.collective) : whole, now, covered});
  }
}

void Order::release(const Warp& warp, Mask lanes, Knowledge& into, Semantics semantics,
                    Scope apart) {
  const bool releases = (semantics & kReleases) != 0 && scope_of(semantics) >= apart;
  pass_on(warp, lanes, into, releases ? Strength::stores : Strength::steps);
  if (!releases && (semantics & kStrong) != 0)
    into.join(warp.block->order.fenced[apart != Scope::block]);
}

void Order::acquire(Warp& warp, Mask lanes, const Knowledge& learnt) {
  WarpOrder& order = warp.order;
  warp.block->order.has_learnt = true;
  if (order.ahead && order.collective > order.ahead_since) order.known = std::move(order.ahead);
  const auto joined = [&](const std::shared_ptr<const Knowledge>& old) {
    auto sum = std::make_shared<Knowledge>(learnt);
    if (old) sum->join(*old);
    return sum;
  };
  if ((warp.live & ~lanes) == 0) {
    order.known = joined(order.known);
    if (order.ahead) order.ahead = joined(order.ahead);
    return;
  }
  order.lanes_ahead = (order.ahead ? order.lanes_ahead : 0) | lanes;
  order.ahead = joined(order.ahead ? order.ahead : order.known);
  order.ahead_since = tick();
}

void Order::synchronise_lanes(Warp& warp, Mask lanes) {
  WarpOrder& order = warp.order;
  if ((warp.live & ~lanes) == 0) {
    order.syncwarp = tick();
    ++order.meetings.syncwarps;
    return;
  }
  auto pairs = order.pairs ? std::make_shared<PerLane<PerLane<Time>>>(*order.pairs)
                           : std::make_shared<PerLane<PerLane<Time>>>();
  PerLane<Time> seen{};
  for (const unsigned lane : Lanes{lanes}) join(seen, (*pairs)[lane]);
  const Time now = tick();
  for (const unsigned lane : Lanes{lanes}) seen[lane] = now;
  for (const unsigned lane : Lanes{lanes}) (*pairs)[lane] = seen;
  order.pairs = std::move(pairs);
}

void Order::synchronise_block(Block& block) {
  block.order.barrier = tick();
  for (Warp& warp : block.warps) ++warp.order.meetings.barriers;
  const bool is_alone = block.cluster->blocks.size() == 1;
  if (is_alone && !block.warps.front().launch->program.uses_async_proxy)
    block.order.horizon = block.order.barrier;
  if (!std::exchange(block.order.has_learnt, false)) return;
  const auto all = is_alone ? nullptr : std::make_shared<Knowledge>();
  for (Warp& warp : block.warps) {
    if (const Knowledge* const known = warp.order.known_to(kAllLanes); all && known != nullptr)
      all->join(*known);
    warp.order.known = all;
    warp.order.ahead.reset();
  }
}

void Order::arrive(Warp& warp, unsigned barrier) {
  auto& arrivals = warp.block->order.arrivals;
  arrivals.resize(warp.block->barriers.size());
  pass_on(warp, kAllLanes, arrivals[barrier], Strength::stores);
}

void Order::synchronise_warps(Block& block, unsigned barrier, Mask warps) {
  for (const unsigned index : Lanes{warps}) arrive(block.warps[index], barrier);
  const auto seen = std::make_shared<Knowledge>(std::exchange(block.order.arrivals[barrier], {}));
  block.order.has_learnt = true;
  for (const unsigned index : Lanes{warps}) {
    Warp& warp = block.warps[index];
    warp.order.known = seen;
    warp.order.ahead.reset();
    meet(warp);
    synchronise_lanes(warp, warp.live);
  }
}

void Order::fence(Warp& warp, Mask lanes, Semantics semantics) {
  flags_.fence(Position::of(warp, lanes, tick()), semantics);
  if ((semantics & kReleases) == 0 || !warp.launch->program.has_relaxed_arrivals) return;
  pass_on(warp, lanes, warp.block->order.fenced[0], Strength::stores);
  if (scope_of(semantics) != Scope::block)
    pass_on(warp, lanes, warp.block->order.fenced[1], Strength::stores);
}

// The writes go first, since the lanes of one atomic see each other's.
void Order::strong_access(Warp& warp, const Access& access) {
  const Time now = tick();
  const bool is_global = access.region->space == Space::global;
  if (access.kind != Access::Kind::load) {
    for (const unsigned lane : Lanes{access.swaps ? access.changed : access.lanes})
      flags_.write(warp, lane, now, access.data(lane), access.semantics);
    const unsigned lane = first_lane(access.lanes);
    if (is_global && access.changed == access.lanes && std::has_single_bit(access.lanes) &&
        warp.order.meetings.barriers != 0)
      unfenced_flags_.write(warp, lane, now, access.data(lane), access.semantics | kReleases);
  }
  if (access.kind == Access::Kind::store) return;
  for (const unsigned lane : Lanes{access.lanes}) {
    flags_.look(warp, lane, now, access.data(lane), access.semantics);
    if (is_global) unfenced_flags_.look(warp, lane, now, access.data(lane), access.semantics);
  }
}

bool Order::precedes(Stamp earlier, const Warp& warp, unsigned lane, bool needs_acquire) {
  // What an mbarrier has passed on is the usual answer, and needs no position.
  const Knowledge* const known = warp.order.known_to(lane_bit(lane));
  if (known != nullptr && has_lane(known->lanes_past(earlier.block(), earlier.thread() / kLanes,
                                                     earlier.time(), Strength::stores),
                                   earlier.thread() % kLanes))
    return true;
  return precedes(earlier, Position::of(warp, lane_bit(lane), now_ + 1), needs_acquire);
}

bool Order::precedes(Stamp earlier, const Position& here, bool needs_acquire) {
  if (here.follows(earlier, here.lanes) || flags_.hands_over(earlier, here, needs_acquire))
    return true;
  // Another block of the cluster may have looked at the flag.
  const Knowledge* const known = here.known.known_to(here.lanes);
  for (std::size_t first = 0; known != nullptr && first < known->warps.size();
       first += known->block_warps) {
    Position there{.block = known->blocks[first / known->block_warps], .lanes = kAllLanes};
    if (there.block == here.block) continue;
    for (const Knowledge::Seen& seen : std::span(&known->warps[first], known->block_warps))
      there.at = there.barrier = std::max({there.at, seen[1].all, seen[1].some});
    if (flags_.hands_over(earlier, there, needs_acquire)) return true;
  }
  return false;
}

Mask Order::lanes_after(const WarpEvent& event, const Warp& warp, Mask lanes, Strength strength,
                        bool through_flags) {
  const WarpOrder& order = warp.order;
  const Time time = event.stamp.time();
  const Stamp own = Stamp::of(0, warp.block->index, warp.thread(0));
  if (event.stamp.same_block(own) && time < warp.block->order.barrier) return lanes;
  Mask after = 0;
  if (event.stamp.same_warp(own)) {
    if (time < order.syncwarp || (strength == Strength::steps && time < order.collective))
      return lanes;
    after = lanes & event.lanes;
  }
  for (const Mask group : {lanes & order.lanes_ahead, lanes & ~order.lanes_ahead}) {
    const Knowledge* const known = order.known_to(group);
    if (known != nullptr &&
        (known->lanes_past(event.stamp.block(), event.warp(), time, strength) & event.lanes) != 0)
      after |= group;
  }
  for (const unsigned lane : Lanes{through_flags ? lanes & ~after : 0})
    after |= Mask{precedes(event.first(), warp, lane, false)} << lane;
  return after;
}

bool Order::finished_load_precedes(Stamp load, const Warp& warp, unsigned lane) {
  return unfenced_flags_.hands_over(load, Position::of(warp, lane_bit(lane), now_ + 1), false);
}

}  // namespace kassay::emulator
