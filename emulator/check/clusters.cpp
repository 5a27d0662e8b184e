#include "check/clusters.hpp"

#include <fmt/core.h>

namespace kassay::emulator {
namespace {

constexpr const char* kStayForCluster = "end with a barrier of the cluster, such as cluster.sync()";

std::string describe_wait(const Warp& warp) {
  if (warp.blocked.on == Blocked::On::warpgroup)
    return "waits for a wgmma that the other warps of its warpgroup never commit";
  if (warp.blocked.on == Blocked::On::registers)
    return "waits at setmaxnreg.inc for more registers than the other warps of its block give up";
  Block& block = *warp.block;
  const Mbarrier& barrier = block.asynchrony.mbarriers[warp.blocked.offset];
  const std::string place = describe_place(warp.launch->program, block.shared, warp.blocked.offset);
  if (barrier.pending == 0) {
    return fmt::format(
        "waits at the mbarrier at {}, which has a wrong byte count: its phase expects {} bytes, "
        "and its copies bring only {}",
        place, barrier.expected_bytes, barrier.bytes_in_flight);
  }
  return fmt::format(
      "waits at the mbarrier at {}, whose phase {} still lacks {} of its {} arrivals: check its "
      "count and the parity of the wait",
      place, barrier.phases, barrier.pending, barrier.expected);
}

// A lack of bytes is a cause, and a lack of arrivals often its effect.
int priority_of(const Warp& warp) {
  if (warp.blocked.at == nullptr || warp.live == 0) return 0;
  if (warp.blocked.on == Blocked::On::registers) return 4;
  if (warp.blocked.on == Blocked::On::warpgroup) return 1;
  return warp.block->asynchrony.mbarriers[warp.blocked.offset].pending == 0 ? 3 : 2;
}

}  // namespace

void check_visit(Findings& findings, Order& order, Site site, Mask lanes, Block& owner,
                 bool is_asynchronous) {
  const Warp& warp = site.warp;
  if (owner.has_ended) {
    findings.stop(
        Fault::race,
        fmt::format(
            "the shared memory of rank {} of the cluster is used after that block has exited: {}",
            owner.rank, kStayForCluster),
        site, first_lane(lanes));
  }
  const auto has_started = [&](const Warp& other) {
    const WarpEvent start{Stamp::of(owner.cluster->started, owner.index, other.thread(0)),
                          kAllLanes};
    return order.lanes_after(start, warp, lanes, Strength::steps) == lanes;
  };
  if (std::ranges::none_of(owner.warps, has_started) && !findings.repeats(Fault::race, site)) {
    findings.add(
        Fault::race,
        fmt::format("the shared memory of rank {} of the cluster is used when that block may not "
                    "have started: begin with a barrier of the cluster, such as cluster.sync()",
                    owner.rank),
        site, first_lane(lanes));
  }
  if (!is_asynchronous)
    owner.asynchrony.visits[warp.block->rank * kLanes + warp.index] = {order.event(warp, lanes),
                                                                       &site.instruction};
}

void check_exit(Findings& findings, Order& order, Block& block) {
  const Program& program = block.warps.front().launch->program;
  for (const auto& [visitor, visit] : block.asynchrony.visits) {
    const auto knows = [&, event = visit.event](const Warp& warp) {
      return order.lanes_after(event, warp, kAllLanes, Strength::steps) != 0;
    };
    if (std::ranges::any_of(block.warps, knows)) continue;
    findings.stop(
        Fault::race,
        fmt::format("rank {} of the cluster may exit before this use of its shared memory: {}",
                    block.rank, kStayForCluster),
        {*visit.at, block.cluster->blocks[visitor / kLanes]->warps[visitor % kLanes]},
        first_lane(visit.event.lanes));
  }
  for (const auto& [offset, barrier] : block.asynchrony.mbarriers) {
    if (barrier.last_copy == nullptr) continue;
    findings.add(
        Fault::race,
        fmt::format("the block exits while this copy may still be writing its shared memory: wait "
                    "for phase {} of the mbarrier at {} first",
                    barrier.phases, describe_place(program, block.shared, offset)),
        {*barrier.last_copy, block.warps.front()}, 0);
  }
}

void stop_at_blocked_wait(Findings& findings, Cluster& cluster) {
  Warp* cause = nullptr;
  for (const auto& block : cluster.blocks) {
    for (Warp& warp : block->warps) {
      if (priority_of(warp) > (cause != nullptr ? priority_of(*cause) : 0)) cause = &warp;
    }
  }
  if (cause == nullptr) return;
  findings.stop(Fault::deadlock, "deadlock: a thread " + describe_wait(*cause),
                {*cause->blocked.at, *cause}, cause->blocked.lane);
}

}  // namespace kassay::emulator
