// How ring_rows.cuh deals rows out to blocks, and lays their tiles out in shared memory.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/skeleton/sm90/ring_walk.cuh"

namespace kassay::cuda::sm90 {

// The kernel's own variables take the rest.
inline constexpr int kMostRingBytes = kSharedLimit - 2176;

// How a row is dealt out, which depends on its length alone.
struct RingPlan {
  int team = 0, teams = 1;
  int pieces = 1;
  bool in_passes = false;
  int longest = 0;  // piece
  int groups = kMostRingGroups;

  // A thread holds up to `elements`.
  RingPlan(Size cols, int elements) {
    const Size threads = ceil_div(cols, elements);
    if (threads > kUsualThreads) {
      split(threads);
    } else {
      team = static_cast<int>(threads <= kWarp ? std::bit_ceil<std::uint64_t>(threads)
                                               : ceil_div(threads, kWarp) * kWarp);
      if (kUsualThreads % team == 0) teams = kUsualThreads / team;
    }
    longest = static_cast<int>(std::min(ceil_div(threads, pieces) * elements, cols));
    groups = static_cast<int>(ceil_div(longest * kMostRingGroups, team * elements));
  }

  // Blocks to a multiprocessor, and the shared memory that each can then have.
  [[nodiscard]] int resident() const { return kMostRingThreads / (team * teams); }
  [[nodiscard]] int shared_bytes() const {
    constexpr int kOfAMultiprocessor = 228 << 10;
    return kOfAMultiprocessor / resident() - (kOfAMultiprocessor - kMostRingBytes);
  }

 private:
  static constexpr int kUsualThreads = 256;

  // The cluster that has most rows under way, or else passes.
  void split(Size threads) {
    constexpr double kAlone = 1.25;  // a block that needs no cluster waits much less
    double best = 0;
    for (int size = kUsualThreads / 2; size <= kMostRingThreads; size += kWarp) {
      const Size cluster = ceil_div(threads, size);
      // Only a thread's last group may lack columns.
      const bool is_full =
          kMostRingGroups * (threads / cluster - 1) >= (kMostRingGroups - 1) * size;
      if (cluster > kMostCluster || !is_full) continue;
      const auto blocks = static_cast<unsigned>(cluster);
      const double rate = portable_first(blocks, cluster_rate(blocks, kMostRingThreads / size)) *
                          (cluster == 1 ? kAlone : 1);
      if (rate <= best) continue;
      best = rate;
      team = size;
      pieces = static_cast<int>(cluster);
    }
    if (team > 0) return;
    in_passes = true;
    team = kUsualThreads;
    pieces = static_cast<int>(ceil_div(threads, team));
  }
};

// An operand's rows.
struct StripSource {
  const void* data;
  Size stride, bytes;  // of whole rows
  // Nothing writes it meanwhile, so a fetch may read the neighbours of its own bytes.
  bool is_constant = true;
};

// In bytes, for the copy engine to take it by itself.
inline constexpr int kShortestLongRow = 1024;

// The most that a row takes in shared memory beyond its bytes, when it is a run of its own.
inline int most_padding(int bytes, bool is_stored) {
  const int boundary = bytes < kShortestLongRow ? kPackBytes : kLineBytes;
  return (is_stored ? 1 : 2) * (boundary - 2);
}

// Gives an operand room in its buffer, for `bytes` of each of a tile's rows.
inline void add_strip(RingWalk& walk, int tile_rows, int role, const StripSource& source,
                      int bytes) {
  if (source.data == nullptr) return;
  const bool is_stored = role == kStoredRole;
  const bool is_run = (source.stride == source.bytes || walk.rows == 1) && bytes == source.bytes;
  const Strip::Runs runs = is_run                     ? Strip::one
                           : bytes < kShortestLongRow ? Strip::short_rows
                                                      : Strip::long_rows;
  // A fetch reads from the boundary before a row to the end of its last pack.
  const int boundary = runs == Strip::short_rows ? kPackBytes : kLineBytes;
  const bool aligned = (reinterpret_cast<Size>(source.data) | source.stride) % kPackBytes == 0;
  const int lead = aligned ? 0 : kPackBytes - 2;
  const int least = is_stored ? bytes : bytes + boundary - kPackBytes + lead;
  const int pitch =
      is_run ? bytes : least + static_cast<int>((source.stride - least) & (boundary - 1));
  const auto row_packs = static_cast<int>(ceil_div(bytes + lead, kPackBytes));
  char* const data = const_cast<char*>(static_cast<const char*>(source.data));
  const Size last = (walk.rows - 1) * source.stride;

  int& used = is_stored ? walk.output_bytes : walk.input_bytes;
  walk.strips[walk.present++] = {
      .data = data,
      .low = data + std::min<Size>(last, 0),
      .high = source.is_constant ? data + std::max<Size>(last, 0) + source.bytes : nullptr,
      .bytes = bytes,
      .place = used,
      .role = role,
      .runs = runs,
      .stride = source.stride,
      .pitch = pitch,
      .row_packs = row_packs,
      .per_row = Divisor32(row_packs)};
  walk.pitches[role] = pitch;
  walk.has_short_rows |= runs == Strip::short_rows;
  walk.stores_packs |= is_stored && runs == Strip::short_rows;
  used += static_cast<int>(ceil_div(tile_rows * pitch, kLineBytes) + 1) * kLineBytes;
}

}  // namespace kassay::cuda::sm90
