// What a GPU lets a launch ask for.
#pragma once

#include "device/modules.hpp"
#include "machine/state.hpp"

namespace kassay::emulator {

// While the user has named no GPU, a kernel for Hopper gets the limits of an H100.
Gpu gpu_for(const Gpu& gpu, Kernel& kernel);

// These two throw the Refusal that a GPU would give. The second returns false if it could not find
// out whether the block's registers fit.
void check_extents(const LaunchShape& shape);
bool check_against_kernel(const Gpu& gpu, Kernel& kernel, const LaunchShape& shape);
// Gives the shape the cluster that its kernel requires, and throws for one that it cannot have.
void settle_cluster(const Gpu& gpu, Kernel& kernel, LaunchShape& shape);
u64 max_cluster_blocks(Kernel& kernel);

// Where the count is unknown, the most at which registers limit nothing.
unsigned assumed_registers(Kernel& kernel);
u64 max_block_threads(const Gpu& gpu, Kernel& kernel);
u64 resident_blocks_per_multiprocessor(const Gpu& gpu, Kernel& kernel, u64 threads,
                                       u64 dynamic_shared_bytes);

}  // namespace kassay::emulator
