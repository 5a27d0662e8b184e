// The GPUs that can be emulated. What all of them share is in limits.hpp.
#pragma once

#include <span>
#include <string_view>

#include "machine/lanes.hpp"

namespace kassay::emulator {

struct Gpu {
  std::string_view name;
  u32 capability;  // 80 for 8.0
  u32 multiprocessors;
  u32 threads_per_multiprocessor;
  u32 blocks_per_multiprocessor;
  u32 registers_per_multiprocessor;
  u32 shared_bytes_per_multiprocessor;
  u32 reserved_shared_bytes;  // at the start of each block's shared memory
  u64 memory_bytes;
  u32 l2_bytes;
  u32 memory_bus_bits;
  u32 clock_khz;
  u32 memory_clock_khz;
  u32 copy_engines;
  u32 single_to_double;  // how much faster f32 arithmetic is than f64
  bool has_ecc;
  u32 pci_id;
  // While the user has named no GPU, PTX for a newer one is run rather than refused.
  bool runs_any_ptx = false;

  // For a kernel that asks.
  [[nodiscard]] u32 max_shared_bytes() const {
    return shared_bytes_per_multiprocessor - reserved_shared_bytes;
  }
};

// How many clusters of a size fit at once. Each needs multiprocessors of one group.
u64 resident_clusters(const Gpu& gpu, u64 size, u64 blocks_per_multiprocessor);

// The default is the first.
std::span<const Gpu> gpus();

}  // namespace kassay::emulator
