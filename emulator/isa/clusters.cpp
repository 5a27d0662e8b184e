// What coordinates more than a barrier of one block can: the cluster's barrier and addresses,
// dependent launch, and the registers that warpgroups hand to each other.
#include "isa/clusters.hpp"

#include "isa/memory.hpp"

namespace kassay::emulator {
namespace {

void arrive_in_cluster(const Instruction& instruction, Warp& warp, Mask lanes) {
  Monitor& monitor = warp.launch->monitor;
  if (const Mask again = lanes & (warp.cluster_arrived | warp.cluster_released); again != 0) {
    monitor.findings.stop(
        Fault::divergent_barrier,
        "a thread arrives at the cluster's barrier twice: put barrier.cluster.wait between",
        {instruction, warp}, first_lane(again));
  }
  Cluster& cluster = *warp.block->cluster;
  monitor.order.release(warp, lanes, cluster.arrivals, instruction.mode, Scope::cluster);
  warp.cluster_arrived |= lanes;
  cluster.has_arrivals = true;
}

// Lanes that must wait run it again once the phase is over.
void wait_in_cluster(const Instruction&, Warp& warp, Mask lanes) {
  const Mask passed = lanes & warp.cluster_released;
  if (passed != lanes)
    warp.fork({warp.running.pc, lanes & ~passed, warp.running.depth, Path::State::cluster});
  if (passed == 0) return;
  warp.cluster_released &= ~passed;
  warp.launch->monitor.order.acquire(warp, passed, warp.block->cluster->completed);
}

u32 address_at_rank(u32 address, u32 rank) {
  return address % (1U << kRankShift) | rank << kRankShift;
}
u32 rank_of(u32 address) { return address >> kRankShift; }

void decode_mapa(Form& form) {
  form.take("shared::cluster");
  const Type type = form.take_type({Type::u32, Type::u64});
  const Value address = form.read(1, type);
  const Value low =
      form.apply(kStep<address_at_rank>, {address.low_half(), form.read(2, Type::u32)});
  form.result(type, {low.low, address.high, address.wide});
}

void decode_getctarank(Form& form) {
  form.take("shared::cluster");
  const Value address = form.read(1, form.take_type({Type::u32, Type::u64}));
  form.result(Type::u32, form.apply(kStep<rank_of>, {address.low_half()}));
}

void wait_for_grids(const Instruction&, Warp& warp, Mask lanes) {
  warp.launch->monitor.dependents.wait(warp, lanes);
}

void launch_dependents(const Instruction&, Warp& warp, Mask) {
  if (warp.launch->monitor.is_watching()) warp.launch->monitor.dependents.trigger(warp);
}

void decode_griddepcontrol(Form& form) {
  form.emit(
      form.require_one({"wait", "launch_dependents"}) == 0 ? wait_for_grids : launch_dependents,
      Flow::control, {}, {});
}

// `mode` is the count for each thread. A warp can take only what others of its block have given up.
void set_registers(const Instruction& instruction, Warp& warp, Mask) {
  const s64 at_entry = warp.launch->program.registers_at_entry;
  s64 spare = 0;
  for (const Warp& each : warp.block->warps)
    spare += at_entry - (each.live != 0 ? each.registers : 0);
  if (at_entry != 0 && s64{instruction.mode} - warp.registers > spare)
    return warp.retry(instruction, Blocked::On::registers);
  warp.registers = instruction.mode;
  ++warp.launch->changes;
}

void decode_setmaxnreg(Form& form) {
  form.require_one({"inc", "dec"});
  form.take_type({Type::u32});
  if (!form.take("sync") || !form.take("aligned")) form.unsupported();
  const u32 count = form.literal(0);
  if (count < 24 || count > 256 || count % 8 != 0)
    form.malformed("needs a multiple of 8 from 24 to 256");
  form.program.is_asynchronous = true;
  form.emit(set_registers, Flow::control, {}, {}).mode = count;
}

}  // namespace

void decode_cluster_barrier(Form& form) {
  form.take("aligned");
  form.program.is_asynchronous = true;
  if (form.require_one({"arrive", "wait"}) == 0) {
    const Semantics semantics = take_arrival_ordering(form, kClusterScope);
    form.emit(arrive_in_cluster, Flow::control, {}, {}).mode = semantics;
    return;
  }
  form.take("acquire");
  form.emit(wait_in_cluster, Flow::control, {}, {});
}

// Threads that have exited count as arrived.
bool release_cluster_barrier(Cluster& cluster) {
  const auto has_arrived = [](const Warp& warp) {
    return (warp.live & ~warp.cluster_arrived) == 0;
  };
  for (const auto& block : cluster.blocks) {
    if (!std::ranges::all_of(block->warps, has_arrived)) return false;
  }
  cluster.has_arrivals = false;
  cluster.completed = cluster.arrivals;
  for (const auto& block : cluster.blocks) {
    for (Warp& warp : block->warps) {
      warp.cluster_released = std::exchange(warp.cluster_arrived, 0);
      for (Path& path : warp.parked) {
        if (path.state == Path::State::cluster) path = {path.pc - 1, path.lanes, path.depth};
      }
    }
  }
  return true;
}

Opcodes cluster_opcodes() {
  return {{"mapa", decode_mapa},
          {"getctarank", decode_getctarank},
          {"griddepcontrol", decode_griddepcontrol},
          {"setmaxnreg", decode_setmaxnreg}};
}

}  // namespace kassay::emulator
