// What the race checkers remember of one region.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "machine/buffer.hpp"
#include "machine/byte_marks.hpp"
#include "machine/granules.hpp"

namespace kassay::emulator {

struct Interval {
  u64 start = ~u64{0};
  u64 end = 0;

  [[nodiscard]] u64 size() const { return end - start; }
  [[nodiscard]] bool overlaps(Interval other) const {
    return start < other.end && other.start < end;
  }
  void include(Interval other) { *this = {std::min(start, other.start), std::max(end, other.end)}; }
};

// Bytes of a region, roughly: their ends, and which 64ths of it they reach. That tells the stages
// of a pipeline apart.
struct Parts {
  Interval span;
  u64 bits = 0;

  static Parts of(Interval span, u64 region_bytes) {
    const auto shift = std::bit_width(region_bytes / 64);
    return {span, ~u64{0} << (span.start >> shift) & ~u64{0} >> (63 - ((span.end - 1) >> shift))};
  }
  [[nodiscard]] bool overlaps(const Parts& other) const {
    return (bits & other.bits) != 0 && span.overlaps(other.span);
  }
  void include(const Parts& other) {
    span.include(other.span);
    bits |= other.bits;
  }
};

// The latest asynchronous accesses to 16 bytes, by their numbers, and a bit for each byte.
struct AsyncHistory {
  u32 write;
  std::array<u32, 3> reads;
  u16 written;
  u16 read;
};

// An access that could not have raced with an earlier one. Most never matter to a later one either,
// so they go into the histories only when that changes.
struct Deferred {
  u64 stamp;  // of lane 0
  u64 start;
  Mask lanes;
  u8 size;
  bool is_store;
  bool dense;  // if not, it has a row of distances
};

struct AccessHistory {
  Granules granules;
  Buffer<AsyncHistory> asynchronous;

  u64 horizon = 0;  // stamps below this are ordered before everything that runs now
  Parts loaded;     // since then
  Parts stored;
  std::vector<Deferred> deferred;
  std::vector<Row> distances;
  Parts deferred_parts;

  void clear_deferred() {
    deferred.clear();
    distances.clear();
    deferred_parts = {};
  }
};

// Bytes that were touched, in outline.
struct Outline {
  Interval span;
  u64 bytes = 0;  // as often as they were touched

  void add(Interval more, u64 count) {
    span.include(more);
    bytes += count;
  }
  // With too few to fill the span, only its ends are known to have been touched.
  [[nodiscard]] std::array<Interval, 2> certain_parts() const {
    if (bytes == 0) return {};
    if (bytes >= span.size()) return {span};
    return {{{span.start, span.start + 1}, {span.end - 1, span.end}}};
  }
};

// What one kernel, copy or fill touched.
struct Footprint {
  u32 operation = 0;
  Outline loaded;
  Outline stored;
  bool rewrote = false;  // `loaded` is a copy or fill that changed nothing
};

// For each byte, the last load and the last store by one stream.
struct StreamMarks {
  ByteMarks loads;
  ByteMarks stores;
  u32 last_operation = 0;
};

struct StreamHistory {
  u32 operation = 0;  // the last that touched the region
  std::vector<Footprint> footprints;
  std::map<u64, StreamMarks> marks;  // by stream
  // What the last operation is not ordered after.
  std::vector<Footprint> rival_footprints;
  std::vector<StreamMarks*> rival_marks;
  StreamMarks* own_marks = nullptr;
};

}  // namespace kassay::emulator
