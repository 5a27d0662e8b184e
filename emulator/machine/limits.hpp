// The limits that all GPUs share, and the emulator's own.
#pragma once

#include "machine/lanes.hpp"

namespace kassay::emulator {

inline constexpr u32 kMaxBlockThreads = 1024;
inline constexpr std::array<u32, 3> kMaxBlock{1024, 1024, 64};
inline constexpr std::array<u32, 3> kMaxGrid{2147483647, 65535, 65535};
inline constexpr u64 kDefaultSharedBytes = 48 << 10;
// The part of the reserved shared memory that cooperative groups uses.
inline constexpr u32 kGroupScratchOffset = 64;
inline constexpr u32 kGroupScratchBytes = 288;
inline constexpr u32 kPortableClusterBlocks = 8;
inline constexpr u32 kMaxClusterBlocks = 16;
// A shared address has its block's rank in the cluster above these bits.
inline constexpr unsigned kRankShift = 24;
inline constexpr u64 kMaxLocalBytes = 512 << 10;

// The emulator's own.
inline constexpr u64 kDefaultStepBudget = 100'000'000;
inline constexpr unsigned kMaxRows = 65535;
inline constexpr unsigned kMaxCallDepth = 256;
inline constexpr u64 kRecursionStackBytes = 16 << 10;
inline constexpr u64 kMaxPrintedBytes = 1 << 20;  // by one launch
inline constexpr unsigned kMaxPendingCopies = 4096;

}  // namespace kassay::emulator
