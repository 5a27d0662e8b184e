#include "machine/gpus.hpp"

namespace kassay::emulator {

std::span<const Gpu> gpus() {
  // What each multiprocessor has is from NVIDIA's table in CCCL, cuda/__device/arch_traits.h, and a
  // test holds the occupancy that follows against cuda_occupancy.h. The rest are the nominal
  // figures of the 40 GB A100 and the others. The conformance suite holds the H100 to an SXM card.
  constexpr u32 kKi = 1 << 10;
  constexpr u32 kMi = 1 << 20;
  constexpr u64 kGi = 1 << 30;
  constexpr u64 kH100 = 85'017'493'504;  // bytes, as the card reports them
  // clang-format off
  static constexpr Gpu kGpus[]{
      //              ------- each multiprocessor -------
      // name     cc  count threads blocks registers shared reserved memory    L2        bus   clock      memory clock
      {"a100",    80, 108,  2048,   32,    65536, 164 * kKi, kKi, 40 * kGi, 40 * kMi, 5120, 1'410'000,  1'215'000, 3,  2, true, 0x20b0},
      {"t4",      75,  40,  1024,   16,    65536,  64 * kKi,   0, 16 * kGi,  4 * kMi,  256, 1'590'000,  5'001'000, 3, 32, true, 0x1eb8},
      {"l40s",    89, 142,  1536,   24,    65536, 100 * kKi, kKi, 48 * kGi, 96 * kMi,  384, 2'520'000,  9'001'000, 2, 64, true, 0x26b9},
      {"h100",    90, 132,  2048,   32,    65536, 228 * kKi, kKi,    kH100, 50 * kMi, 5120, 1'980'000,  2'619'000, 3,  2, true, 0x2330},
      {"rtx5090", 120, 170, 1536,   24,    65536, 100 * kKi, kKi, 32 * kGi, 96 * kMi,  512, 2'407'000, 14'001'000, 2, 64, false, 0x2b85},
  };
  // clang-format on
  return kGpus;
}

// Cards of one model differ in which multiprocessors they lack. This spreads the pairs evenly.
u64 resident_clusters(const Gpu& gpu, u64 size, u64 blocks_per_multiprocessor) {
  constexpr u64 kLargestGroup = 18;
  if (size == 1) return gpu.multiprocessors * blocks_per_multiprocessor;
  const u64 groups = round_up(gpu.multiprocessors, kLargestGroup) / kLargestGroup;
  u64 count = 0;
  for (u64 group = 0; group < groups; ++group)
    count += (gpu.multiprocessors / 2 + group) / groups * 2 * blocks_per_multiprocessor / size;
  return count;
}

}  // namespace kassay::emulator
