#include "check/bounds.hpp"

#include <fmt/core.h>

#include "machine/limits.hpp"

namespace kassay::emulator {
namespace {

Region* region_at(Warp& warp, u64 address, bool generic) {
  const u64 slot = slot_of(address);
  if (generic && slot == kSharedSlot) return &warp.block->shared;
  if (generic && slot == kLocalSlot) return &warp.local;
  if (generic && slot == kParameterSlot) return &warp.launch->parameters;
  return warp.launch->memory.find_on_device(address);
}

bool is_dense(const Row& low, u32 size) {
  if (u64{low[0]} + (kLanes - 1) * u64{size} != low[kLanes - 1]) return false;
  const unsigned shift = std::countr_zero(size);
  Row irregular;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    irregular[lane] = (low[lane] - low[0]) ^ (lane << shift);
  return !any_has(irregular, ~0U);
}

// Idle lanes of `offsets` repeat an active one.
void measure_scattered(Access& access, const Row& offsets, u64 high_part) {
  u32 lowest = ~0U;
  u32 highest = 0;
  for (const u32 offset : offsets) {
    lowest = std::min(lowest, offset);
    highest = std::max(highest, offset);
  }
  access.span = {high_part + lowest, high_part + highest + access.size};
  KASSAY_INDEPENDENT_LANES
  for (unsigned lane = 0; lane < kLanes; ++lane) access.distances[lane] = offsets[lane] - lowest;
}

void measure(Access& access, const Row& low, u64 high_part) {
  const u32 first = low[first_lane(access.lanes)];
  access.dense = access.lanes == kAllLanes && is_dense(low, access.size);
  if (access.dense) {
    access.span = {high_part + first, high_part + first + u64{kLanes} * access.size};
    KASSAY_INDEPENDENT_LANES
    for (unsigned lane = 0; lane < kLanes; ++lane) access.distances[lane] = low[lane] - first;
  } else if (access.lanes == kAllLanes) {
    measure_scattered(access, low, high_part);
  } else {
    Row offsets;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      offsets[lane] = select(low[lane], first, predicate_of(access.lanes, lane));
    measure_scattered(access, offsets, high_part);
  }
}

bool is_inside(const Region& region, u64 start, u64 size) {
  return start >= region.begin && start <= region.end && size <= region.end - start;
}

// Whether the words that hold the region's bytes contain these.
bool is_inside_words(const Region& region, Interval bytes) {
  return region.begin != region.end && bytes.start >= region.begin / 4 * 4 &&
         bytes.start <= bytes.end && bytes.end <= round_up(region.end, 4);
}

bool is_aligned(const Access& access) {
  const u32 low_bits = access.size - 1;
  return (access.span.start & low_bits) == 0 &&
         (access.dense || !any_has(access.distances, low_bits));
}

[[gnu::cold]] void stop_at_first_bad_lane(Findings& findings, Site site, const Access& given) {
  Access access = given;
  const Region& region = *access.region;
  const Program& program = site.warp.launch->program;
  for (const unsigned lane : Lanes{access.lanes}) {
    const u64 offset = given.offset(lane);
    if (region.space == Space::local) access.span.start = given.span.start + lane * region.end;
    if (!is_inside(region, offset, access.size)) {
      if (window_of(region.space) != 0) access.span.start += static_cast<s32>(offset) - offset;
      std::string what = describe_access(program, access, lane) + " is out of bounds";
      if (region.space != Space::shared) {
        what += fmt::format(" (it spans {} bytes)", region.end - region.begin);
      }
      findings.stop(Fault::out_of_bounds, what, site, lane);
    }
    if (offset % access.size != 0) {
      findings.stop(
          Fault::misaligned,
          fmt::format("{} is misaligned: its address is {} past a multiple of {}",
                      describe_access(program, access, lane), offset % access.size, access.size),
          site, lane);
    }
  }
}

[[gnu::noinline]] void hold_pages(const Access& access) {
  SparsePages& pages = *access.region->sparse;
  const bool stores = access.kind != Access::Kind::load;
  pages.make_room();
  if (access.span.size() <= SparsePages::kPageBytes) return pages.hold(access.span, stores);
  for (const unsigned lane : Lanes{access.lanes})
    pages.hold({access.offset(lane), access.offset(lane) + access.size}, stores);
}

[[gnu::cold]] void report_read_only(Findings& findings, Site site, const Access& access) {
  if (findings.has(Fault::write_to_input) && access.region->is_operand) return;
  const unsigned lane = first_lane(access.lanes);
  const std::string what = describe_access(site.warp.launch->program, access, lane);
  if (!access.region->is_operand)
    findings.stop(Fault::out_of_bounds, what + ", which is read-only", site, lane);
  findings.add(Fault::write_to_input, what + ", which is an input", site, lane);
}

[[noreturn, gnu::cold]] void stop_at_wild_address(Findings& findings, Site site, unsigned lane,
                                                  u64 address) {
  findings.stop(Fault::out_of_bounds,
                fmt::format("access to address {:#x}, which is in no live allocation", address),
                site, lane);
}

// Allocations on the host have no slots, so lanes are told apart by their whole addresses.
[[gnu::noinline]] void locate_on_host(Findings& findings, Site site, const Addresses& addresses,
                                      Access& access) {
  const GlobalMemory& memory = site.warp.launch->memory;
  const unsigned first = first_lane(access.lanes);
  access.region = memory.find(addresses[first]);
  if (access.region == nullptr) stop_at_wild_address(findings, site, first, addresses[first]);
  for (const unsigned lane : Lanes{access.lanes}) {
    if (memory.find(addresses[lane]) != access.region) access.lanes &= ~lane_bit(lane);
  }
}

// Returns what to add to an address to make it an offset. A plain shared address may have lost its
// rank, as a compiler leaves it when it needs only the low bits.
[[gnu::noinline]] u64 locate_in_cluster(Findings& findings, Site site, Space space, const Row& low,
                                        Access& access) {
  Row ranks;
  for (unsigned lane = 0; lane < kLanes; ++lane) ranks[lane] = low[lane] >> kRankShift;
  const unsigned first = first_lane(access.lanes);
  const u32 rank = ranks[first];
  const Block& own = *site.warp.block;
  access.lanes &= lanes_equal_to(ranks, rank);
  if (rank >= own.cluster->blocks.size() ||
      (space == Space::shared && rank != 0 && rank != own.rank)) {
    findings.stop(
        Fault::out_of_bounds,
        fmt::format("shared address {:#x} is out of bounds: it is of rank {}, {}", low[first], rank,
                    rank >= own.cluster->blocks.size()
                        ? fmt::format("and the cluster has {} blocks", own.cluster->blocks.size())
                        : "and only .shared::cluster reaches another block"),
        site, first);
  }
  if (space != Space::shared) access.region = &own.cluster->blocks[rank]->shared;
  return -(u64{rank} << kRankShift);
}

}  // namespace

void locate(Findings& findings, Site site, Space space, const Addresses& addresses, Mask lanes,
            Access& access) {
  u64 high_part = 0;
  access.lanes = lanes;
  if (window_of(space) != 0) {
    // These spaces have 32-bit addresses, and compilers rely on their wrapping around.
    access.region = region_at(site.warp, window_of(space), true);
  } else {
    const unsigned first = first_lane(lanes);
    const u64 high = u64{addresses.high[first]} << 32;
    access.region = region_at(site.warp, high, space == Space::generic);
    access.lanes &= lanes_equal_to(addresses.high, addresses.high[first]);
    high_part = GlobalMemory::offset_of(high);
    if (access.region == nullptr) {
      locate_on_host(findings, site, addresses, access);
      high_part = high - access.region->address;
    }
  }
  if (access.region->owner != nullptr && site.warp.launch->shape.has_explicit_cluster) [[unlikely]]
    high_part += locate_in_cluster(findings, site, space, addresses.low, access);
  measure(access, addresses.low, high_part);

  const Region& region = *access.region;
  const bool is_in_bounds = is_inside(region, access.span.start, access.span.size()) ||
                            (site.instruction.may_overhang && is_inside_words(region, access.span));
  if (!is_in_bounds || !is_aligned(access)) stop_at_first_bad_lane(findings, site, access);
  if (access.kind != Access::Kind::load && !region.writable)
    report_read_only(findings, site, access);
  if (region.sparse) hold_pages(access);
  if (region.space == Space::local) {
    const auto stride = static_cast<u32>(region.end);
    for (unsigned lane = 0; lane < kLanes; ++lane) access.distances[lane] += lane * stride;
    access.span.end += u64{kLanes - 1} * stride;
    access.dense = false;
  }
}

void check_overhang(Findings& findings, Site site, const Access& access, unsigned lane,
                    u32 changed_bits) {
  for (unsigned byte = 0; byte < 4; ++byte) {
    if ((changed_bits >> 8 * byte & 0xff) == 0 ||
        is_inside(*access.region, access.offset(lane) + byte, 1))
      continue;
    Access alone = access;
    alone.lanes = lane_bit(lane);
    stop_at_first_bad_lane(findings, site, alone);
  }
}

}  // namespace kassay::emulator
