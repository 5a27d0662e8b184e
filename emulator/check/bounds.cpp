#include "check/bounds.hpp"

#include <fmt/core.h>

namespace kassay::emulator {
namespace {

Region* region_at(Warp& warp, u64 address, Space space) {
  const u64 slot = slot_of(address);
  if (space == Space::generic && slot == kSharedSlot) return &warp.block->shared;
  if (space == Space::generic && slot == kLocalSlot) return &warp.local;
  if (space == Space::generic && slot == kParameterSlot) return &warp.launch->parameters;
  return warp.launch->memory.find(address);
}

// Returns the lanes that fall in the region.
Mask find_region(Findings& findings, Site site, Space space, const PerLane<u64>& addresses,
                 Mask lanes, Access& access) {
  Warp& warp = site.warp;
  if (window_of(space) != 0) {
    access.region = region_at(warp, window_of(space), Space::generic);
    // These spaces have 32-bit addresses, and compilers rely on their wrapping around.
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      access.offsets[lane] = static_cast<s32>(addresses[lane]);
    }
    return lanes;
  }
  const u64 first = addresses[first_lane(lanes)];
  access.region = region_at(warp, first, space);
  if (access.region == nullptr) {
    findings.stop(Fault::out_of_bounds,
                  fmt::format("{}-byte access to address {:#x}, which is in no live allocation",
                              access.size, first),
                  site, first_lane(lanes));
  }
  const u64 base = slot_base(slot_of(first));
  u64 differences = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    access.offsets[lane] = addresses[lane] - base;
    differences |= addresses[lane] ^ first;
  }
  if (differences >> kSlotShift == 0) return lanes;
  for (const unsigned lane : Lanes{lanes}) {
    if ((addresses[lane] ^ first) >> kSlotShift != 0) lanes &= ~lane_bit(lane);
  }
  return lanes;
}

void check_lanes(Findings& findings, Site site, const Access& access) {
  const Region& region = *access.region;
  const Program& program = site.warp.launch->program;
  for (const unsigned lane : Lanes{access.lanes}) {
    const u64 offset = access.offsets[lane];
    if (offset < region.begin || offset > region.end || access.size > region.end - offset) {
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

}  // namespace

void locate(Findings& findings, Site site, Space space, const PerLane<u64>& addresses, Mask lanes,
            Access& access) {
  access.lanes = find_region(findings, site, space, addresses, lanes, access);
  const Region& region = *access.region;

  // All 32 lanes at once, idle ones too. Only a doubt leads to a look at each active lane.
  const u64 last = region.end - access.size;
  u64 outside = 0;
  u64 low_bits = 0;
  for (const u64 offset : access.offsets) {
    outside |= offset | (offset - region.begin) | (last - offset);
    low_bits |= offset;
  }
  if (outside >> 63 != 0 || (low_bits & (access.size - 1)) != 0) {
    check_lanes(findings, site, access);
  }

  if (access.kind != Access::Kind::load && !region.writable) {
    const unsigned lane = first_lane(access.lanes);
    const auto what = [&] { return describe_access(site.warp.launch->program, access, lane); };
    if (!region.is_operand)
      findings.stop(Fault::out_of_bounds, what() + ", which is read-only", site, lane);
    if (!findings.has(Fault::write_to_input)) {
      findings.add(Fault::write_to_input, what() + ", which is an input", site, lane);
    }
  }
  if (region.space == Space::local) {
    for (unsigned lane = 0; lane < kLanes; ++lane) access.offsets[lane] += lane * region.end;
  }
}

}  // namespace kassay::emulator
