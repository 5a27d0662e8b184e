#include "check/late_stores.hpp"

namespace kassay::emulator {
namespace {

// Each block's shared memory, and each allocation, has a range of keys to itself.
u64 key_of(const Access& access, unsigned lane) {
  const u64 offset = access.offset(lane) / 16;
  if (access.region->space != Space::shared)
    return reinterpret_cast<std::uintptr_t>(access.region->data.get()) / 16 + offset;
  return u64{1} << 63 | access.region->owner->index << 20 | offset;
}

bool is_by(const LateStores::Store& store, const Warp& warp, unsigned lane) {
  return store.access.block == warp.block->index && store.access.thread == warp.thread(lane);
}

u32 pc_of(Site site) { return &site.instruction - site.warp.launch->program.code.data(); }

bool will_race(const LateStores::Store& store, Site site, const Access& load, unsigned lane,
               bool is_over_at_a_collective) {
  const Warp& warp = site.warp;
  const bool same_block = store.access.block == warp.block->index;
  const bool same_warp = same_block && store.access.thread / kLanes == warp.index;
  if (may_overlap(load.semantics, store.semantics,
                  warp.launch->shape.scope_between(store.access.block, warp.block->index),
                  same_warp))
    return false;
  if (!same_block) return store.across_blocks;
  const Meetings& now = warp.order.meetings;
  if (is_by(store, warp, lane) || now.barriers != store.meetings.barriers) return false;
  if (!same_warp) return true;
  if (now.syncwarps != store.meetings.syncwarps || load.is(kWarpWide)) return false;
  return now.collectives == store.meetings.collectives || !is_over_at_a_collective;
}

}  // namespace

bool may_overlap(Semantics first, Semantics second, Scope apart, bool same_warp) {
  if (is_data(first) || is_data(second)) return false;
  return (first & second & kStrong) != 0 && std::min(scope_of(first), scope_of(second)) >= apart &&
         (!same_warp || (first & second & kVolatile) == 0);
}

bool LateStores::add(Site site, const Access& access, unsigned lane, bool across_blocks,
                     Rule rule) {
  constexpr std::size_t kMost = 1 << 20;
  const Warp& warp = site.warp;
  const u64 key = key_of(access, lane);
  for (auto [each, end] = stores_.equal_range(key); each != end; ++each) {
    Store& store = each->second;
    if (!is_by(store, warp, lane) || store.access.pc != pc_of(site) ||
        store.meetings.barriers != warp.order.meetings.barriers ||
        store.meetings.syncwarps != warp.order.meetings.syncwarps) {
      continue;
    }
    store.bytes |= access.bytes_of_sixteen(lane);
    store.meetings = warp.order.meetings;
    store.across_blocks = store.across_blocks || across_blocks;
    return true;
  }
  constexpr std::size_t kMostInOnePlace = 1024;
  if (stores_.size() >= kMost || stores_.count(key) >= kMostInOnePlace) return false;
  stores_.emplace(key, Store{{true, warp.block->index, warp.thread(lane), pc_of(site)},
                             access.semantics,
                             warp.order.meetings,
                             access.bytes_of_sixteen(lane),
                             across_blocks,
                             rule});
  return true;
}

bool LateStores::has(Site site, const Access& access, unsigned lane) const {
  const auto [first, end] = stores_.equal_range(key_of(access, lane));
  return std::any_of(first, end, [&](const auto& entry) {
    return is_by(entry.second, site.warp, lane) &&
           entry.second.meetings.barriers == site.warp.order.meetings.barriers &&
           entry.second.meetings.syncwarps == site.warp.order.meetings.syncwarps;
  });
}

std::pair<u16, const LateStores::Store*> LateStores::racing_with(
    Site site, const Access& load, unsigned lane, bool is_over_at_a_collective) const {
  u16 bytes = 0;
  const Store* found = nullptr;
  for (auto [each, end] = stores_.equal_range(key_of(load, lane)); each != end; ++each) {
    const u16 shared = each->second.bytes & load.bytes_of_sixteen(lane);
    if (shared == 0 || !will_race(each->second, site, load, lane, is_over_at_a_collective))
      continue;
    bytes |= shared;
    found = &each->second;
  }
  return {bytes >> load.offset(lane) % 16, found};
}

}  // namespace kassay::emulator
