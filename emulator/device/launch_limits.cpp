#include "device/launch_limits.hpp"

#include <algorithm>

#include "device/status.hpp"
#include "machine/limits.hpp"

namespace kassay::emulator {
namespace {

constexpr unsigned kMostRegisters = 255;

// A multiprocessor has four register files, and a warp takes units of 256 from one of them.
u64 warps_that_fit(const Gpu& gpu, unsigned registers) {
  return gpu.registers_per_multiprocessor / 4 /
         round_up(u64{std::max(registers, 1U)} * kLanes, 256) * 4;
}

}  // namespace

Gpu gpu_for(const Gpu& gpu, Kernel& kernel) {
  if (!gpu.runs_any_ptx || kernel.module().syntax().target != 90) return gpu;
  return *std::ranges::find(gpus(), 90U, &Gpu::capability);
}

void check_extents(const LaunchShape& shape) {
  for (unsigned axis = 0; axis < 3; ++axis) {
    require(shape.grid.axes[axis] - 1 < kMaxGrid[axis] &&
            shape.block.axes[axis] - 1 < kMaxBlock[axis]);
  }
  require(shape.block.count() <= kMaxBlockThreads);
}

bool check_against_kernel(const Gpu& gpu, Kernel& kernel, const LaunchShape& shape) {
  const ptx::Function& declaration = kernel.declaration();
  require(declaration.max_threads == 0 || shape.block.count() <= declaration.max_threads);
  require(declaration.required_threads.empty() ||
          std::ranges::equal(declaration.required_threads, shape.block.axes));
  require(shape.dynamic_shared_bytes <= kernel.max_dynamic_shared_bytes());
  const u64 threads = shape.block.count();
  const bool surely_fits =
      kernel.has_launch_bounds() || threads <= kLanes * warps_that_fit(gpu, kMostRegisters);
  require(surely_fits || threads <= max_block_threads(gpu, kernel),
          Status::launch_out_of_resources);
  require(!shape.cooperative ||
              shape.grid.count() <=
                  gpu.multiprocessors * resident_blocks_per_multiprocessor(
                                            gpu, kernel, threads, shape.dynamic_shared_bytes),
          Status::cooperative_launch_too_large);
  return surely_fits || kernel.registers();
}

u64 max_cluster_blocks(Kernel& kernel) {
  const u64 most = kernel.allows_large_clusters ? kMaxClusterBlocks : kPortableClusterBlocks;
  const u64 declared = kernel.declaration().max_cluster_blocks;
  return declared != 0 ? std::min(most, declared) : most;
}

void settle_cluster(const Gpu& gpu, Kernel& kernel, LaunchShape& shape) {
  const ptx::Function& declaration = kernel.declaration();
  Extent required{kernel.cluster_set_by_host};
  std::ranges::copy(declaration.required_cluster, required.axes.begin());
  if (required.count() != 0) {
    require(!shape.has_explicit_cluster || shape.cluster.axes == required.axes,
            Status::invalid_cluster_size);
    shape.cluster = required;
    shape.has_explicit_cluster = true;
  }
  require(shape.has_explicit_cluster || !declaration.needs_cluster, Status::invalid_cluster_size);
  if (!shape.has_explicit_cluster) return;
  require(gpu.capability >= 90 || gpu.runs_any_ptx || shape.cluster.count() == 1,
          Status::invalid_cluster_size);
  for (unsigned axis = 0; axis < 3; ++axis) {
    const u32 blocks = shape.cluster.axes[axis];
    require(blocks - 1 < kMaxClusterBlocks, Status::invalid_cluster_size);
    if (declaration.blocks_are_clusters) {
      require(u64{shape.grid.axes[axis]} * blocks <= kMaxGrid[axis]);
      shape.grid.axes[axis] *= blocks;
    }
    require(shape.grid.axes[axis] % blocks == 0, Status::invalid_cluster_size);
  }
  require(shape.cluster.count() <= max_cluster_blocks(kernel), Status::invalid_cluster_size);
}

unsigned assumed_registers(Kernel& kernel) { return kernel.registers().value_or(32); }

u64 max_block_threads(const Gpu& gpu, Kernel& kernel) {
  const ptx::Function& declaration = kernel.declaration();
  const std::vector<u64>& required = declaration.required_threads;
  if (!required.empty()) return required[0] * required[1] * required[2];
  if (declaration.max_threads != 0) return declaration.max_threads;
  return std::min<u64>(kMaxBlockThreads, kLanes * warps_that_fit(gpu, assumed_registers(kernel)));
}

u64 resident_blocks_per_multiprocessor(const Gpu& gpu, Kernel& kernel, u64 threads,
                                       u64 dynamic_shared_bytes) {
  require(threads != 0);
  if (threads > kMaxBlockThreads || dynamic_shared_bytes > kernel.max_dynamic_shared_bytes())
    return 0;
  const u64 warps = round_up(threads, kLanes) / kLanes;
  const u64 shared =
      gpu.reserved_shared_bytes + kernel.program().static_shared_bytes + dynamic_shared_bytes;
  const u64 shared_unit = gpu.capability < 80 ? 256 : 128;
  // A count from another GPU's code must not shut out a block that the compiler has made fit.
  const u64 by_registers = std::max<u64>(warps_that_fit(gpu, assumed_registers(kernel)) / warps,
                                         kernel.has_launch_bounds());
  return std::min<u64>({gpu.blocks_per_multiprocessor,
                        gpu.threads_per_multiprocessor / kLanes / warps, by_registers,
                        gpu_for(gpu, kernel).shared_bytes_per_multiprocessor /
                            round_up(std::max<u64>(shared, 1), shared_unit)});
}

}  // namespace kassay::emulator
