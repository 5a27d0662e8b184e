#include "check/monitor.hpp"

#include "check/clusters.hpp"

namespace kassay::emulator {

void Monitor::watch_began(Blocks blocks, u64 seed) {
  watching_ = blocks == Blocks::all;
  if (!watching_) sample = {blocks, seed};
  unwritten.follows_unknown_data = !watching_;
  thread_instructions = 0;
}

void Monitor::watch_ended(GlobalMemory& memory) {
  unwritten.finish();
  forget_history(memory);
  watching_ = unwritten.follows_unknown_data = false;
  if (sample.is_active()) sample = {};
}

void Monitor::forget_history(GlobalMemory& memory) {
  if (watching_) {
    memory.for_each([](Region& region) {
      region.accesses = {};
      region.streams = {};
    });
  }
  order.restart();
  streams.clear();
  dependents.clear();
}

// From here on the host may read or overwrite its memory unseen.
void Monitor::operation_ended(GlobalMemory& memory) {
  memory.for_each_on_host([&](Region& region) {
    if (region.is_operand) return;
    unwritten.copied_to_host(region, 0, region.size);
    region.all_written = true;
  });
}

void Monitor::launch_started(const Launch& launch) {
  if (!watching_) order.restart();
  order.start_launch(launch.shape);
  asynchronous.start_launch();
  if (watching_) dependents.start_launch(launch);
  has_other_agents_ =
      launch.program.is_asynchronous || launch.shape.cluster.count() > 1 || dependents.is_active();
  undo_.start_launch();
  unwritten.start_launch();
  checkpoint_ = {findings, unwritten.checkpoint(), thread_instructions};
}

bool Monitor::rewinds_launch() {
  if (!races.needs_second_run() || !undo_.is_complete()) return false;
  undo_.undo();
  findings = checkpoint_.findings;
  unwritten.rewind(checkpoint_.unwritten);
  thread_instructions = checkpoint_.thread_instructions;
  races.start_second_run();
  return true;
}

void Monitor::launch_ended(const Launch& launch) {
  races.end_launch();
  if (watching_) dependents.end_launch(launch);
}

void Monitor::check_against_other_agents(Site site, Access& access) {
  const Region& region = *access.region;
  if (region.owner != nullptr) visited(site, access.lanes, *region.owner, false);
  if (dependents.is_active()) dependents.check(site, access, access.lanes, false);
  if (region.accesses.asynchronous) asynchronous.check(site, access);
}

void Monitor::accessed_asynchronously(Site site, unsigned lane, u32 number, Access& part) {
  site.warp.launch->changes += part.changed != 0;
  if (!watching_) {
    if (sample.is_active()) sample.accessed(site, part);
    return;
  }
  if (dependents.is_active()) dependents.check(site, part, lane_bit(lane), true);
  if (part.region->writable) asynchronous.check(site, number, part);
  if (part.region->address != 0) streams.accessed(site, part);
}

void Monitor::read_tensor_map(Site site, unsigned lane, const Access& first) {
  if (first.region->space != Space::global) return;
  Access access = first;
  if (lanes_not_written(access) != 0)
    unwritten.steers(site, access.lanes, unwritten.inspect(site, access, lane, 0, 4).source,
                     "a tensor map");
  if (!watching_) return;
  streams.accessed(site, access);
  access.size = 16;  // which hold the tensor's address
  if (dependents.is_active()) dependents.check(site, access, lane_bit(lane), true);
  if (access.region->writable)
    asynchronous.check_map(site, lane, *access.region, access.offset(lane));
}

void Monitor::visited(Site site, Mask lanes, Block& owner, bool is_asynchronous) {
  if (watching_ && &owner != site.warp.block)
    check_visit(findings, order, site, lanes, owner, is_asynchronous);
}

void Monitor::block_ended(Block& block) {
  const Launch& launch = *block.warps.front().launch;
  if (!watching_ || !(launch.program.is_asynchronous || launch.shape.has_explicit_cluster)) return;
  check_exit(findings, order, block);
  asynchronous.end_block(block);
}

void Monitor::cluster_started(Cluster& cluster) {
  if (watching_ && order.is_running_out()) {
    findings.add({Fault::unsupported, "a call whose warps make over 3 billion accesses"});
    throw Stopped{Fault::unsupported};
  }
  order.start_cluster(cluster);
  cluster.first_async_access = asynchronous.next_access();
}

}  // namespace kassay::emulator
